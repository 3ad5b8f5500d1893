"""The one way to fork, and to learn how a fork ended."""

from __future__ import annotations

import contextlib
import json
import math
import os
import pickle
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeVar

T = TypeVar("T")
Finish = Callable[[T], NoReturn]


@dataclass(frozen=True)
class Died:
    status: int

    @property
    def timed_out(self) -> bool:
        """Whether ``killed_after`` ended the process."""
        return self.status == -signal.SIGALRM


@dataclass(frozen=True)
class Fork:
    pid: int

    @classmethod
    def start(cls) -> Fork | None:
        """Return the fork in this process, and None in the fork."""
        return cls(pid) if (pid := os.fork()) else None

    def wait(self, beat: Callable[[], None] | None = None) -> int:
        """Return the exit status. ``beat`` is called often meanwhile."""
        while not (ended := os.waitpid(self.pid, os.WNOHANG if beat else 0))[0] and beat:
            beat()
            time.sleep(0.02)
        return os.waitstatus_to_exitcode(ended[1])

    def end_alike(self) -> NoReturn:
        """Wait for the fork, and end this process in the same way."""
        if (status := self.wait()) < 0:
            os.kill(os.getpid(), -status)
        os._exit(status)

    def report_exit(self, channel: int) -> None:
        """Wait for a fork that answers requests, and then tell the controlling process."""
        reply = json.dumps({"exit": self.wait()})
        with contextlib.suppress(OSError):
            # The fork may have died in the middle of a line.
            os.write(channel, f"\n{reply}\n".encode())


def can_fork() -> bool:
    # A fork loses all other threads, such as CUDA's. Only Linux lists every thread.
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1


def allowed_cores() -> list[int]:
    """Return the cores that this thread may run on. Only Linux says."""
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []


def move_to(cores: Collection[int]) -> list[int]:
    """Run on these cores, if there are any and the system allows it. Return the earlier ones."""
    earlier = allowed_cores()
    if sys.platform == "linux" and cores:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cores)
    return earlier


@contextlib.contextmanager
def on_cores(cores: Collection[int]) -> Iterator[None]:
    earlier = move_to(cores)
    try:
        yield
    finally:
        move_to(earlier)


def in_fork(work: Callable[[Finish[T]], T], beat: Callable[[], None] | None = None) -> T | Died:
    """Return the work's result. The work is given a function that ends it early with a result."""
    with tempfile.TemporaryFile() as file:

        def finish(result: T) -> NoReturn:
            pickle.dump(result, file)
            file.flush()
            os._exit(0)

        if not (fork := Fork.start()):
            try:
                finish(work(finish))
            finally:
                os._exit(1)
        status = fork.wait(beat)
        file.seek(0)
        data = file.read()
    result: T | Died = pickle.loads(data) if data and not status else Died(status)
    return result


@contextlib.contextmanager
def killed_after(seconds: float) -> Iterator[None]:
    """Kill this process if the block takes longer."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(math.ceil(seconds))
    try:
        yield
    finally:
        signal.alarm(0)
