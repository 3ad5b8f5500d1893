"""Bounds on the center of independent values, which hold whenever one stops adding values.

Three tests share the risk, and the bounds are the tightest that any of them gives:

- A t test uses the values' sizes, so that a few which agree are enough.
- The same without the largest and the smallest value, so that one wild value delays little.
- A sign test, which any number of wild values up to half only slows down.

The t tests are exact for normal noise and cautious for heavier tails. Each look at the data spends
its own part of their risk, so the parts add up to no more than the whole.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from .sequential import median_bounds
from .statistics import Interval
from .student import t_quantile

_SHARE_FOR_T, _SHARE_FOR_TRIMMED, _SHARE_FOR_SIGNS = 0.75, 0.2, 0.05
# With fewer, t has too few degrees of freedom to bound anything of use.
FEWEST_VALUES = 4
# With fewer, a value from the second of two layouts would too often be dropped as wild.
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
    """Each end has a chance of at most ``risk`` of ever being wrong. None for too few values.

    One value's variance is known to be at least ``least_variance``, so values that agree by luck
    do not narrow the bounds. ``earlier`` values, whose mean has been looked at already, add only
    their spread. Half of the risk is spent over the first ``patience`` looks.
    """
    values = values[: len(values) // _VALUES_PER_LOOK * _VALUES_PER_LOOK]
    n = len(values)
    if n + len(earlier) < FEWEST_VALUES or not values:
        return None

    def t_bounds(kept: Sequence[float], squares: float, share: float, fewest: int) -> Interval:
        look = (n - fewest) // _VALUES_PER_LOOK
        degrees = len(kept) - 1 + max(len(earlier) - 1, 0)
        variance = max((squares + _squares(earlier)) / degrees, least_variance)
        spent = share * risk * patience / ((look + patience) * (look + patience + 1))
        radius = t_quantile(spent, degrees) * math.sqrt(variance / len(kept))
        return Interval(fmean(kept) - radius, fmean(kept) + radius)

    found = [t_bounds(values, _squares(values), _SHARE_FOR_T, FEWEST_VALUES - len(earlier))]
    if n >= _FEWEST_TO_TRIM:
        # A trimmed mean's error follows from the values with the two ends moved in to the next.
        middle = sorted(values)[1:-1]
        moved_in = _squares([middle[0], *middle, middle[-1]])
        found.append(t_bounds(middle, moved_in, _SHARE_FOR_TRIMMED, _FEWEST_TO_TRIM))
    if signs := median_bounds(values, _SHARE_FOR_SIGNS * risk):
        found.append(signs)
    ends = max(each.low for each in found), min(each.high for each in found)
    return Interval(min(ends), max(ends))


def _squares(values: Sequence[float]) -> float:
    mean = fmean(values) if values else 0.0
    return sum((value - mean) ** 2 for value in values)
