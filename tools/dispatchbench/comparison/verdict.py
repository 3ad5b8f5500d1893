"""The one rule that turns an estimate and its interval into a verdict."""

from dataclasses import dataclass
from typing import Literal

from .statistics import Interval
from .units import Unit

Verdict = Literal["slower", "faster", "unchanged", "inconclusive", "skipped", "failed"]

# The chance of any false alarm in a whole report. It is shared equally among the timed cases.
ALPHA = 0.05


@dataclass(frozen=True)
class Margin:
    """The size of a change: the larger of an amount, and a share of the case's own cost."""

    amount: float
    share: float

    def parts(self, unit: Unit = "ns") -> list[str]:
        amount, share = f"{self.amount:g} {unit}", f"{100 * self.share:g}%"
        return [amount] * bool(self.amount) + [share] * bool(self.share)

    def at(self, base: float) -> float:
        return max(self.amount, self.share * base)


# In ns. Below this, a difference can come from where the code happens to lie in memory.
TIMING_FLOOR = Margin(10.0, 0.01)
# In ns. What a reviewer of a dispatch change would want to hear about.
DEFAULT_MARGIN = Margin(100.0, 0.02)


def judge(
    base: float,
    delta: float,
    interval: Interval | None,
    margin: Margin = DEFAULT_MARGIN,
    floor: Margin = TIMING_FLOOR,
) -> Verdict:
    """A change below ``floor`` has no direction, and one within ``margin`` is `unchanged`."""
    if interval is None:
        return "inconclusive"
    if abs(delta) >= floor.at(base):
        if interval.low > 0:
            return "slower"
        if interval.high < 0:
            return "faster"
    within = -margin.at(base) <= interval.low and interval.high <= margin.at(base)
    return "unchanged" if within else "inconclusive"
