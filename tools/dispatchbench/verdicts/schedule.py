"""The stopping rule: which cases the next pair should time. All threads share one schedule."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..instruments.timing.trials import Trial
from .estimates import Estimate, estimate_of
from .model import Metric, Reason
from .pooled_rule import Pools
from .time_rule import FEWEST_FOR_OTHER_CODE, Rule, totals_high_ns
from .two_builds import is_narrow_enough
from .untimed import failed

# If torch imported once and then fails this many times in a row, memory or the like has run out.
_MOST_FAILED_STARTS = 3
_USUAL_PAIRS = 8
# Timing this many cases takes several times as long as forking their pair.
_SCREENS_IN_A_PAIR = 20


@dataclass(frozen=True)
class Limits:
    deadline: float = math.inf
    """A time on the schedule's clock."""
    least_pairs: int = 1
    """An undecided case gets this many pairs even after the deadline."""
    overtime_s: float = 0.0
    """A likely finding, or an undecided case that runs changed code, gets this much longer."""
    most_pairs: float = math.inf
    stop_early: bool = True
    """If False, a case gets ``most_pairs`` even after it is decided."""
    spare_cases: int = 0
    """This many cases may stay inconclusive, if they are known not to be findings."""
    most_within_margin: float = math.inf
    """The most pairs for a case whose typical call is known to lie within the margin.

    Once another case is slower, it is enough that the estimate does.
    """
    extra_cases: Collection[str] = ()
    """Once another case is slower, these get no more than the usual number of pairs."""
    pairs_before_counting: float = math.inf
    """Instruction counts take over after this many pairs, once they could settle the case."""
    on_cpu: Collection[str] = ()
    """For these cases, the time that pairs spend on the GPU does not count toward the deadline."""


