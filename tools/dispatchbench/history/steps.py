"""Lasting steps in one case's times."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from asv.step_detect import solve_potts_approx

from ..stats.verdict import Margin
from .timeline import Values

# In ns. Commits that did not take turns keep several percent of the machine's drift.
LEAST_STEP = Margin(10.0, 0.05)
LEAST_COMMITS = 2
# How many standard errors apart the two levels must be. A history tries thousands of places.
_ERRORS = 4
# Sound results differ by about this much, which a handful of commits can fail to show.
_LEAST_NOISE = 0.02
# For normal noise: the deviation over the median difference of neighbours. And the deviation over
# the mean absolute one, which is also a median's error over a mean's.
_BY_NEIGHBOURS, _BY_MEDIANS = 1.05, 1.25


@dataclass(frozen=True)
class Step:
    case: str
    place: int
    """Of the first commit at the new level."""
    previous: int
    """Of the last one at the old level."""
    before_ns: float
    after_ns: float

    @property
    def share(self) -> float:
        return self.after_ns / self.before_ns - 1


def find_steps(case: str, ns: Values) -> list[Step]:
    places = np.flatnonzero(~np.isnan(ns))
    if len(places) < 2 * LEAST_COMMITS:
        return []
    logs = np.log(ns[places])
    noise = max(_BY_NEIGHBOURS * float(np.median(np.abs(np.diff(logs)))), _LEAST_NOISE)
    # asv's price for a step, but from the noise. Its own search takes six times longer.
    price = 3 * noise / _BY_MEDIANS * math.log(len(logs))
    ends, _, distances = solve_potts_approx(logs.tolist(), [1.0] * len(logs), gamma=price)
    levels = [run for run in np.split(places, ends[:-1]) if len(run) >= LEAST_COMMITS]
    noise = max(_BY_MEDIANS * sum(distances) / max(len(logs) - len(ends), 1), _LEAST_NOISE)

    steps = []
    for before, after in pairwise(levels):
        old, new = float(np.median(ns[before])), float(np.median(ns[after]))
        error = _BY_MEDIANS * noise * math.sqrt(1 / len(before) + 1 / len(after))
        if abs(new - old) < LEAST_STEP.at(old) or abs(math.log(new / old)) <= _ERRORS * error:
            continue
        # A slope is cut into levels too, but has no jump where they meet.
        near = max(min(len(before), len(after)) // 4, LEAST_COMMITS)
        if (np.median(ns[after[:near]]) - np.median(ns[before[-near:]])) / (new - old) < 0.5:
            continue
        # Lone commits between the two levels may have made the step already.
        first = int(np.searchsorted(places, after[0]))
        while places[first - 1] > before[-1] and (ns[places[first - 1]] - old) / (new - old) > 0.5:
            first -= 1
        steps.append(Step(case, int(places[first]), int(places[first - 1]), old, new))
    return steps
