"""Estimating what one call of each changed function costs, from many cases at once.

The cases of a pair share its processes and its moment, so they are not independent. Each round of
pairs therefore gives only one estimate, and the error comes from the spread among the rounds.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bounds import center_bounds
from .estimates import Estimate
from .import_noise import allowance, widened
from .statistics import Interval, middle_mean
from .time_rule import LEAST_PAIR_NOISE
from .verdict import DEFAULT_MARGIN

# A case that is further than this many of its usual errors from the fit counts for less.
_USUAL_ERRORS, _REWEIGHTINGS = 2, 6
# Functions can be told apart if that multiplies no estimate's variance by more than this.
_MOST_INFLATION = 25
# A late round has only the noisiest cases, and is left out if it has this many times the variance.
_MOST_THINNING = 3

Pair = Mapping[str, Estimate]
Matrix = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Series:
    """A function's cost in ns per call, as each round has it."""

    values: Sequence[float]
    imports: Sequence[int | None]
    least_variance: float
    ns_per_share: float
    """How far the estimate moves if every case is biased by all of its time, in the worst way."""

    @property
    def center(self) -> float:
        return middle_mean(self.values)

    def bounds(self, risk: float) -> Interval | None:
        bounds = center_bounds(self.values, risk, self.least_variance)
        allowed = self.ns_per_share * allowance(self.imports, risk)
        return bounds and widened(bounds, self.center, allowed)


def rounds_of(pairs: Sequence[Pair], cases: Sequence[str]) -> list[dict[str, Estimate]]:
    """Each pair is wholly in one round, and no round has a case twice."""
    rounds, taken = list[dict[str, Estimate]](), defaultdict[str, int](int)
    for own in filter(None, ({c: pair[c] for c in cases if c in pair} for pair in pairs)):
        number = max(taken[case] for case in own)
        if number == len(rounds):
            rounds.append({})
        rounds[number].update(own)
        taken.update(dict.fromkeys(own, number + 1))
    return rounds


def fit(rounds: Sequence[Pair], calls: Sequence[Mapping[str, float]]) -> list[Series] | None:
    """``calls`` has each function's calls by case. Return None if no round can tell them apart."""
    every = dict.fromkeys(case for each in rounds for case in each)
    base_ns = {c: median(each[c].base_ns for each in rounds if c in each) for c in every}
    values, imports, variances, biases = [], [], list[Matrix](), []
    for each in rounds:
        times = np.array([base_ns[case] for case in each])
        # A pair's value is good to about half the margin, which is wider for a long call.
        errors = times * [DEFAULT_MARGIN.share_at(ns) / 2 for ns in times]
        design = (
            np.array([[own.get(case, 0.0) for own in calls] for case in each]) / errors[:, None]
        )
        if not _is_separable(design):
            continue
        influence = np.linalg.pinv(design) * times / errors
        variance = ((LEAST_PAIR_NOISE * influence) ** 2).sum(axis=1)
        if variances and (variance > _MOST_THINNING * variances[0]).any():
            continue
        changes = times * [pair.typical for pair in each.values()]
        values.append(_robust_solution(design, changes / errors))
        imports.append(next(iter(each.values())).imported)
        variances.append(variance)
        biases.append(np.abs(influence).sum(axis=1))
    if not values:
        return None
    columns = zip(np.transpose(values), np.median(variances, 0), np.median(biases, 0), strict=True)
    return [
        Series(own.tolist(), imports, float(least), float(bias)) for own, least, bias in columns
    ]


def _is_separable(design: Matrix) -> bool:
    lengths = np.linalg.norm(design, axis=0)
    if len(design) < len(lengths) or not lengths.all():
        return False
    return bool(_MOST_INFLATION * np.linalg.svd(design / lengths, compute_uv=False)[-1] ** 2 >= 1)


def _robust_solution(design: Matrix, changes: Matrix) -> Matrix:
    """Least squares with Huber's weights, so that one disturbed case does not spoil its round."""
    weights = np.ones(len(changes))
    for _ in range(_REWEIGHTINGS):
        solution: Matrix = np.linalg.lstsq(design * weights[:, None], changes * weights, None)[0]
        misses = np.abs(changes - design @ solution)
        weights = np.sqrt(_USUAL_ERRORS / np.maximum(misses, _USUAL_ERRORS))
    return solution