class Schedule:
    def __init__(
        self,
        cases: Sequence[str],
        rule: Rule,
        limits: Limits,
        clock: Callable[[], float] = time.monotonic,
        first: Collection[str] = (),
        pools: Pools | None = None,
    ) -> None:
        """The ``first`` cases get the time before the others."""
        self.cases, self._first, self.pools = cases, first, pools or Pools({})
        self.rule = rule = replace(rule, alpha=rule.alpha - self.pools.alpha)
        self.trials: list[Trial] = []
        self.estimates: dict[str, list[Estimate]] = {case: [] for case in cases}
        self.changes = rule.changes(self.estimates)
        self._totals_highs = dict.fromkeys(cases, math.inf)
        self._failed: set[str] = set()
        self._pairs_started = 0
        self._claims: Counter[Hashable] = Counter()
        self._screens: Counter[str] = Counter()
        self.lost_s = self._gpu_s = 0.0
        self.clock = clock
        self._limits = limits
        self._started = clock()
        self._failed_starts = 0
        self._over = False
        self._lock = threading.RLock()

    def wanted(self) -> list[str]:
        """Return the cases that need another pair. Once the list is empty, it stays empty."""
        with self._lock:
            late_s = self.clock() - self._deadline
            cases = [
                case
                for case in self.changes
                if not (self._over or self._is_done(case))
                and len(self.estimates[case]) < self._most_pairs(case, late_s)
            ]
            others = [case for case in cases if case not in self._first]
            quiet = [c for c in others if self.rule.is_quiet(self.changes[c], self.estimates[c])]
            # The noisiest cases are the ones to skip, because they would take the longest.
            quiet.sort(key=lambda case: -self.changes[case].bound_share)
            cases = [case for case in cases if case not in quiet[: self._limits.spare_cases]]
            self._over = not cases
            return cases

    def claim(
        self, group_of: Callable[[str], Hashable], allowed: Callable[[str], bool] = bool
    ) -> list[str]:
        """Return one pair's cases: the wanted ones from the group that has had the fewest pairs.

        While any of the ``first`` cases needs pairs, only their groups are considered.
        """
        with self._lock:
            wanted = list(filter(allowed, self.wanted()))
            if not wanted:
                return []
            urgent = [case for case in wanted if self._is_urgent(case)]
            group = min(map(group_of, urgent or wanted), key=self._claims.__getitem__)
            self._claims[group] += 1
            # Beside urgent cases, another gets only the pairs that most verdicts take.
            usual = [c for c in wanted if len(self.estimates[c]) < FEWEST_FOR_OTHER_CODE]
            timed = [c for c in wanted if not urgent or c in self._first or c in usual]
            timed = [case for case in timed if group_of(case) == group]
            # One pair is enough for most screens, so the cores share them out.
            screens = sorted(set(timed) & self.screened, key=lambda c: (self._screens[c], c))
            fewest = [c for c in screens if self._screens[c] == self._screens[screens[0]]]
            self._screens.update(taken := fewest[:_SCREENS_IN_A_PAIR])
            return [case for case in timed if case in taken or case not in screens]

    def needs_import(self, latest: int) -> bool:
        with self._lock:
            return any(
                self.rule.needs_import(case, self.changes[case], self.estimates[case], latest)
                for case in self.wanted()
            )

    @property
    def screened(self) -> set[str]:
        untouched = (case for case in self.cases if case in self.rule.untouched)
        return {case for case in untouched if not self.estimates[case]}

    @property
    def _deadline(self) -> float:
        return self._limits.deadline + self.lost_s

    @property
    def urgent(self) -> Collection[str]:
        """Early in a run, favoring these would only cost the other cases more pairs."""
        is_late = self.clock() - self._started > (self._deadline - self._started) / 2
        return self._first if is_late else ()

    @property
    def noisy(self) -> Collection[str]:
        return {case for case, cost in self.changes.items() if cost.reason is Reason.NOISY_TOTALS}

    @property
    def costs(self) -> dict[str, Metric]:
        """Each case's result so far, with its trials."""
        trials: dict[str, list[Trial]] = {case: [] for case in self.cases}
        for trial in self.trials:
            trials[trial.case].append(trial)
        costs = {case: replace(cost, samples=trials[case]) for case, cost in self.changes.items()}
        pooled = (c for c in costs if costs[c].verdict == "inconclusive" and self._is_pooled(c))
        return costs | {case: replace(costs[case], reason=Reason.POOLED) for case in pooled}

    @property
    def pairs_measured(self) -> int:
        with self._lock:
            return len({trial.pair for trial in self.trials})

    @property
    def cases_settled(self) -> int:
        return sum(map(self.rule.settled, self.changes.values()))

    @property
    def share_done(self) -> float:
        """The share of the cases decided or of the time used, whichever is larger."""
        of_cases = self.cases_settled / max(len(self.changes), 1)
        allowed_s = self._deadline - self._started
        of_time = (self.clock() - self._started) / allowed_s if allowed_s > 0 else 1.0
        return min(1.0, max(of_cases, of_time))

    def next_pair(self) -> int:
        with self._lock:
            self._pairs_started += 1
            return self._pairs_started

    def add(self, trials: Sequence[Trial]) -> None:
        """Add the trials of one pair."""
        with self._lock:
            accepted = [trial for trial in trials if self._accepts(trial.case)]
            self.trials += accepted
            self.add_estimates({trial.case: estimate_of(trial) for trial in accepted})

    def add_estimates(self, pair: Mapping[str, Estimate]) -> None:
        with self._lock:
            for case, estimate in pair.items():
                self.estimates[case].append(estimate)
                self._totals_highs[case] = totals_high_ns(self.estimates[case])
                self._failed_starts = 0
            standing = {case: self.changes[case] for case in self.changes if self._is_done(case)}
            self.changes = self.rule.changes(self.estimates, standing)
            self.pools.add(pair, self.changes, self._is_done)

    def fail(self, case: str, errors: Mapping[str, str]) -> None:
        with self._lock:
            if not self._over and case not in self._failed:
                self._failed.add(case)
                self.changes[case] = failed(errors)

    def give_back(self, lost_s: float) -> None:
        """Extend the deadline, so that a crash or hang does not cost other cases their verdicts."""
        with self._lock:
            self.lost_s += lost_s

    def spent_on_gpu(self, seconds: float) -> None:
        with self._lock:
            self._gpu_s += seconds

    def fail_start(self, cause: str) -> None:
        with self._lock:
            self._failed_starts += 1
            if self._failed_starts >= _MOST_FAILED_STARTS:
                for case in self.wanted():
                    why = f"its processes would not start: {cause}"
                    self.fail(case, {"base": why, "head": why})

    def stop(self) -> None:
        """Ignore all later results, so that the pairs that are still running can be killed."""
        with self._lock:
            self._over = True

    def _most_pairs(self, case: str, late_s: float) -> float:
        limits, change = self._limits, self.changes[case]
        late_s -= self._gpu_s * (case in limits.on_cpu)
        # A case that has moved by the margin is soon a finding of its own, which asv's table shows.
        if limits.stop_early and self._is_pooled(case) and self.rule.seems_within_margin(change):
            is_open = self.pools.is_near_floor(case, self.changes)
            if not is_open or late_s >= 0:
                return 0
            return min(limits.most_pairs, limits.most_within_margin)
        # The outcome waits for such a case, unless another has already made it a regression.
        decisive = case in self._first and change.verdict == "inconclusive" and not self._is_slower
        is_too_wide = decisive and not is_narrow_enough(change)
        if len(self.estimates[case]) >= limits.pairs_before_counting and not is_too_wide:
            return 0
        likely = self.rule.is_likely_finding(change, self.estimates[case])
        if late_s >= (limits.overtime_s if likely or decisive else 0):
            return min(limits.most_pairs, limits.least_pairs)
        if case in limits.extra_cases and self._is_slower:
            return min(limits.most_pairs, _USUAL_PAIRS)
        within = self.rule.is_typically_within_margin(change) and not decisive
        within |= self._is_slower and self.rule.seems_within_margin(change)
        return min(limits.most_pairs, limits.most_within_margin if within else math.inf)

    @property
    def _is_slower(self) -> bool:
        return self.pools.is_slower or any(c.verdict == "slower" for c in self.changes.values())

    def _is_pooled(self, case: str) -> bool:
        return self.pools.vouches_for(case, self.changes[case], self._totals_highs[case])

    def _is_urgent(self, case: str) -> bool:
        change, pairs = self.changes[case], self.estimates[case]
        decisive = change.verdict == "inconclusive" and not self._is_slower
        early = len(pairs) < FEWEST_FOR_OTHER_CODE
        return case in self._first and (
            early or decisive or self.rule.is_likely_finding(change, pairs)
        )

    def _is_done(self, case: str) -> bool:
        decided = self._limits.stop_early and self.rule.settled(self.changes[case])
        return decided or case in self._failed

    def _accepts(self, case: str) -> bool:
        """Refuse results for a decided case, which another core may still have been timing."""
        full = len(self.estimates[case]) >= self._limits.most_pairs
        return not (self._over or full or self._is_done(case))
