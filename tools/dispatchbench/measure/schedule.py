"""Which cases the next pair should time, and when to stop. All the lanes share one schedule."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ..comparison.model import CaseChange
from ..comparison.pairs import UNEVEN, Rule, settled
from ..results.trials import Estimate, Trial

# A process that has imported torch once and now cannot is short of something, such as memory.
_MOST_FAILED_STARTS = 3


@dataclass(frozen=True)
class Limits:
    deadline: float = math.inf
    """On the schedule's clock."""
    least_pairs: int = 1
    """An open case gets these even after the deadline."""
    most_pairs: float = math.inf
    more_by_totals: int = 0
    """Added to both, for a case that is judged by its totals."""


class Schedule:
    def __init__(
        self,
        cases: list[str],
        rule: Rule,
        limits: Limits,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.rule = rule
        self.trials: list[Trial] = []
        self.estimates: dict[str, list[Estimate]] = {case: [] for case in cases}
        self.changes = {case: rule.change(case, []) for case in cases}
        self._pairs_started = 0
        self._claims: Counter[str] = Counter()
        self.lost_s = 0.0
        self.clock = clock
        self._limits = limits
        self._started = clock()
        self._failed_starts = 0
        self._over = False
        self._lock = threading.RLock()

    def wanted(self) -> list[str]:
        """The cases that need another pair. Once there are none, there never are again."""
        with self._lock:
            most = self._limits.most_pairs
            if self.clock() >= self._deadline:
                most = min(most, self._limits.least_pairs)
            cases = [
                case
                for case, change in self.changes.items()
                if not (self._over or settled(change))
                and len(self.estimates[case])
                < most + self._limits.more_by_totals * (change.reason == UNEVEN)
            ]
            self._over = not cases
            return cases

    def claim(self, process_of: Callable[[str], str]) -> list[str]:
        """The wanted cases for one pair: those of the kind of process that has had fewest."""
        with self._lock:
            wanted = self.wanted()
            if not wanted:
                return []
            process = min(map(process_of, wanted), key=self._claims.__getitem__)
            self._claims[process] += 1
            return [case for case in wanted if process_of(case) == process]

    @property
    def _deadline(self) -> float:
        return self._limits.deadline + self.lost_s

    @property
    def pairs_measured(self) -> int:
        with self._lock:
            return len({trial.pair for trial in self.trials})

    @property
    def cases_settled(self) -> int:
        return sum(map(settled, self.changes.values()))

    @property
    def share_done(self) -> float:
        """Of the cases or of the time, whichever is nearer its end."""
        of_cases = self.cases_settled / max(len(self.changes), 1)
        allowed_s = self._deadline - self._started
        of_time = (self.clock() - self._started) / allowed_s if allowed_s > 0 else 1.0
        return min(1.0, max(of_cases, of_time))

    def next_pair(self) -> int:
        with self._lock:
            self._pairs_started += 1
            return self._pairs_started

    def add(self, trial: Trial) -> None:
        estimate = trial.estimate
        with self._lock:
            if self._accepts(trial.case):
                self.trials.append(trial)
                self.estimates[trial.case].append(estimate)
                self.changes[trial.case] = self.rule.change(trial.case, self.estimates[trial.case])
                self._failed_starts = 0

    def fail(self, case: str, cause: str, lost_s: float = 0.0) -> None:
        """``lost_s`` is given back, so that a fault does not cost other cases their verdicts."""
        with self._lock:
            self.lost_s += lost_s
            if self._accepts(case):
                self.changes[case] = CaseChange(case, "failed", reason=cause)

    def fail_start(self, cause: str) -> None:
        with self._lock:
            self._failed_starts += 1
            if self._failed_starts >= _MOST_FAILED_STARTS:
                for case in self.wanted():
                    self.fail(case, f"its processes would not start: {cause}")

    def stop(self) -> None:
        """Nothing counts after this, so the pairs that are still running may be killed."""
        with self._lock:
            self._over = True

    def _accepts(self, case: str) -> bool:
        return not self._over and self.changes[case].verdict != "failed"
