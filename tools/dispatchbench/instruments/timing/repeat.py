"""One repeat of a case, in which the two workers of a pair take turns."""

import contextlib
import os
from dataclasses import dataclass

from ...measured import requests
from ...measured.replies import Slices
from ...workers.pair import OTHER, Pair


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
    by_totals: bool = False
    """Whether each block gets the mean time, from which other processes' turns are left out."""

    def for_side(self, side: str) -> tuple[int, bool]:
        """Return the side's ``calls`` and ``refill``."""
        if self.longer_blocks and self.longer_blocks[0] == side:
            return max(self.calls, self.longer_blocks[1]), True
        return self.calls, self.refill


def alternate(pair: Pair, case: str, sizes: Sizes, renew: bool, timeout_s: float) -> RepeatTimes:
    # Going first is worth up to 1%, so each side does so in exactly half of the rounds.
    half = sizes.rounds // 2
    order = "".join(pair.rng.sample("bh" * half, 2 * half))
    owners = "".join("bh" if first == "b" else "hb" for first in order)
    # A side's named pipe signals the start of its time slice.
    inboxes, asked = {side: f"{w.output}.pipe" for side, w in pair.workers.items()}, {}
    for side in pair.random_order():
        # If the worker's folder is gone, so is the worker, and the request says why.
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            os.mkfifo(inboxes[side], 0o600)
        calls, refill = sizes.for_side(side)
        asked[side] = requests.alternate(
            case,
            renew=renew,
            warm_up=sizes.warm_up,
            pipes=(inboxes[side], inboxes[OTHER[side]]),
            timeout_s=timeout_s,
            mine=[owner == side[0] for owner in owners],
            calls=calls,
            blocks=sizes.blocks,
            refill=refill,
        )
    replies, times, totals = pair.ask(asked, timeout_s), {}, []
    for side in ("base", "head"):
        slices, (calls, refill) = replies[side], sizes.for_side(side)
        assert isinstance(slices, Slices), "a side stopped without an error"
        made, usual = calls * (sizes.blocks + refill), sizes.calls * (sizes.blocks + sizes.refill)
        times[side] = slices.times_ns
        if sizes.by_totals:
            times[side] = [[slices.total_ns / (made * len(order))]] * len(order)
        totals.append(slices.total_ns * (usual / made))
    return RepeatTimes(order, times["base"], times["head"], totals)
