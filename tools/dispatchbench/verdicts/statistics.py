"""Robust estimates and confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

# This is the ratio of the standard deviation to the median absolute deviation, for normal noise.
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def shift_interval(base: Sequence[float], head: Sequence[float], alpha: float) -> Interval | None:
    """Return the shifts from base to head that a Mann-Whitney test at ``alpha`` does not reject.

    The test assumes no distribution, and tolerates a few outliers. Return None if there are too few
    samples to reject any shift.
    """
    rejected = _rejected_ranks(len(base), len(head), alpha)
    if rejected == 0:
        return None
    differences = np.sort(np.subtract.outer(head, base), axis=None)
    return Interval(float(differences[rejected - 1]), float(differences[-rejected]))


@cache
def _rejected_ranks(n: int, m: int, alpha: float) -> int:
    """Count the lowest values of U whose chances add up to at most ``alpha / 2``."""
    # U's generating function is the product over i of (1 - q^(m+i)) / (1 - q^i). Python's integers
    # keep it exact, whereas floating point would lose all precision in the subtractions.
    ways = np.zeros(n * m + 1, dtype=object)
    ways[0] = 1
    for i in range(1, n + 1):
        ways[m + i :] = ways[m + i :] - ways[: max(len(ways) - m - i, 0)]
        for start in range(i):
            ways[start::i] = np.cumsum(ways[start::i])
    return int(np.count_nonzero(np.cumsum(ways) / ways.sum() <= alpha / 2))


def middle_mean(values: Sequence[float]) -> float:
    """Return the interquartile mean.

    It ignores outliers as a median does, but does not jump when a machine has two speeds and
    spends half the time at each.
    """
    ordered = np.sort(values)
    trimmed = (len(ordered) + 1) // 4
    return float(ordered[trimmed : len(ordered) - trimmed].mean())


def variance_of_middle_mean(values: Sequence[float]) -> float:
    """Estimate the variance from the values' spread, ignoring outliers. One value gives 0."""
    if len(values) < 2:
        return 0.0
    deviations = np.abs(np.subtract(values, np.median(values)))
    # For few values the median deviation is too small, by about this factor.
    spread = _MAD_TO_SIGMA * np.median(deviations) * len(values) / (len(values) - 0.8)
    return float(spread**2 / len(values))
