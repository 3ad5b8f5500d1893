"""Two workers taking turns at one case."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ...base.text import by_side
from ...workers.launcher import DEFAULT_TIMEOUT_S
from ...workers.worker import WorkerError, WorkerHung

_OTHER = {"base": "head", "head": "base"}


class WorkerLike(Protocol):
    """What is needed of a ``Worker``."""

    @property
    def alive(self) -> bool: ...
    @property
    def output(self) -> Path: ...
    def give_up(self, timeout_s: float) -> WorkerHung: ...
    def send(self, request: str, **arguments: object) -> None: ...
    def receive(self, timeout_s: float = ...) -> Any: ...
    def interrupt(self) -> None: ...


@dataclass(frozen=True)
class RepeatTimes:
    """What one repeat of a case measured. See ``Trial``."""

    order: str
    base_ns: list[list[float]]
    head_ns: list[list[float]]
    totals_ns: list[float]


@dataclass(frozen=True)
class Sizes:
    """Of one repeat of a case. They are the same on both sides, since they move a time a little."""

    rounds: int
    blocks: int
    """In one turn."""
    calls: int
    """In one block."""
    warm_up: int
    """The calls before the first round."""


@dataclass(frozen=True)
class Pair:
    workers: Mapping[str, WorkerLike]
    """For "base" and "head"."""
    rng: random.Random

    @property
    def alive(self) -> bool:
        return all(worker.alive for worker in self.workers.values())

    def load(self, package: str) -> None:
        # Before the import, so that the package's own objects lie elsewhere in every pair. One
        # seed serves both sides, which keeps them alike wherever their code is.
        self.ask_both("shuffle_heap", DEFAULT_TIMEOUT_S, seed=self.rng.getrandbits(32))
        self.ask_both("load", DEFAULT_TIMEOUT_S, package=package)
        for worker in self.workers.values():
            os.mkfifo(_inbox(worker), 0o600)

    def ask_both(self, request: str, timeout_s: float, **arguments: object) -> dict[str, Any]:
        """Both work at once. A ``WorkerError`` says on which side it went wrong."""
        return self.ask(dict.fromkeys(self._either_order(), arguments), request, timeout_s)

    def alternate(self, case: str, sizes: Sizes, renew: bool, timeout_s: float) -> RepeatTimes:
        # Going first is worth up to 1%, so each side does so in exactly half of the rounds.
        half = sizes.rounds // 2
        order = "".join(self.rng.sample("bh" * half, 2 * half))
        turns = "".join("bh" if first == "b" else "hb" for first in order)
        inboxes = {side: _inbox(worker) for side, worker in self.workers.items()}
        arguments = {
            side: {
                "case": case,
                "renew": renew,
                "warm_up": sizes.warm_up,
                "pipes": {
                    "inbox": inboxes[side],
                    "outbox": inboxes[_OTHER[side]],
                    "timeout_s": timeout_s,
                },
                "turns": {
                    "mine": [turn == side[0] for turn in turns],
                    "calls": sizes.calls,
                    "blocks": sizes.blocks,
                },
            }
            for side in self._either_order()
        }
        replies = self.ask(arguments, "alternate", timeout_s)
        (base_ns, base_total), (head_ns, head_total) = replies["base"], replies["head"]
        return RepeatTimes(order, base_ns, head_ns, [base_total, head_total])

    def ask(
        self, arguments: Mapping[str, Mapping[str, object]], request: str, timeout_s: float
    ) -> dict[str, Any]:
        """The reply of each side that ``arguments`` names."""
        for side, own in arguments.items():
            self.workers[side].send(request, **own)
        replies = {}
        causes: dict[str, str] = {}
        for side in arguments:
            try:
                replies[side] = self.workers[side].receive(timeout_s)
            except WorkerHung as error:
                # The other side has been killed with it, and has nothing more to tell.
                raise WorkerHung(by_side({**causes, side: str(error)})) from error
            except WorkerError as error:
                causes[side] = str(error)
            if replies.get(side) == "hung":
                hung = self.workers[_OTHER[side]].give_up(timeout_s)
                raise WorkerHung(by_side({_OTHER[side]: str(hung)}))
        if causes:
            raise WorkerError(by_side(dict(sorted(causes.items()))))
        return replies

    def _either_order(self) -> list[str]:
        return self.rng.sample(list(self.workers), 2)


def _inbox(worker: WorkerLike) -> str:
    """The named pipe on which the worker is told that its turn has come."""
    return f"{worker.output}.turns"
