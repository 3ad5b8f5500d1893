"""Judging stored rounds that were not measured in process pairs, such as those of `asv run`.

The reference workloads run at another speed on each build of Python. Two Pythons are therefore
compared by raw times, which give a verdict only if the sides alternated in one run.
"""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import median

from .model import Metric
from .statistics import Interval, shift_interval
from .verdict import judge

# If the sides were not interleaved, one may have had a quiet machine and the other a busy one.
# Normalized times have then differed by 18%, or 22% with the sides swapped.
APART_ALLOWANCE = 0.25


def judge_rounds(
    before: Sequence[float], after: Sequence[float], alpha: float, apart: bool, raw: bool
) -> Metric:
    """``apart`` sides come from different runs, and ``raw`` times are not normalized."""
    base_ns, head_ns = median(before), median(after)
    delta_ns = head_ns - base_ns
    interval = None if raw and apart else shift_interval(before, after, alpha)
    if interval:
        # asv shows the medians, and their difference can lie just outside the interval.
        low, high = min(interval.low, delta_ns), max(interval.high, delta_ns)
        if apart:
            low = (base_ns + low) / (1 + APART_ALLOWANCE) - base_ns
            high = (base_ns + high) * (1 + APART_ALLOWANCE) - base_ns
        interval = Interval(low, high)
    verdict = judge(base_ns, delta_ns, interval)
    ends = asdict(interval) if interval else {}
    return Metric(
        verdict, base_ns, head_ns, delta_ns, base_rounds=len(before), head_rounds=len(after), **ends
    )
