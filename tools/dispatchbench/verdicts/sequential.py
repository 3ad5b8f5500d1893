"""Confidence bounds on a median, valid however often they are evaluated.

This is a sign test with a moving boundary. It assumes only that the values are independent, so
outliers, skew and a changing spread cannot invalidate it.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .statistics import Interval

# The first bound may use this share of the risk, because that bound decides most cases.
_FIRST_SHARE = 0.7


def median_bounds(values: Sequence[float], risk: float) -> Interval | None:
    """Return bounds that each err with chance at most ``risk``, or None for too few values."""
    rank = _rank(len(values), risk)
    if rank == 0:
        return None
    ordered = sorted(values)
    return Interval(ordered[rank - 1], ordered[-rank])


@cache
def _rank(n: int, risk: float) -> int:
    """Return the rank of the value that is the lower bound among n values, or 0 if there is none.

    The bound is wrong if fewer values than its rank are below the median, where each value falls
    with chance 1/2. The rank rises by one as soon as the total chance of an error allows it.
    """
    # chances[k] is the chance that k values are below the median and no bound has been wrong yet.
    chances: NDArray[np.floating] = np.ones(1)
    rank, spent = 0, 0.0
    for _ in range(n):
        chances = np.convolve(chances, [0.5, 0.5])
        allowed = risk * (1 - (1 - _FIRST_SHARE) / (1 + rank / 2))
        if spent + chances[rank] <= allowed:
            spent += chances[rank]
            chances[rank] = 0.0
            rank += 1
    return rank
