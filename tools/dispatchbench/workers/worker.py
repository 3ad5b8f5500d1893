"""Starting a measured process, and talking to the worker in it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import threading
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import msgspec

from ..measured import requests
from ..measured.errors import Raised
from ..measured.forks import Died, allowed_cores
from ..measured.session import Request
from .launcher import BOOTSTRAP, Launcher
from .supervisor import Supervisor

T = TypeVar("T")

_OUTPUT_TAIL_BYTES = 2000
_hints = cache(get_type_hints)


class WorkerError(Exception):
    """A request raised, or its process died or hung. The message is the cause."""

    def __init__(self, message: str, outcome: Raised | Died | None = None) -> None:
        super().__init__(message)
        self.raised = outcome if isinstance(outcome, Raised) else None
        self.timed_out = bool(outcome and outcome.timed_out)
        """Whether the work overran a limit that the request itself sets."""


class WorkerHung(WorkerError):
    """A worker timed out, and was killed."""


class Worker:
    """A measured process that lives for one ``with`` block. See ``measured/requests.py``."""

    def __init__(self, launcher: Launcher, supervisor: Supervisor | None = None) -> None:
        """Start a process, unless ``supervisor`` has already started one."""
        self._launcher, self._supervisor = launcher, supervisor or started(launcher)
        self.output = self._supervisor.output
        """The file in ``scratch`` that receives the worker's stdout and stderr."""
        self.scratch = self.output.parent
        """A temporary folder that is removed when the worker ends, even after a SIGKILL."""
        self.timeout_s = launcher.timeout_s
        self._replies = self._supervisor.channel.makefile("rb")
        self._exit_cause: str | None = None
        self._forking = threading.Lock()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._supervisor:
            self._replies.close()

    @cached_property
    def pid(self) -> int:
        return self.ask(requests.pid())

    @property
    def alive(self) -> bool:
        """Whether the worker was alive at its last reply."""
        return self._exit_cause is None

    def fork(self, launcher: Launcher | None = None) -> Worker:
        """Return a copy of this worker, on this thread's cores. The copy can outlive the original.

        The copy of a bare worker follows ``launcher``. Several threads may call this at once.
        """
        plan = json.loads(launcher.plan) if launcher else None

        def start(folder: Path, sockets: tuple[int, int]) -> None:
            self.ask(request := requests.fork_worker(str(folder), allowed_cores(), plan))
            with contextlib.suppress(ConnectionError):
                socket.send_fds(self._supervisor.channel, [b"."], sockets)
            self.receive(request)

        with contextlib.ExitStack() as stack:
            with self._forking:
                copy = stack.enter_context(Worker(launcher or self._launcher, Supervisor(start)))
            copy.receive(requests.fork_worker("", [], None))
            stack.pop_all()
        return copy

    def interrupt(self) -> None:
        """Kill the worker, from any thread. A pending ``receive`` then raises."""
        self._supervisor.interrupt()

    def give_up(self, timeout_s: float) -> WorkerHung:
        """Kill the worker after ``timeout_s`` without a reply, and return the error to raise."""
        self._supervisor.wait()
        self._exit_cause = f"no answer in {timeout_s:g} s"
        return WorkerHung(self._exit_cause)

    def ask(self, request: Request[T], timeout_s: float | None = None) -> T:
        self.send(request)
        return self.receive(request, timeout_s)

    def send(self, request: Request[Any]) -> None:
        line = json.dumps([request.handler.__name__, request.arguments, request.keywords])
        # If the process has died, `receive` reports the cause.
        with contextlib.suppress(ConnectionError):
            self._supervisor.channel.sendall(f"{line}\n".encode())

    def receive(self, request: Request[T], timeout_s: float | None = None) -> T:
        """Return the next reply, which must be the one to ``request``."""
        if self._exit_cause is not None:
            raise WorkerError(self._exit_cause)
        reply = self._next_reply(timeout_s or self.timeout_s)
        if "result" in reply:
            result: T = msgspec.convert(reply["result"], _hints(request.handler)["return"])
            return result
        if "raised" in reply:
            raised = msgspec.convert(reply["raised"], Raised)
            raise WorkerError(raised.message, raised)
        died = Died(reply["exit"] if "exit" in reply else reply["died"])
        cause = ": ".join([describe_exit(died.status), *self._last_output_line()])
        self._exit_cause = cause if "exit" in reply else None
        raise WorkerError(cause, died)

    def _next_reply(self, timeout_s: float) -> dict[str, Any]:
        self._supervisor.channel.settimeout(timeout_s)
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
        return {"exit": self._supervisor.wait()}

    def _last_output_line(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError), self.output.open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
            return output.read().decode("utf-8", "replace").strip().splitlines()[-1:]
        return []


def started(launcher: Launcher, hash_seed: int | None = None, bare: bool = False) -> Supervisor:
    """Start a new interpreter. A ``bare`` one has the launcher's environment, but not its plan."""
    environ, script = launcher.environ(os.environ), [BOOTSTRAP, "worker"]
    if hash_seed is not None:
        environ["PYTHONHASHSEED"] = str(hash_seed)
    script = script if bare else launcher.command(script)[1:]
    return Supervisor.of_script(launcher.python, environ, script, launcher.wrapper)


def describe_exit(status: int) -> str:
    if -status in signal.valid_signals():
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the process exited with status {status}"
