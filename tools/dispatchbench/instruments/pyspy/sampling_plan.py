"""Sharing a profiling budget among cases.

py-spy takes as many samples as it is asked for, however far it falls behind. One machine managed
from 1,000 to 4,000 a second, so the cost of a sample is measured while recording.
"""

import math
import time
from collections.abc import Callable, Mapping

from .recorder import RATE_HZ

# Each process has its own bias, so estimating a profile's error takes several.
PROCESSES = 4
# A change of this many standard errors of a frame's share is a finding 19 times in 20.
_ERRORS = 6
_FEWEST_SAMPLES = 1000
# py-spy saves nothing if it is interrupted while it attaches.
_LEAST_S = 2.0


def samples_for(change_share: float) -> int:
    """Return the samples per process that can locate a change of this share of a call's time."""
    # A share's variance is at most 1/4 per sample, and there are two sides.
    needed = (_ERRORS / change_share) ** 2 / 2 / PROCESSES
    return min(max(math.ceil(needed), _FEWEST_SAMPLES), RATE_HZ)


class SamplingPlan:
    def __init__(
        self,
        samples: Mapping[str, int],
        budget_s: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """``samples`` maps each case to its samples per recording, most important case first."""
        self.samples = dict(samples)
        self._recordings_left: dict[str, int] = {}
        self._clock, self._deadline = clock, clock() + budget_s
        self._taken, self._spent_s = 0.0, 0.0

    def admits(self, case: str) -> bool:
        """Admit a case if all of its recordings fit the budget, or if no other is admitted."""
        if case in self.samples and case not in self._recordings_left:
            samples = self._samples_left() + 2 * PROCESSES * self.samples[case]
            needed_s = samples * self._spent_s / max(self._taken, 1)
            if self._recordings_left and self._clock() + needed_s > self._deadline:
                self.drop(case)
            else:
                self._recordings_left[case] = 2 * PROCESSES
        return case in self.samples

    def most_s(self, case: str) -> float:
        """Return the next recording's share of the remaining time."""
        share = self.samples[case] / max(self._samples_left(), self.samples[case])
        return max(_LEAST_S, share * (self._deadline - self._clock()))

    def recorded(self, case: str, samples: float, seconds: float) -> None:
        self._recordings_left[case] -= 1
        self._taken += samples
        self._spent_s += seconds

    def drop(self, case: str) -> None:
        del self.samples[case]
        self._recordings_left.pop(case, None)

    def _samples_left(self) -> int:
        return sum(self.samples[case] * left for case, left in self._recordings_left.items())
