"""A process pair: a worker for each side, started and asked together."""

import contextlib
import random
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from ..base.text import by_side
from ..measured import requests
from ..measured.replies import OtherSide
from ..measured.session import Request
from .ancestor import Ancestor, SharedImports
from .launcher import DEFAULT_TIMEOUT_S, Launcher
from .worker import Worker, WorkerError, WorkerHung, start_together

T = TypeVar("T")

OTHER = {"base": "head", "head": "base"}

# An ancestor fixes the hash seed and the libraries' addresses, so a verdict needs several.
_PAIRS_PER_ANCESTOR = 4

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

    @property
    def alive(self) -> bool:
        return all(worker.alive for worker in self.workers.values())

    def load(self, package: str) -> dict[str, float]:
        """Import the package on both sides, and return the ns that each took."""
        # Both sides get the same seed, so that their layouts match wherever their code does.
        return self.ask_both(requests.load(package, self.rng.getrandbits(32)), DEFAULT_TIMEOUT_S)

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
                # The other side was killed together with this one, so it will not reply.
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
    hash_seed, step = rng.randrange(1, 2**32), rng.choice([1, -1])
    launchers = [base, head][::step]
    groups = [launchers] if base.python == head.python else [[each] for each in launchers]
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(launcher, child))
            for group in groups
            for launcher, child in zip(
                group, start_together(group, hash_seed, ancestor), strict=True
            )
        ][::step]
        yield Pair(dict(zip(OTHER, workers, strict=True)), rng)


class Pairs(contextlib.ExitStack):
    """Starts pairs in any thread. Where both sides run one torch, a few pairs share its import."""

    def __init__(self, base: Launcher, head: Launcher, fork: bool, imports: SharedImports) -> None:
        super().__init__()
        self._launchers, self._imports = (base, head), imports
        are_libraries = all(each.pinned and "torch" not in each.pinned for each in (base, head))
        self.shares_torch = fork and are_libraries and sys.platform == "linux"
        self._by_thread: dict[int, tuple[Ancestor, int]] = {}

    def start(self, rng: random.Random) -> contextlib.AbstractContextManager[Pair]:
        return worker_pair(
            *self._launchers, rng, self._ancestor(rng) if self.shares_torch else None
        )

    def _ancestor(self, rng: random.Random) -> Ancestor:
        ancestor, pairs = self._by_thread.get(thread := threading.get_ident(), (None, 0))
        if not (ancestor and ancestor.alive and pairs < _PAIRS_PER_ANCESTOR):
            if ancestor:
                ancestor.end()
            started = Ancestor(self._launchers, self._imports, rng.randrange(1, 2**32))
            ancestor, pairs = self.enter_context(started), 0
        self._by_thread[thread] = ancestor, pairs + 1
        return ancestor
