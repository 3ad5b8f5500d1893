"""The one rule that turns an estimate and its interval into a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ..base.json_files import Finite
from ..base.units import Unit
from .statistics import Interval

Verdict = Literal["slower", "faster", "unchanged", "inconclusive", "skipped", "failed"]
OPPOSITE: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}
FINDINGS_FIRST: tuple[Verdict, ...] = ("slower", "faster", "inconclusive", "unchanged")

# These bound the chance of any false finding in a report, for pairs and for asv's unpaired rounds.
PAIRED_ALPHA, ALPHA = 0.01, 0.05
# This is a few CPU cycles. A narrower margin could not be met, and only a call under 10 ns has one.
_RESOLUTION_NS = 1.0
# From each of these times in ns, the default margin is this share. A call that long is mostly
# kernels, whose time depends on where their operands lie, and a pair repeats it only a few times.
_LONG_CALLS = ((250_000, 0.05), (100_000_000, 0.1))


@dataclass(frozen=True)
class Margin:
    """A threshold for a change: the larger of a fixed amount and a share of the base's cost."""

    amount: Finite
    share: Finite
    most_share: Finite | None = None
    """For a short call, ``amount`` is cut to this share of the base."""
    follows_size: bool = False
    """Whether a long call gets a wider share."""

    def parts(self, unit: Unit = "ns") -> list[str]:
        amount, share = f"{self.amount:g} {unit}", f"{100 * self.share:g}%"
        return [amount] * bool(self.amount) + [share] * bool(self.share)

    def widened(self, other: Margin) -> Margin:
        wider = max(self, other, key=lambda margin: (margin.amount, margin.most_share or math.inf))
        follows_size = self.follows_size or other.follows_size
        return Margin(wider.amount, max(self.share, other.share), wider.most_share, follows_size)

    def flags(self, default: Margin, unit: Unit = "ns") -> list[str]:
        """Return the flags of `compare` that select this margin."""
        return [] if self == default else ["--margin", ",".join(self.parts(unit)).replace(" ", "")]

    def at(self, base: float) -> float:
        return max(self.capped(self.amount, base), self.share_at(base) * base)

    def share_at(self, base: float) -> float:
        wider = (share for from_ns, share in _LONG_CALLS if self.follows_size and base >= from_ns)
        return max([self.share, *wider])

    def widest(self, bases: Iterable[float | None]) -> Margin:
        """Return a margin that holds for calls of all these costs."""
        return replace(self, share=self.share_at(max(filter(None, bases), default=0)))

    def capped(self, amount: float, base: float) -> float:
        if self.most_share is None:
            return amount
        return min(amount, max(self.most_share * base, _RESOLUTION_NS))


# A difference below this, in ns, can come from where the code happens to lie in memory.
TIMING_FLOOR = Margin(10.0, 0.01)
# A reviewer of a dispatch change would want to know about a change of this size, in ns.
DEFAULT_MARGIN = Margin(100.0, 0.02, most_share=0.1, follows_size=True)
# Noise can push the estimate of a smaller change over the floor, so the whole interval must also
# exceed this share of the floor. A `slower` or `faster` promises a true change of that size.
PROMISED_SHARE_OF_FLOOR = 0.5


def judge(
    base: float,
    delta: float,
    interval: Interval | None,
    margin: Margin = DEFAULT_MARGIN,
    floor: Margin = TIMING_FLOOR,
    factor: float | None = None,
) -> Verdict:
    """Return the verdict. Only a change that is ``large_enough`` can be `slower` or `faster`."""
    if interval is None:
        return "inconclusive"
    if large_enough(base, delta, floor, factor):
        least = PROMISED_SHARE_OF_FLOOR * floor.at(base)
        if interval.low > least:
            return "slower"
        if interval.high < -least:
            return "faster"
    within = -margin.at(base) <= interval.low and interval.high <= margin.at(base)
    return "unchanged" if within else "inconclusive"


def large_enough(base: float, delta: float, floor: Margin, factor: float | None = None) -> bool:
    """Check that the change reaches ``floor``, and the costs' ratio exceeds asv's ``factor``."""
    head = base + delta
    return abs(delta) >= floor.at(base) and max(base, head) > (factor or 0) * min(base, head)
