"""The one rule that turns an estimate and its interval into a verdict."""

from dataclasses import dataclass
from typing import Literal

from .statistics import Interval

Verdict = Literal["slower", "faster", "unchanged", "inconclusive", "skipped", "failed"]

# The chance of any false alarm in a whole report. It is shared equally among the timed cases.
ALPHA = 0.05
# Below these, a difference can come from where the code happens to lie in memory.
FLOOR_NS = 10.0
FLOOR_SHARE = 0.01
# What a reviewer of a dispatch change would want to hear about.
MARGIN_NS = 100.0
MARGIN_SHARE = 0.02


@dataclass(frozen=True)
class Margin:
    """How far a case may move and be `unchanged`: the larger of a time and a share of its own."""

    ns: float = MARGIN_NS
    share: float = MARGIN_SHARE

    @property
    def parts(self) -> list[str]:
        return [f"{self.ns:g} ns"] * bool(self.ns) + [f"{100 * self.share:g}%"] * bool(self.share)

    def at(self, base_ns: float) -> float:
        return max(self.ns, self.share * base_ns)


DEFAULT_MARGIN = Margin()


def floor_ns(base_ns: float) -> float:
    return max(FLOOR_NS, FLOOR_SHARE * base_ns)


def judge(
    base_ns: float, delta_ns: float, interval: Interval | None, margin: Margin = DEFAULT_MARGIN
) -> Verdict:
    if interval is None:
        return "inconclusive"
    if abs(delta_ns) >= floor_ns(base_ns):
        if interval.low > 0:
            return "slower"
        if interval.high < 0:
            return "faster"
    margin_ns = margin.at(base_ns)
    within = -margin_ns <= interval.low and interval.high <= margin_ns
    return "unchanged" if within else "inconclusive"
