"""The one rule that turns an estimate and its interval into a verdict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..base.json_files import Finite
from ..base.units import Unit
from .statistics import Interval

Verdict = Literal["slower", "faster", "unchanged", "inconclusive", "skipped", "failed"]

# The chance of any false finding in a whole report: from pairs, and from asv's separate rounds.
PAIRED_ALPHA, ALPHA = 0.01, 0.05


@dataclass(frozen=True)
class Margin:
    """The size of a change: the larger of an amount, and a share of the case's own cost."""

    amount: Finite
    share: Finite

    def parts(self, unit: Unit = "ns") -> list[str]:
        amount, share = f"{self.amount:g} {unit}", f"{100 * self.share:g}%"
        return [amount] * bool(self.amount) + [share] * bool(self.share)

    def widened(self, other: Margin) -> Margin:
        return Margin(max(self.amount, other.amount), max(self.share, other.share))

    def flags(self, default: Margin, unit: Unit = "ns") -> list[str]:
        """Those of `compare` that ask for it."""
        return [] if self == default else ["--margin", ",".join(self.parts(unit)).replace(" ", "")]

    def at(self, base: float) -> float:
        return max(self.amount, self.share * base)


# In ns. Below this, a difference can come from where the code happens to lie in memory.
TIMING_FLOOR = Margin(10.0, 0.01)
# In ns. What a reviewer of a dispatch change would want to hear about.
DEFAULT_MARGIN = Margin(100.0, 0.02)
# Noise carries the estimate of a smaller change over the floor. So the whole interval must clear
# this share of it too, and that much is what a `slower` or a `faster` promises.
PROMISED_SHARE_OF_FLOOR = 0.5


def judge(
    base: float,
    delta: float,
    interval: Interval | None,
    margin: Margin = DEFAULT_MARGIN,
    floor: Margin = TIMING_FLOOR,
    factor: float | None = None,
) -> Verdict:
    """A change below ``floor`` or ``factor`` has no direction. Within ``margin`` is `unchanged`."""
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
    """``factor`` is a ratio of the two costs, either way round, as asv's ``--factor`` is."""
    head = base + delta
    return abs(delta) >= floor.at(base) and max(base, head) > (factor or 0) * min(base, head)
