"""Narrowing a range of commits, given a way to measure one. Commits are known by position."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

# A range that has less than this share of the whole change may have lost its cause.
_MOST_OF_THE_CHANGE = 0.75


@dataclass(frozen=True)
class Level:
    """A commit's change from the first commit, as a share of that one's cost, and its interval."""

    share: float
    low: float
    high: float

    def is_clear_of(self, threshold: float) -> bool:
        return not self.low <= threshold <= self.high


Measure = Callable[[int, float], Level | None]
"""Takes a position, and the level to tell it apart from. Returns None for a commit to skip."""


class Search:
    """The change lies after ``before``, and no later than ``after``."""

    def __init__(self, last: int, level: float, first: int = 0, first_level: float = 0) -> None:
        self.before, self.after = self.surely = self._ends = first, last
        # ``surely`` is the narrowest range that had most of the change, by steps beyond doubt.
        self._levels, self._total = {first: first_level, last: level}, level - first_level
        self._skipped: set[int] = set()

    def run(self, measure: Measure) -> None:
        while (position := self._next()) is not None:
            threshold = (self._levels[self.before] + self._levels[self.after]) / 2
            if (level := measure(position, threshold)) is None:
                self._skipped.add(position)
                continue
            was_sure = self.surely == (self.before, self.after)
            self._levels[position] = level.share
            has_moved = (level.share - threshold) * self._total > 0
            self.before, self.after = (
                (self.before, position) if has_moved else (position, self.after)
            )
            held = (self._levels[self.after] - self._levels[self.before]) / self._total
            if was_sure and level.is_clear_of(threshold) and held >= _MOST_OF_THE_CHANGE:
                self.surely = self.before, self.after

    def rest(self, least_factor: float) -> list["Search"]:
        """Return searches of the ranges before and after the answer that changed by this factor."""
        levels, ranges = self._levels, ((self._ends[0], self.before), (self.after, self._ends[1]))
        return [
            Search(last, levels[last], first, levels[first])
            for first, last in ranges
            if abs(math.log1p(levels[last]) - math.log1p(levels[first])) >= math.log(least_factor)
        ]

    def _next(self) -> int | None:
        """Halve the longest untried stretch, because broken commits tend to be neighbors."""
        inside = sorted(each for each in self._skipped if self.before < each < self.after)
        start, end = max(pairwise([self.before, *inside, self.after]), key=lambda p: p[1] - p[0])
        return (start + end) // 2 if end - start > 1 else None
