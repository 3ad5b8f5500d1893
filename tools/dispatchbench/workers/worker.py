"""Starting a measured process, and talking to the worker in it."""

from __future__ import annotations

import contextlib
import json
import os
import random
import signal
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from .launcher import BOOTSTRAP, Launcher
from .supervisor import Child, Supervisor

_OUTPUT_TAIL_BYTES = 2000


class WorkerError(Exception):
    """A request raised, or its process died or hung. The message is the cause."""


class WorkerHung(WorkerError):
    """A worker timed out, and was killed along with every other child of its supervisor."""


class Worker:
    """A measured process that lives for one ``with`` block. See ``measured/worker.py``."""

    def __init__(self, launcher: Launcher, child: Child | None = None) -> None:
        """Start a process, unless ``child`` is one that has already been started."""
        self._child = child or _supervisor([launcher]).children[0]
        self.output = self._child.output
        """The file in ``scratch`` that receives the worker's stdout and stderr."""
        self.scratch = self.output.parent
        """A temporary folder that is removed when the worker ends, even after a SIGKILL."""
        self._timeout_s = launcher.timeout_s
        self._replies = self._child.channel.makefile("rb")
        self._exit_cause: str | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._child.supervisor:
            self._replies.close()

    @cached_property
    def pid(self) -> int:
        return int(self.ask("pid"))

    @property
    def alive(self) -> bool:
        """Whether the worker was alive at its last reply."""
        return self._exit_cause is None

    def interrupt(self) -> None:
        """Kill the worker, from any thread. A pending ``receive`` then raises."""
        self._child.supervisor.interrupt()

    def give_up(self, timeout_s: float) -> WorkerHung:
        """Kill the worker after ``timeout_s`` without a reply, and return the error to raise."""
        self._child.supervisor.wait()
        self._exit_cause = f"no answer in {timeout_s:g} s"
        return WorkerHung(self._exit_cause)

    def ask(self, request: str, timeout_s: float | None = None, **arguments: object) -> Any:
        self.send(request, **arguments)
        return self.receive(timeout_s)

    def ask_in_fork(self, request: str, **arguments: object) -> Any:
        """Leave the process as it is, if it can fork. The fork's death is then only an error."""
        reply = self.ask("in_fork", name=request, arguments=arguments)
        if "result" in reply:
            return reply["result"]
        died = [describe_exit(reply["died"]), *self._last_output_line()] if "died" in reply else []
        raise WorkerError(": ".join(died) or reply["error"])

    def send(self, request: str, **arguments: object) -> None:
        # If the process has died, `receive` reports the cause.
        with contextlib.suppress(ConnectionError):
            self._child.channel.sendall(json.dumps([request, arguments]).encode() + b"\n")

    def receive(self, timeout_s: float | None = None) -> Any:
        if self._exit_cause is None:
            reply = self._next_reply(timeout_s or self._timeout_s)
            if "result" in reply:
                return reply["result"]
            if "error" in reply:
                raise WorkerError(reply["error"])
            self._exit_cause = ": ".join([describe_exit(reply["exit"]), *self._last_output_line()])
        raise WorkerError(self._exit_cause)

    def _next_reply(self, timeout_s: float) -> dict[str, Any]:
        self._child.channel.settimeout(timeout_s)
        try:
            while line := self._replies.readline():
                # Skip heartbeats, which are blank, and a line that a dying process left incomplete.
                with contextlib.suppress(ValueError):
                    return dict(json.loads(line))
        except TimeoutError:
            raise self.give_up(timeout_s) from None
        except OSError:
            pass
        # The supervisor never ran, or was killed too.
        return {"exit": self._child.supervisor.wait()}

    def _last_output_line(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError), self.output.open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
            return output.read().decode("utf-8", "replace").strip().splitlines()[-1:]
        return []


class WorkerPair(NamedTuple):
    base: Worker
    head: Worker

    @property
    def alive(self) -> bool:
        return self.base.alive and self.head.alive


def _supervisor(launchers: list[Launcher], hash_seed: int | None = None) -> Supervisor:
    environ = launchers[0].environ(os.environ)
    if hash_seed is not None:
        environ["PYTHONHASHSEED"] = str(hash_seed)
    scripts = [each.command([BOOTSTRAP, "worker"])[1:] for each in launchers]
    return Supervisor(launchers[0].python, environ, scripts, launchers[0].wrapper)


@contextlib.contextmanager
def worker_pair(base: Launcher, head: Launcher, rng: random.Random) -> Iterator[WorkerPair]:
    """Start a fresh worker for each side, in random order and as alike as possible."""
    # Each pair gets a new hash seed and layout, so that no one layout biases a result.
    hash_seed, step = rng.randrange(1, 2**32), rng.choice([1, -1])
    launchers = [base, head][::step]
    groups = [launchers] if base.python == head.python else [[each] for each in launchers]
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(launcher, child))
            for group in groups
            for launcher, child in zip(group, _supervisor(group, hash_seed).children, strict=True)
        ][::step]
        yield WorkerPair(*workers)


def describe_exit(status: int) -> str:
    if -status in signal.valid_signals():
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the process exited with status {status}"
