"""What a worker keeps between requests, and how a request is declared."""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from . import forks, pinning
from .errors import Raised

if TYPE_CHECKING:
    from .inspection.counting import Counting
    from .programs.entries import Entries
    from .timing.loop import Loop

P = ParamSpec("P")
T = TypeVar("T")
Ends = Callable[[str], bool]
"""Decides from a request's name whether it needs another place in a program."""


@dataclass(frozen=True)
class Request(Generic[T]):
    """A call of a worker's function that returns a ``T``. The arguments are JSON values."""

    handler: Callable[..., T]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def request(handler: Callable[Concatenate[Session, P], T]) -> Callable[P, Request[T]]:
    """Declare a request. Calling the decorated function then makes one, for a worker to answer."""
    return functools.wraps(handler)(lambda *args, **keywords: Request(handler, args, keywords))


class ForkFailed(Exception):
    def __init__(self, outcome: Raised | forks.Died) -> None:
        self.outcome = outcome


class Heartbeat:
    """An import hook that finds nothing, but sends a blank line twice a second at most.

    A case's first call can compile thousands of modules, which must not be mistaken for a hang.
    """

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._last = channel, time.monotonic()

    def find_spec(self, *arguments: object) -> None:
        self.beat()

    def beat(self) -> None:
        if time.monotonic() - self._last > 0.5:
            self._last = time.monotonic()
            self._channel.sendall(b"\n")


@dataclass
class Session:
    channel: socket.socket
    stay: Callable[[Ends], None]
    """Answers the next requests from here, until one ends that. The caller must have replied."""
    loops: dict[str, Loop] = field(default_factory=dict)
    """The prepared cases' loops, by id."""
    counting: Counting | None = None
    entries: Entries = field(default_factory=dict)
    """Those of the open program."""
    is_branch: bool = False
    folder: str = field(default_factory=os.getcwd)
    """The working folder that its supervisor made."""
    supervisors: list[int] = field(default_factory=list)
    """The pids of those that it has forked."""
    package_modules: list[str] = field(default_factory=list)
    """The modules that were loaded when the package had been imported."""
    finish: forks.Finish[Any] | None = None
    """Inside ``in_fork``, this ends the work early with a result."""
    touched: bool = False
    """Whether work that was meant for a fork had to run in this process."""

    def send(self, **reply: object) -> None:
        self.channel.sendall(json.dumps(reply, default=vars).encode() + b"\n")

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        # Garbage collection takes a fifth of the time of importing torch.
        gc.disable()
        heartbeat: Any = Heartbeat(self.channel)
        sys.meta_path.insert(0, heartbeat)
        try:
            yield
        finally:
            sys.meta_path.remove(heartbeat)
            gc.freeze()
            gc.enable()

    def in_fork(self, work: Callable[[], T]) -> T:
        """Leave the process as it is, if it can fork. The fork's death is then only an error."""
        if not forks.can_fork():
            self.touched = True
            pinning.watch_files()
            return work()

        def attempt(finish: forks.Finish[Any]) -> T | Raised:
            self.finish = finish
            pinning.watch_files()
            try:
                return work()
            except Exception as error:
                return Raised.of(error)

        if isinstance(outcome := forks.in_fork(attempt), Raised | forks.Died):
            raise ForkFailed(outcome)
        return outcome
