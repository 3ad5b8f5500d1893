"""How a cost grows with a size, and whether a change has bent that curve."""

from collections.abc import Sequence
from itertools import pairwise

from .statistics import Interval

# A change in ns is a ratio of times multiplied by a normalized time. Between two sizes, that
# multiplier can be wrong by several percent, which must not make a constant change look curved.
_SCALE_ERROR = 0.1


def per_item(sizes: Sequence[int], costs: Sequence[float]) -> list[float]:
    """Return the cost of one more item, from each size to the next."""
    points = pairwise(zip(sizes, costs, strict=True))
    return [(after - before) / (large - small) for (small, before), (large, after) in points]


def change_per_item(sizes: Sequence[int], changes: Sequence[Interval]) -> list[Interval]:
    """Return the widest range of ``per_item`` that the change's interval at each size allows."""
    lows = (each.low - _SCALE_ERROR * abs(each.low) for each in changes)
    highs = (each.high + _SCALE_ERROR * abs(each.high) for each in changes)
    return [
        Interval((low - high_before) / (large - small), (high - low_before) / (large - small))
        for (small, low_before, high_before), (large, low, high) in pairwise(
            zip(sizes, lows, highs, strict=True)
        )
    ]
