"""A process pair: two workers that alternate on one case."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...base.text import by_side
from ...workers.launcher import DEFAULT_TIMEOUT_S
from ...workers.worker import Worker, WorkerError, WorkerHung

_OTHER = {"base": "head", "head": "base"}

Errors = Mapping[str, str]
"""What went wrong, for "base", "head" or both."""


class PairError(WorkerError):
    def __init__(self, errors: Errors) -> None:
        super().__init__(by_side(errors))
        self.errors = errors


def errors_of(error: WorkerError) -> Errors:
    """An error that names no side counts for both."""
    return error.errors if isinstance(error, PairError) else dict.fromkeys(_OTHER, str(error))


@dataclass(frozen=True)
class RepeatTimes:
    """The times from one repeat of a case. ``Trial`` describes the fields."""

    order: str
    base_ns: list[list[float]]
    head_ns: list[list[float]]
    totals_ns: list[float]


@dataclass(frozen=True)
class Sizes:
    """The sizes of one repeat of a case. Both sides use the same, because sizes affect a time.

    After ``warm_up`` calls, each side times ``blocks`` blocks of ``calls`` calls in every round.
    """

    rounds: int
    blocks: int
    calls: int
    warm_up: int
    refill: bool = True
    """Whether each round starts with an extra block, which refills the CPU's caches."""
    longer_blocks: tuple[str, int] | None = None
    """A side that is so much faster that its blocks need more calls, and their number."""

    def for_side(self, side: str) -> tuple[int, bool]:
        """Return the side's ``calls`` and ``refill``."""
        if self.longer_blocks and self.longer_blocks[0] == side:
            return max(self.calls, self.longer_blocks[1]), True
        return self.calls, self.refill


@dataclass(frozen=True)
class Pair:
    workers: Mapping[str, Worker]
    """The keys are "base" and "head"."""
    rng: random.Random

    @property
    def alive(self) -> bool:
        return all(worker.alive for worker in self.workers.values())

    def load(self, package: str) -> None:
        # Shuffling before the import puts the package's objects at new addresses in every pair.
        # Both sides get the same seed, so that their layouts match wherever their code does.
        self.ask_both("shuffle_heap", DEFAULT_TIMEOUT_S, seed=self.rng.getrandbits(32))
        self.ask_both("load", DEFAULT_TIMEOUT_S, package=package)
        for worker in self.workers.values():
            os.mkfifo(_inbox(worker), 0o600)

    def ask_both(self, request: str, timeout_s: float, **arguments: object) -> dict[str, Any]:
        """Send a request to both workers at once. A ``PairError`` names the side that failed."""
        return self.ask(dict.fromkeys(self._random_order(), arguments), request, timeout_s)

    def alternate(self, case: str, sizes: Sizes, renew: bool, timeout_s: float) -> RepeatTimes:
        # Going first is worth up to 1%, so each side does so in exactly half of the rounds.
        half = sizes.rounds // 2
        order = "".join(self.rng.sample("bh" * half, 2 * half))
        slices = "".join("bh" if first == "b" else "hb" for first in order)
        arguments: dict[str, dict[str, object]] = {}
        for side in self._random_order():
            inbox, outbox = _inbox(self.workers[side]), _inbox(self.workers[_OTHER[side]])
            mine = [owner == side[0] for owner in slices]
            calls, refill = sizes.for_side(side)
            arguments[side] = {
                "case": case,
                "renew": renew,
                "warm_up": sizes.warm_up,
                "pipes": {"inbox": inbox, "outbox": outbox, "timeout_s": timeout_s},
                "slices": {"mine": mine, "calls": calls, "blocks": sizes.blocks, "refill": refill},
            }
        replies = self.ask(arguments, "alternate", timeout_s)
        totals = []
        for side in ("base", "head"):
            calls, refill = sizes.for_side(side)
            made, usual = (
                calls * (sizes.blocks + refill),
                sizes.calls * (sizes.blocks + sizes.refill),
            )
            totals.append(replies[side][1] * (usual / made))
        return RepeatTimes(order, replies["base"][0], replies["head"][0], totals)

    def ask(
        self, arguments: Mapping[str, Mapping[str, object]], request: str, timeout_s: float
    ) -> dict[str, Any]:
        """Send the request to each side that ``arguments`` names, and return their replies."""
        for side, own in arguments.items():
            self.workers[side].send(request, **own)
        replies = {}
        causes: dict[str, str] = {}
        for side in arguments:
            try:
                replies[side] = self.workers[side].receive(timeout_s)
            except WorkerHung as error:
                # The other side was killed together with this one, so it will not reply.
                raise PairError({**causes, side: str(error)}) from error
            except WorkerError as error:
                causes[side] = str(error)
            if replies.get(side) == "hung":
                hung = self.workers[_OTHER[side]].give_up(timeout_s)
                raise PairError({_OTHER[side]: str(hung)})
        if causes:
            raise PairError(causes)
        return replies

    def _random_order(self) -> list[str]:
        return self.rng.sample(list(self.workers), 2)


def _inbox(worker: Worker) -> str:
    """Return the named pipe that signals the start of the worker's time slice."""
    return f"{worker.output}.pipe"
