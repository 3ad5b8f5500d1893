"""Bounds on a median that hold however often one looks at the data.

This is a sign test with a moving boundary. It assumes only that the values are independent, so
wild values, skew and a change of spread along the way cannot make it wrong.
"""

from collections.abc import Sequence
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from .statistics import Interval

# The share of the risk that the first bound may use. Most cases are settled by that one.
_FIRST_SHARE = 0.7


def median_bounds(values: Sequence[float], risk: float) -> Interval | None:
    """Each end has a chance of at most ``risk`` of ever being wrong, as ``values`` grows.

    None while there are too few values.
    """
    rank = _rank(len(values), risk)
    if rank == 0:
        return None
    ordered = sorted(values)
    return Interval(ordered[rank - 1], ordered[-rank])


@cache
def fewest_values(risk: float) -> int:
    return next(n for n in count(1) if _rank(n, risk))


@cache
def _rank(n: int, risk: float) -> int:
    """The lower bound from n values is the one of this rank. 0 if there is none.

    It is wrong when fewer values than its rank lie below the median, and each lies there like a
    fair coin. The rank goes up by one as soon as the chance of ever having been wrong allows it.
    """
    # By how many values lie below the median: the chance of that, and of no wrong bound so far.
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
