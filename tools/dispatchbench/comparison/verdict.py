"""The one rule that turns an estimate and its interval into a verdict."""

from typing import Literal

from .statistics import Interval

Verdict = Literal["slower", "faster", "unchanged", "inconclusive", "skipped", "failed"]

# Below these, a difference can come from where the code happens to lie in memory.
FLOOR_NS = 10.0
FLOOR_SHARE = 0.01
# What a reviewer of a dispatch change would want to hear about.
MARGIN_NS = 100.0
MARGIN_SHARE = 0.02


def judge(base_ns: float, delta_ns: float, interval: Interval | None) -> Verdict:
    if interval is None:
        return "inconclusive"
    if abs(delta_ns) >= max(FLOOR_NS, FLOOR_SHARE * base_ns):
        if interval.low > 0:
            return "slower"
        if interval.high < 0:
            return "faster"
    margin_ns = max(MARGIN_NS, MARGIN_SHARE * base_ns)
    within = -margin_ns <= interval.low and interval.high <= margin_ns
    return "unchanged" if within else "inconclusive"
