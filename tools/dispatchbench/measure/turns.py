"""Two workers taking turns at one case."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..process import WorkerError, WorkerHung
from ..text import by_side

# A timer interrupt comes every millisecond. Most blocks this short miss it, and a median drops the
# rest: their times spread by 0.4%, against 2 to 3% for blocks of 0.3 to 1 ms.
_BLOCK_NS = 60_000
_BLOCKS_PER_TURN = 5
# A trial of slow calls has fewer rounds, down to one with each side first twice.
_SLOW_BLOCK_NS = 3 * _BLOCK_NS
_FEWEST_ROUNDS = 4


class Asked(Protocol):
    """What is needed of a ``Worker``."""

    @property
    def alive(self) -> bool: ...
    def send(self, request: str, **arguments: object) -> None: ...
    def receive(self, timeout_s: float = ...) -> Any: ...
    def interrupt(self) -> None: ...


@dataclass(frozen=True)
class Turns:
    """The fields of a ``Trial`` that are measured."""

    calls: int
    order: str
    base_ns: list[list[float]]
    head_ns: list[list[float]]


@dataclass(frozen=True)
class Pair:
    workers: Mapping[str, Asked]
    """For "base" and "head"."""
    rng: random.Random

    @property
    def alive(self) -> bool:
        return all(worker.alive for worker in self.workers.values())

    def ask_both(self, request: str, timeout_s: float, **arguments: object) -> None:
        """Both work at once. A ``WorkerError`` says on which side it went wrong."""
        self._ask(self._either_order(), request, timeout_s, arguments)

    def take_turns(
        self, case: str, rounds: int, timeout_s: float, preparing_s: float | None = None
    ) -> Turns:
        def turn(side: str, calls: int) -> list[float]:
            arguments = {"case": case, "calls": calls, "blocks": _BLOCKS_PER_TURN}
            return [round(ns, 2) for ns in self._ask([side], "turn", timeout_s, arguments)[side]]

        self.ask_both("prepare", preparing_s or timeout_s, case=case)
        # Both sides get blocks of one size, since the size itself moves a time a little.
        slower_ns = max(1.0, *(min(turn(side, 10)) for side in self._either_order()))
        calls = max(1, round(_BLOCK_NS / slower_ns))
        rounds = max(_FEWEST_ROUNDS, min(rounds, int(rounds * _SLOW_BLOCK_NS / slower_ns)))

        # Going first is worth up to 1%, so each side does so in exactly half of the rounds.
        order = "".join(self.rng.sample("bh" * (rounds // 2), rounds // 2 * 2))
        times: dict[str, list[list[float]]] = {"base": [], "head": []}
        for first in order:
            for side in ("base", "head") if first == "b" else ("head", "base"):
                times[side].append(turn(side, calls))
        return Turns(calls, order, times["base"], times["head"])

    def _either_order(self) -> list[str]:
        return self.rng.sample(list(self.workers), 2)

    def _ask(
        self, sides: list[str], request: str, timeout_s: float, arguments: Mapping[str, object]
    ) -> dict[str, Any]:
        for side in sides:
            self.workers[side].send(request, **arguments)
        replies = {}
        causes: dict[str, str] = {}
        for side in sides:
            try:
                replies[side] = self.workers[side].receive(timeout_s)
            except WorkerHung as error:
                # The other side has been killed with it, and has nothing more to tell.
                raise WorkerHung(by_side({**causes, side: str(error)})) from error
            except WorkerError as error:
                causes[side] = str(error)
        if causes:
            raise WorkerError(by_side(dict(sorted(causes.items()))))
        return replies
