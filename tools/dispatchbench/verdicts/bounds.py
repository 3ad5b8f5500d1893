"""Confidence bounds on the center of independent values, valid whenever sampling stops.

Three tests share the error rate (``risk``), and the result is the tightest of their bounds:

- A t test needs only a few values if they agree.
- A trimmed t test omits the largest and the smallest value, so it tolerates one outlier.
- A sign test tolerates outliers in up to half of the values, but then needs more values.

The t tests are exact for normal noise and conservative for heavier tails. Each evaluation, or
"look", spends part of their risk, and the parts add up to no more than the total. They are not
exact for values with two distinct levels, because a few values may all draw the same one.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from ..base.student import t_quantile
from .sequential import median_bounds
from .statistics import Interval

_SHARE_FOR_T, _SHARE_FOR_TRIMMED, _SHARE_FOR_SIGNS = 0.75, 0.2, 0.05
# With fewer values, t has too few degrees of freedom to give a useful bound.
FEWEST_VALUES = 4
# With fewer values, one from a second memory layout would too often be dropped as an outlier.
_FEWEST_TO_TRIM = 8
# A look after every value would spend the risk twice as fast, and seldom end a run sooner.
_VALUES_PER_LOOK = 2


def center_bounds(
    values: Sequence[float],
    risk: float,
    least_variance: float = 0.0,
    earlier: Sequence[float] = (),
    patience: int = 1,
) -> Interval | None:
    """Return bounds that each err with chance at most ``risk``, or None for too few values.

    ``least_variance`` is a minimum for one value's variance, so that values that agree by luck do
    not narrow the bounds. The ``earlier`` values add only their spread, because their mean has
    already been used. Half of the risk is spent over the first ``patience`` looks.
    """
    values = values[: len(values) // _VALUES_PER_LOOK * _VALUES_PER_LOOK]
    n = len(values)
    if n + len(earlier) < FEWEST_VALUES or not values:
        return None

    def t_bounds(kept: Sequence[float], squares: float, share: float, fewest: int) -> Interval:
        look = (n - fewest) // _VALUES_PER_LOOK
        degrees = len(kept) - 1 + max(len(earlier) - 1, 0)
        variance = max((squares + _sum_of_squares(earlier)) / degrees, least_variance)
        spent = share * risk * patience / ((look + patience) * (look + patience + 1))
        radius = t_quantile(spent, degrees) * math.sqrt(variance / len(kept))
        return Interval(fmean(kept) - radius, fmean(kept) + radius)

    found = [t_bounds(values, _sum_of_squares(values), _SHARE_FOR_T, FEWEST_VALUES - len(earlier))]
    if n >= _FEWEST_TO_TRIM:
        # A trimmed mean's error comes from the winsorized values: each end becomes its neighbor.
        middle = sorted(values)[1:-1]
        winsorized = _sum_of_squares([middle[0], *middle, middle[-1]])
        found.append(t_bounds(middle, winsorized, _SHARE_FOR_TRIMMED, _FEWEST_TO_TRIM))
    if signs := median_bounds(values, _SHARE_FOR_SIGNS * risk):
        found.append(signs)
    ends = max(each.low for each in found), min(each.high for each in found)
    return Interval(min(ends), max(ends))


def _sum_of_squares(values: Sequence[float]) -> float:
    mean = fmean(values) if values else 0.0
    return sum((value - mean) ** 2 for value in values)
