"""A process pair: a worker for each side, started and asked together."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..base.text import by_side
from ..measured import requests
from ..measured.replies import OtherSide
from ..measured.session import Request
from .ancestor import Ancestor
from .launcher import DEFAULT_TIMEOUT_S, Launcher
from .worker import Worker, WorkerError, WorkerHung, started

T = TypeVar("T")

OTHER = {"base": "head", "head": "base"}

Errors = Mapping[str, str]
"""What went wrong, for "base", "head" or both."""


class PairError(WorkerError):
    def __init__(self, errors: Errors) -> None:
        super().__init__(by_side(errors))
        self.errors = errors


def errors_of(error: WorkerError) -> Errors:
    """An error that names no side counts for both."""
    return error.errors if isinstance(error, PairError) else dict.fromkeys(OTHER, str(error))


@dataclass(frozen=True)
class Pair:
    workers: Mapping[str, Worker]
    """The keys are "base" and "head"."""
    rng: random.Random
    is_fork: bool = False
    """Whether it is a new copy of another pair, which may have prepared its cases."""

    @property
    def alive(self) -> bool:
        return all(worker.alive for worker in self.workers.values())

    def load(self, package: str, cores: Sequence[int] = ()) -> dict[str, float]:
        """Import the package, in turn on each of the ``cores``. Return each side's time in ns."""
        # Both sides get the same seed, so that their layouts match wherever their code does.
        seed, orders = self.rng.getrandbits(32), (cores, cores[::-1])
        loads = (requests.load(package, seed, order) for order in orders)
        return self.ask(dict(zip(self.random_order(), loads, strict=True)), DEFAULT_TIMEOUT_S)

    def fork(self, rng: random.Random) -> contextlib.AbstractContextManager[Pair]:
        """Copy both workers onto this thread's cores."""
        return _pair_of(lambda side: self.workers[side].fork(), rng, is_fork=True)

    def move_to(self, cores: Collection[int]) -> None:
        """Move both workers, with every thread that they have started."""
        for worker in self.workers.values() if sys.platform == "linux" and cores else ():
            with contextlib.suppress(OSError):
                for thread in os.listdir(f"/proc/{worker.pid}/task"):
                    os.sched_setaffinity(int(thread), cores)

    def interrupt(self) -> None:
        for worker in self.workers.values():
            worker.interrupt()

    def ask_both(self, request: Request[T], timeout_s: float) -> dict[str, T]:
        """Send a request to both workers at once. A ``PairError`` names the side that failed."""
        return self.ask(dict.fromkeys(self.random_order(), request), timeout_s)

    def ask(self, by_name: Mapping[str, Request[T]], timeout_s: float) -> dict[str, T]:
        """Send each side that is named its own request, and return their replies."""
        for side, request in by_name.items():
            self.workers[side].send(request)
        replies = {}
        causes: dict[str, str] = {}
        for side, request in by_name.items():
            try:
                replies[side] = self.workers[side].receive(request, timeout_s)
            except WorkerHung as error:
                # The other side may be waiting for this one, so it would not reply either.
                self.interrupt()
                raise PairError({**causes, side: str(error)}) from error
            except WorkerError as error:
                causes[side] = str(error)
            if replies.get(side) is OtherSide.HUNG:
                hung = self.workers[OTHER[side]].give_up(timeout_s)
                raise PairError({OTHER[side]: str(hung)})
        if causes:
            raise PairError(causes)
        return replies

    def can_fork(self, timeout_s: float) -> bool:
        return all(self.ask_both(requests.can_fork(), timeout_s).values())

    def random_order(self) -> list[str]:
        return self.rng.sample(list(self.workers), 2)


@contextlib.contextmanager
def worker_pair(
    base: Launcher, head: Launcher, rng: random.Random, ancestor: Ancestor | None = None
) -> Iterator[Pair]:
    """Start a fresh worker for each side, in random order and as alike as possible."""
    # Each pair gets a new hash seed and layout, so that no one layout biases a result.
    hash_seed, launchers = rng.randrange(1, 2**32), {"base": base, "head": head}
    with contextlib.ExitStack() as stack:
        with contextlib.ExitStack() as starting:
            if base.python == head.python:
                ancestor = ancestor or starting.enter_context(Ancestor(base, hash_seed))

            def start(side: str) -> Worker:
                own = launchers[side].single_threaded()
                return ancestor.worker(own) if ancestor else Worker(own, started(own, hash_seed))

            pair = stack.enter_context(_pair_of(start, rng))
        yield pair


@contextlib.contextmanager
def _pair_of(
    start: Callable[[str], Worker], rng: random.Random, is_fork: bool = False
) -> Iterator[Pair]:
    with contextlib.ExitStack() as stack:
        workers = {side: stack.enter_context(start(side)) for side in rng.sample([*OTHER], 2)}
        stack.callback(
            (pair := Pair({side: workers[side] for side in OTHER}, rng, is_fork)).interrupt
        )
        yield pair
