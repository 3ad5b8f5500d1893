"""Finding lasting steps in one case's times.

A few commits cannot reveal drift that their rounds do not show. In simulations with 6% of such
noise, 8% of the histories of three commits had a false step, and 5% of those of eight.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

import numpy as np
from asv.step_detect import solve_potts_approx

from ..verdicts.verdict import Margin
from .timeline import Values

# In ns. Commits that were not interleaved still differ by several percent of machine drift.
LEAST_STEP = Margin(10.0, 0.05)
# Two commits show nothing of the noise between commits.
LEAST_COMMITS = 3
# A whole rise or fall needs at least this many standard errors, because a history has many cases.
_ERRORS = 4
# Valid results differ by about this much, although a handful of commits may not show it.
_LEAST_NOISE = 0.02
# For normal noise, the standard deviation is 1.4 times the median of the turns that `_noise` finds.
# It is 1.25 times the mean absolute deviation, and a median's error is 1.25 times a mean's.
_BY_TURNS, _BY_MEDIANS = 1.4, 1.25


@dataclass(frozen=True)
class Step:
    case: str
    place: int
    """The index of the first commit at the new level."""
    previous: int
    """The index of the last commit at the old level."""
    before_ns: float
    after_ns: float
    provisional: bool
    """Whether only the case's newest commit is at the new level, which may then not last."""

    @property
    def share(self) -> float:
        return self.after_ns / self.before_ns - 1


class _Level:
    """Successive commits that take the same time, by their positions in ``logs``."""

    def __init__(self, logs: Values, places: list[int]) -> None:
        self.places, self.logs = places, logs[places]
        self.log: float = median(self.logs.tolist())
        self.deviation = float(np.abs(self.logs - self.log).sum())
        self._error = _BY_MEDIANS / math.sqrt(len(places)) if len(places) > 1 else 1

    def errors_to(self, other: "_Level", noise: float) -> float:
        return abs(other.log - self.log) / (noise * math.hypot(self._error, other._error))


def find_steps(case: str, ns: Values, own_noise: float = 0) -> list[Step]:
    """``own_noise`` is the relative error that a commit's rounds show. A short history needs it."""
    indexes = np.flatnonzero(~np.isnan(ns))
    if len(indexes) < LEAST_COMMITS:
        return []
    logs = np.log(ns[indexes])
    noise = max(_noise(logs), own_noise, _LEAST_NOISE)
    candidates = [_Level(logs, list(run)) for run in _candidates(logs, noise)]
    noise = max(noise, _spread(candidates))
    # The largest of n normal errors is near sqrt(2 ln n). This gives 2.7 for 5, and 4.2 for 1,000.
    least_errors = math.sqrt(2 * math.log(len(logs)) + 4)
    levels, steps = _distinct(candidates, logs, noise, least_errors), []
    for before, after in _clear_changes(levels, noise, max(_ERRORS, least_errors + 1)):
        old, new = (float(np.median(ns[indexes[level.places]])) for level in (before, after))
        if abs(new - old) < LEAST_STEP.at(old) or _is_slope(before, after):
            continue
        # The step may have happened at a spike between the two levels.
        first, rise = after.places[0], after.log - before.log
        while first - 1 > before.places[-1] and (logs[first - 1] - before.log) / rise > 0.5:
            first -= 1
        place, previous = int(indexes[first]), int(indexes[first - 1])
        steps.append(Step(case, place, previous, old, new, first == len(logs) - 1))
    return steps


def _noise(logs: Values) -> float:
    """Estimate the noise from how far the times turn back, which no staircase makes them do."""
    left, middle, right = logs[:-2], logs[1:-1], logs[2:]
    turns = np.abs(middle - np.clip(middle, np.minimum(left, right), np.maximum(left, right)))
    # Two in three commits are a turn if there is only noise, so this is the turns' median.
    return _BY_TURNS * float(np.quantile(turns, 2 / 3, method="lower"))


def _spread(levels: list[_Level]) -> float:
    spare = sum(len(level.places) - 1 for level in levels)
    return _BY_MEDIANS * sum(level.deviation for level in levels) / max(spare, 1)


def _distinct(
    candidates: list[_Level], logs: Values, least_noise: float, least_errors: float
) -> list[_Level]:
    """Join the levels that do not differ from a neighbor, and drop the spikes."""
    levels = list(candidates)
    while True:
        # Joining the pieces of a slope widens the spread, until the whole slope is one level.
        noise = max(_spread(levels), least_noise)
        errors = [before.errors_to(after, noise) for before, after in pairwise(levels)]
        if errors and min(errors) < least_errors:
            at = errors.index(min(errors))
            levels[at : at + 2] = [_Level(logs, levels[at].places + levels[at + 1].places)]
        elif spikes := list(_spikes(levels)):
            levels.remove(max(spikes, key=lambda spike: spike[0])[1])
        else:
            return levels


def _candidates(logs: Values, noise: float) -> Iterator[range]:
    # This is asv's penalty for a step, computed from the noise. asv's own search is 6 times slower.
    penalty = 3 * noise / _BY_MEDIANS * math.log(len(logs))
    ends, middles, _ = solve_potts_approx(logs.tolist(), [1.0] * len(logs), gamma=penalty)
    for (start, end), middle in zip(pairwise([0, *ends]), middles, strict=True):
        # One commit seldom outweighs that penalty, so any that stand out at an edge are cut off.
        near = start + np.flatnonzero(np.abs(logs[start:end] - middle) < 2 * noise)
        first, last = (near[0], near[-1]) if len(near) else (start, start)
        cuts = [*range(start, first + 1), *range(last + 1, end + 1)]
        yield from (range(*each) for each in pairwise(cuts))


def _spikes(levels: list[_Level]) -> Iterator[tuple[float, _Level]]:
    """Yield each level of one commit that lies above or below both neighbors, with its height."""
    for before, level, after in zip(levels, levels[1:], levels[2:], strict=False):
        rise, fall = level.log - before.log, level.log - after.log
        if len(level.places) == 1 and rise * fall > 0:
            yield min(abs(rise), abs(fall)), level


def _clear_changes(
    levels: list[_Level], noise: float, least_errors: float
) -> Iterator[tuple[_Level, _Level]]:
    """Yield the neighbors in each staircase whose whole rise or fall stands out from the noise."""
    for _, group in groupby(pairwise(levels), key=lambda pair: pair[1].log > pair[0].log):
        stairs = list(group)
        if stairs[0][0].errors_to(stairs[-1][1], noise) > least_errors:
            yield from stairs


def _is_slope(before: _Level, after: _Level) -> bool:
    """The detector also splits a gradual slope into levels, but those have no jump between them."""
    near = max(min(len(before.places), len(after.places)) // 4, 2)
    jump = float(np.median(after.logs[:near]) - np.median(before.logs[-near:]))
    return jump / (after.log - before.log) < 0.5
