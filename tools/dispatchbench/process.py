"""Starting a measured process, and talking to the worker in it."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import InputError
from .storage import cache_dir
from .text import code

_MEASURED = Path(__file__).with_name("measured")
# A first import of a CUDA build from a cold network disk can take minutes.
DEFAULT_TIMEOUT_S = 300.0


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

    def command(self, arguments: list[str]) -> list[str]:
        """The command line that runs a script, the first of ``arguments``."""
        folders = {"asv_runner": package_dir("asv_runner").parent, **self.pinned}
        pins = json.dumps({name: str(folder) for name, folder in folders.items()})
        return [str(self.python), str(_MEASURED / "launch.py"), pins, *arguments]

    def environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = {**inherited, "DISPATCHBENCH_PACKAGE": self.package}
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


class Worker:
    """A measured process that lives for one ``with`` block. See ``measured/worker.py``."""

    def __init__(self, launcher: Launcher) -> None:
        self._resources = contextlib.ExitStack()
        self._channel, theirs = socket.socketpair()
        self._resources.enter_context(self._channel)
        self._replies = self._resources.enter_context(self._channel.makefile("rb"))
        # The code under test may print what it likes, and may write where it stands.
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="dispatchbench-"))
        self._output = Path(folder, "output")
        suite = str(package_dir("dispatchbench.suite"))
        script = [str(_MEASURED / "worker.py"), str(theirs.fileno()), suite]
        try:
            with theirs, self._output.open("wb") as output:
                self._process = subprocess.Popen(
                    launcher.command(script),
                    env=launcher.environ(os.environ),
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                )
        except OSError as error:
            self._resources.close()
            raise InputError(f"Cannot start {code(launcher.python)}: {error.strerror}.") from error

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()
        self._resources.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: str, timeout_s: float = DEFAULT_TIMEOUT_S, **arguments: object) -> Any:
        self.send(request, **arguments)
        return self.receive(timeout_s)

    def send(self, request: str, **arguments: object) -> None:
        # If the process has died, `receive` finds out and says how.
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(json.dumps([request, arguments]).encode() + b"\n")

    def receive(self, timeout_s: float = DEFAULT_TIMEOUT_S) -> Any:
        self._channel.settimeout(timeout_s)
        try:
            line = self._replies.readline()
        except TimeoutError:
            self._kill()
            raise WorkerError(f"no answer in {timeout_s:.0f} s") from None
        except OSError:
            line = b""
        if not line:
            raise WorkerError(self._cause_of_death())
        reply = json.loads(line)
        if "error" in reply:
            raise WorkerError(reply["error"])
        return reply["result"]

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._kill()
        last_lines = self._output.read_text("utf-8", "replace").strip().splitlines()[-1:]
        return ": ".join([describe_exit(self._process.returncode), *last_lines])


def describe_exit(status: int) -> str:
    if -status in signal.valid_signals():
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the process exited with status {status}"
