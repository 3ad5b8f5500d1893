"""Finding lasting steps in one case's times."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from asv.step_detect import solve_potts_approx

from ..verdicts.verdict import Margin
from .timeline import Values

# In ns. Commits that were not interleaved still differ by several percent of machine drift.
LEAST_STEP = Margin(10.0, 0.05)
LEAST_COMMITS = 2
# Levels must be this many standard errors apart, because a history tests thousands of positions.
_ERRORS = 4
# Valid results differ by about this much, although a handful of commits may not show it.
_LEAST_NOISE = 0.02
# For normal noise, the standard deviation is 1.05 times the median difference between neighbors.
# It is 1.25 times the mean absolute deviation, and a median's error is 1.25 times a mean's.
_BY_NEIGHBORS, _BY_MEDIANS = 1.05, 1.25


@dataclass(frozen=True)
class Step:
    case: str
    place: int
    """The index of the first commit at the new level."""
    previous: int
    """The index of the last commit at the old level."""
    before_ns: float
    after_ns: float

    @property
    def share(self) -> float:
        return self.after_ns / self.before_ns - 1


def find_steps(case: str, ns: Values) -> list[Step]:
    indexes = np.flatnonzero(~np.isnan(ns))
    if len(indexes) < 2 * LEAST_COMMITS:
        return []
    logs = np.log(ns[indexes])
    noise = max(_BY_NEIGHBORS * float(np.median(np.abs(np.diff(logs)))), _LEAST_NOISE)
    # This is asv's penalty for a step, computed from the noise. asv's own search is 6 times slower.
    penalty = 3 * noise / _BY_MEDIANS * math.log(len(logs))
    ends, _, distances = solve_potts_approx(logs.tolist(), [1.0] * len(logs), gamma=penalty)
    levels = [run for run in np.split(indexes, ends[:-1]) if len(run) >= LEAST_COMMITS]
    noise = max(_BY_MEDIANS * sum(distances) / max(len(logs) - len(ends), 1), _LEAST_NOISE)

    steps = []
    for before, after in pairwise(levels):
        old, new = float(np.median(ns[before])), float(np.median(ns[after]))
        error = _BY_MEDIANS * noise * math.sqrt(1 / len(before) + 1 / len(after))
        if abs(new - old) < LEAST_STEP.at(old) or abs(math.log(new / old)) <= _ERRORS * error:
            continue
        # The detector also splits a gradual slope into levels, but those have no jump between them.
        near = max(min(len(before), len(after)) // 4, LEAST_COMMITS)
        if (np.median(ns[after[:near]]) - np.median(ns[before[-near:]])) / (new - old) < 0.5:
            continue
        # The step may have happened at an isolated commit between the two levels.
        first = int(np.searchsorted(indexes, after[0]))
        while (last := indexes[first - 1]) > before[-1] and (ns[last] - old) / (new - old) > 0.5:
            first -= 1
        steps.append(Step(case, int(indexes[first]), int(last), old, new))
    return steps
