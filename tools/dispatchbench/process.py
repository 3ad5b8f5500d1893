"""Starting a measured process, and talking to the worker in it."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import random
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .errors import InputError
from .keeping import MEASURED, Child, Keeper
from .storage import cache_dir
from .text import code

# A first import of a CUDA build from a cold network disk can take minutes.
DEFAULT_TIMEOUT_S = 300.0
_LAST_WORDS_BYTES = 2000


def package_dir(name: str) -> Path:
    """Where one of the controlling environment's packages is, without importing it."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(f"{code(name)} is missing from this environment. Reinstall dispatchbench.")
    return Path(spec.origin).parent


def bytecode_dir() -> Path:
    return cache_dir() / "bytecode"


@dataclass(frozen=True)
class Launcher:
    """An interpreter, and the packages that it must take from somewhere else than its own."""

    python: Path
    pinned: Mapping[str, Path] = field(default_factory=dict)
    """For a package's name, the folder that holds it."""
    package: str = "torch"
    timeout_s: float = DEFAULT_TIMEOUT_S
    """The silence after which its workers have hung, unless a request says otherwise."""
    cases_file: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment."""
    wrapper: Sequence[str] = ()
    """A command, such as valgrind's, that the interpreter runs under."""

    def command(self, arguments: list[str]) -> list[str]:
        """The command line that runs a script, the first of ``arguments``."""
        folders = {"asv_runner": package_dir("asv_runner").parent, **self.pinned}
        pins = json.dumps({name: str(folder) for name, folder in folders.items()})
        return [str(self.python), str(MEASURED / "launch.py"), pins, *arguments]

    def environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = {**inherited, **self.variables, "DISPATCHBENCH_PACKAGE": self.package}
        environ["DISPATCHBENCH_CASES"] = str(self.cases_file or "")
        # Bytecode is kept, or torch would be compiled at every start, but only in our cache.
        environ.pop("PYTHONDONTWRITEBYTECODE", None)
        environ["PYTHONPYCACHEPREFIX"] = str(bytecode_dir())
        # The search path was set for this interpreter, and a relative entry in a checkout would
        # shadow the installed torch.
        entries = environ.pop("PYTHONPATH", "").split(os.pathsep)
        kept = [entry for entry in entries if os.path.isabs(entry)]
        if kept and self.python == Path(sys.executable):
            environ["PYTHONPATH"] = os.pathsep.join(kept)
        return environ


class WorkerError(Exception):
    """A request raised, or its process died or hung. The message is the cause."""


class WorkerHung(WorkerError):
    """It has been killed, with any process that was forked beside it."""


class Worker:
    """A measured process that lives for one ``with`` block. See ``measured/worker.py``."""

    def __init__(self, launcher: Launcher, child: Child | None = None) -> None:
        """``child`` is the process, if it has been started already."""
        self._child = child or _keeper([launcher]).children[0]
        self._timeout_s = launcher.timeout_s
        self._replies = self._child.channel.makefile("rb")
        self._death: str | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._child.keeper:
            self._replies.close()

    @cached_property
    def pid(self) -> int:
        return int(self.ask("pid"))

    @property
    def scratch(self) -> Path:
        """A folder that goes when the worker does, even after a SIGKILL."""
        return self._child.output.parent

    @property
    def output(self) -> Path:
        """The file in ``scratch`` that takes all that it prints."""
        return self._child.output

    @property
    def alive(self) -> bool:
        """As of its last reply."""
        return self._death is None

    def interrupt(self) -> None:
        """Kill it, from any thread. A ``receive`` that is waiting then raises."""
        self._child.keeper.interrupt()

    def give_up(self, timeout_s: float) -> WorkerHung:
        """Kill it, because it has been silent for this long. Returns the error to raise."""
        self._child.keeper.wait()
        self._death = f"no answer in {timeout_s:g} s"
        return WorkerHung(self._death)

    def ask(self, request: str, timeout_s: float | None = None, **arguments: object) -> Any:
        self.send(request, **arguments)
        return self.receive(timeout_s)

    def send(self, request: str, **arguments: object) -> None:
        # If the process has died, `receive` finds out and says how.
        with contextlib.suppress(ConnectionError):
            self._child.channel.sendall(json.dumps([request, arguments]).encode() + b"\n")

    def receive(self, timeout_s: float | None = None) -> Any:
        if self._death is None:
            reply = self._next_reply(timeout_s or self._timeout_s)
            if "result" in reply:
                return reply["result"]
            if "error" in reply:
                raise WorkerError(reply["error"])
            self._death = ": ".join([describe_exit(reply["exit"]), *self._last_words()])
        raise WorkerError(self._death)

    def _next_reply(self, timeout_s: float) -> dict[str, Any]:
        self._child.channel.settimeout(timeout_s)
        try:
            while line := self._replies.readline():
                # A blank line is a sign of life, and a broken one comes before a death.
                with contextlib.suppress(ValueError):
                    return dict(json.loads(line))
        except TimeoutError:
            raise self.give_up(timeout_s) from None
        except OSError:
            pass
        # The keeper never ran, or was killed too.
        return {"exit": self._child.keeper.wait()}

    def _last_words(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError), self._child.output.open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
            return output.read().decode("utf-8", "replace").strip().splitlines()[-1:]
        return []


def _keeper(launchers: list[Launcher], hash_seed: int | None = None) -> Keeper:
    environ = launchers[0].environ(os.environ)
    if hash_seed is not None:
        environ["PYTHONHASHSEED"] = str(hash_seed)
    script = [str(MEASURED / "worker.py"), str(package_dir("dispatchbench.suite"))]
    scripts = [each.command(script)[1:] for each in launchers]
    return Keeper(launchers[0].python, environ, scripts, launchers[0].wrapper)


@contextlib.contextmanager
def worker_pair(
    base: Launcher, head: Launcher, rng: random.Random
) -> Iterator[tuple[Worker, Worker]]:
    """A fresh worker for each side, started in random order and as alike as they can be made.

    What they share is drawn anew for each pair, so that no one layout's bias stays in a result.
    """
    hash_seed, step = rng.randrange(1, 2**32), rng.choice([1, -1])
    launchers = [base, head][::step]
    groups = [launchers] if base.python == head.python else [[each] for each in launchers]
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(launcher, child))
            for group in groups
            for launcher, child in zip(group, _keeper(group, hash_seed).children, strict=True)
        ][::step]
        yield workers[0], workers[1]


def describe_exit(status: int) -> str:
    if -status in signal.valid_signals():
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the process exited with status {status}"
