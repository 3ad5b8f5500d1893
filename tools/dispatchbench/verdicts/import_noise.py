"""The noise that all the pairs of one import have in common, and that their spread cannot show."""

import math
from collections import Counter
from collections.abc import Sequence

from ..base.student import t_quantile
from .statistics import Interval

# An import's own bias is taken to follow Student's t, with this scale and these degrees of freedom.
# That is a standard deviation of 0.43%. docs/validation.md compares it with measured imports.
SCALE, DEGREES = 0.0025, 3


def allowance(imports: Sequence[int | None], risk: float) -> float:
    """Return the share of the base's time that the imports' bias exceeds with chance ``risk``.

    ``imports`` has each pair's import, or None for a pair that was imported alone.
    """
    pairs, sizes = len(imports), Counter(filter(lambda number: number is not None, imports))
    if pairs < 2:
        return SCALE * t_quantile(risk, DEGREES) * len(sizes)
    related = sum(size * (size - 1) for size in sizes.values())
    # A mean of several imports is closer to normal, and their spread would show an outlier.
    independent = pairs**2 / (related + pairs)
    share = math.sqrt(related / (pairs * (pairs - 1)))
    return share and SCALE * share * t_quantile(risk, round(DEGREES * independent))


def widened(bounds: Interval, center: float, by: float) -> Interval:
    """The two errors are independent, so their squares add."""
    center = min(max(center, bounds.low), bounds.high)
    below, above = center - bounds.low, bounds.high - center
    return Interval(center - math.hypot(below, by), center + math.hypot(above, by))
