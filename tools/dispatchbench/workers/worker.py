"""Starting a measured process, and talking to the worker in it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec

from ..measured import requests
from ..measured.errors import Raised
from ..measured.forks import Died
from ..measured.session import Request
from .ancestor import Ancestor
from .launcher import BOOTSTRAP, Launcher
from .supervisor import Child, Supervisor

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
    """A worker timed out, and was killed along with every other child of its supervisor."""


class Worker:
    """A measured process that lives for one ``with`` block. See ``measured/requests.py``."""

    def __init__(self, launcher: Launcher, child: Child | None = None) -> None:
        """Start a process, unless ``child`` is one that has already been started."""
        self._child = child or start_together([launcher])[0]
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
        return self.ask(requests.pid())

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

    def ask(self, request: Request[T], timeout_s: float | None = None) -> T:
        self.send(request)
        return self.receive(request, timeout_s)

    def send(self, request: Request[Any]) -> None:
        line = json.dumps([request.handler.__name__, request.arguments, request.keywords])
        # If the process has died, `receive` reports the cause.
        with contextlib.suppress(ConnectionError):
            self._child.channel.sendall(f"{line}\n".encode())

    def receive(self, request: Request[T], timeout_s: float | None = None) -> T:
        """Return the next reply, which must be the one to ``request``."""
        if self._exit_cause is not None:
            raise WorkerError(self._exit_cause)
        reply = self._next_reply(timeout_s or self._timeout_s)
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


def start_together(
    launchers: Sequence[Launcher], hash_seed: int | None = None, ancestor: Ancestor | None = None
) -> list[Child]:
    """Fork a worker for each launcher from one process, which has the first one's environment."""
    environ = launchers[0].environ(os.environ)
    if hash_seed is not None:
        environ["PYTHONHASHSEED"] = str(hash_seed)
    scripts = [each.command([BOOTSTRAP, "worker"])[1:] for each in launchers]
    python, wrapper = launchers[0].python, launchers[0].wrapper
    return Supervisor(python, environ, scripts, wrapper, ancestor=ancestor).children


def describe_exit(status: int) -> str:
    if -status in signal.valid_signals():
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the process exited with status {status}"
