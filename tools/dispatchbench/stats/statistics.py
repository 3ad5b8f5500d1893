"""Estimates and intervals, as pure functions of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

# For normal noise: its standard deviation over its median absolute deviation.
_DEVIATIONS_PER_SIGMA = 1.4826


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def shift_interval(base: Sequence[float], head: Sequence[float], alpha: float) -> Interval | None:
    """The shifts from base to head that a Mann-Whitney test at level ``alpha`` does not reject.

    It assumes no distribution, and a few wild values cannot move it. None if the samples are too
    few to reject anything at that level.
    """
    cut = _rejected_ranks(len(base), len(head), alpha)
    if cut == 0:
        return None
    differences = np.sort(np.subtract.outer(head, base), axis=None)
    return Interval(float(differences[cut - 1]), float(differences[-cut]))


@cache
def _rejected_ranks(n: int, m: int, alpha: float) -> int:
    """How many of the lowest values of U have a chance of at most ``alpha / 2`` together."""
    # U's generating function is the product over i of (1 - q^(m+i)) / (1 - q^i). Python's integers
    # keep it exact; in floating point the subtractions lose everything.
    ways = np.zeros(n * m + 1, dtype=object)
    ways[0] = 1
    for i in range(1, n + 1):
        ways[m + i :] = ways[m + i :] - ways[: max(len(ways) - m - i, 0)]
        for start in range(i):
            ways[start::i] = np.cumsum(ways[start::i])
    return int(np.count_nonzero(np.cumsum(ways) / ways.sum() <= alpha / 2))


def middle_mean(values: Sequence[float]) -> float:
    """The mean of the middle half.

    It ignores outliers as a median does, but does not jump when a machine has two speeds and
    spends half the time at each.
    """
    ordered = np.sort(values)
    trimmed = (len(ordered) + 1) // 4
    return float(ordered[trimmed : len(ordered) - trimmed].mean())


def variance_of_middle_mean(values: Sequence[float]) -> float:
    """Estimated from the values' own spread, in a way that a wild one does not move. 0 for one."""
    if len(values) < 2:
        return 0.0
    deviations = np.abs(np.subtract(values, np.median(values)))
    # For few values the median deviation is too small, by about this factor.
    spread = _DEVIATIONS_PER_SIGMA * np.median(deviations) * len(values) / (len(values) - 0.8)
    return float(spread**2 / len(values))
