"""Deciding each case's verdict from its pairs so far, and whether it needs more pairs.

A case's first pairs only screen it, and make it a suspect if it seems to have changed. The change
is then tested on the later pairs alone. The suspects share most of the report's error rate (its
"risk"), so the pairs that a finding needs depend on the number of suspects, not of cases.
"""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median, variance

from ..base.student import t_quantile
from .bounds import FEWEST_VALUES, center_bounds
from .estimates import Estimate
from .import_noise import allowance, widened
from .model import Metric, Reason
from .screen_rule import screened
from .statistics import Interval, middle_mean, variance_of_middle_mean
from .verdict import (
    DEFAULT_MARGIN,
    PAIRED_ALPHA,
    PROMISED_SHARE_OF_FLOOR,
    TIMING_FLOOR,
    Margin,
    Verdict,
    judge,
    large_enough,
)

SCREENING_PAIRS = 2
# This bounds the chance that a case is ever `unchanged` although it changed by the margin or more.
EQUIVALENCE_RISK = 0.05
# Total times are several times as noisy as the typical call. If both sides run the same code, only
# different data could add occasional work, so `unchanged` allows the totals this many margins.
TOTALS_MARGINS = 5
# Memory layout alone has changed the time of identical code by up to 2%, in `shape` on MONAI's
# `MetaTensor`. This leaves room for a case that is more sensitive.
LAYOUT_SHARE = 0.05

# Most cases have a standard deviation of 0.4 to 0.6% between pairs. Closer agreement is luck.
LEAST_PAIR_NOISE = 0.004
# Unless both sides run the same code, `unchanged` needs this many pairs. If a case had two layouts
# with different speeds, four pairs would too often all draw the same one.
FEWEST_FOR_OTHER_CODE = 6
_SHARE_FOR_SUSPECTS = 0.85
# A finding takes a few more pairs than the fewest, so the first looks get less of its risk.
_PATIENCE = 3
# A finding's confidence interval is two-sided, at 95%.
INTERVAL_RISK = 0.025
_MOST_GROWTH = 20
# More pairs of one import add little. Nor can they confirm a change of under this many times the
# allowance for its bias.
_MOST_PER_IMPORT, _ALLOWANCES = 8, 1.5
# This factor allows for the screening pairs, and for the risk being split among three tests.
_PAIRS_FACTOR = 2


@dataclass(frozen=True)
class _Series:
    """A case's values of log(head time / base time), one for each pair."""

    base_ns: float
    logs: Sequence[float]
    least_variance: float
    """A minimum for one value's variance. Noise between pairs adds to the noise within a pair."""
    imports: Sequence[int | None]

    @classmethod
    def of(cls, pairs: Sequence[Estimate], by_totals: bool) -> _Series:
        within = median(p.mean_variance if by_totals else p.typical_variance for p in pairs)
        return cls(
            median(pair.base_ns for pair in pairs),
            [math.log1p(pair.mean if by_totals else pair.typical) for pair in pairs],
            max(within, LEAST_PAIR_NOISE**2),
            [pair.imported for pair in pairs],
        )

    def in_ns(self, log: float) -> float:
        # With few pairs, outliers can give a bound that would overflow a float.
        return self.base_ns * math.expm1(min(log, 50.0))

    @property
    def delta_ns(self) -> float:
        return self.in_ns(middle_mean(self.logs))

    def interval(self, risk: float, *also: float) -> Interval | None:
        """Return all pairs' interval in ns, extended to include the estimate and ``also``."""
        bounds = center_bounds(self.logs, risk, self.least_variance)
        if bounds is None:
            return None
        bounds = widened(bounds, middle_mean(self.logs), allowance(self.imports, risk))
        ends = (self.in_ns(bounds.low), self.in_ns(bounds.high), self.delta_ns, *also)
        return Interval(min(ends), max(ends))

    def confirms(self, verdict: Verdict, risk: float, import_risk: float) -> bool:
        """Check whether the pairs after the screening show a change in the verdict's direction."""
        screening, fresh = self.logs[:SCREENING_PAIRS], self.logs[SCREENING_PAIRS:]
        bounds = center_bounds(fresh, risk, self.least_variance, screening, _PATIENCE)
        if bounds is None:
            return False
        allowed = allowance(self.imports[SCREENING_PAIRS:], import_risk)
        bounds = widened(bounds, middle_mean(fresh), allowed)
        return bounds.low > 0 if verdict == "slower" else bounds.high < 0


@dataclass(frozen=True)
class Rule:
    cases: int
    """The number of cases that share the report's chance of a false finding."""
    margin: Margin = DEFAULT_MARGIN
    factor: float | None = None
    """A ratio of the two times that is smaller than this is never a finding."""
    untouched: Container[str] = ()
    """The cases that run none of the change, for which a screen is enough."""
    alpha: float = PAIRED_ALPHA
    """The cases' part of the report's chance of a false finding."""

    fewest_pairs = FEWEST_VALUES

    def changes(
        self, pairs: Mapping[str, Sequence[Estimate]], standing: Mapping[str, Metric] = {}
    ) -> dict[str, Metric]:
        """Judge every case, except that the ``standing`` verdicts are kept.

        A confirmed suspect passes its share of the risk to the others, as in Holm's procedure.
        """
        looks = {c: screened(pairs[c]) for c in pairs if c in self.untouched and c not in standing}
        standing = {**standing, **{case: look for case, look in looks.items() if look}}
        passed = {case for case, change in standing.items() if change.reason is Reason.UNTOUCHED}
        suspicions = {c: self._suspicion(own) for c, own in pairs.items() if c not in passed}
        # A case that has not been screened yet may become a suspect, so its share is reserved.
        waiting = {c for c in suspicions if suspicions[c] or len(pairs[c]) < SCREENING_PAIRS}
        changes = dict(standing)
        to_judge = set(pairs)
        while to_judge:
            for case in to_judge - standing.keys():
                change = changes[case] = self.change(pairs[case], len(waiting))
                if change.is_finding and self._rests_on_one_import(case, change, pairs[case]):
                    low, high = min(change.low or 0.0, 0.0), max(change.high or 0.0, 0.0)
                    changes[case] = replace(change, verdict="inconclusive", low=low, high=high)
            confirmed = {
                case
                for case in waiting
                if changes[case].verdict == suspicions[case]
                and changes[case].reason is not Reason.UNEVEN
            }
            waiting -= confirmed
            to_judge = set(waiting) if confirmed else set()
        return {case: changes[case] for case in pairs}

    def change(self, pairs: Sequence[Estimate], suspects: int | None = None) -> Metric:
        """Judge by the typical call. Totals can override any verdict except a `slower`."""
        if not pairs:
            return Metric("inconclusive", reason=Reason.NOT_MEASURED)
        # The risk that the suspects do not get is split among cases, directions and both measures.
        risk = (1 - _SHARE_FOR_SUSPECTS) * self.alpha / (4 * self.cases)
        risks: dict[Verdict, float] = {"slower": risk, "faster": risk}
        by_totals = _Series.of(pairs, by_totals=True)
        totals = replace(self._judge_series(by_totals, risks), reason=Reason.UNEVEN)
        if suspicion := self._suspicion(pairs):
            risks[suspicion] += _SHARE_FOR_SUSPECTS * self.alpha / (suspects or self.cases)
        typical = self._judge_series(_Series.of(pairs, by_totals=False), risks)

        bounds = by_totals.interval(EQUIVALENCE_RISK)
        if bounds is None:
            return typical
        change = typical
        if self._totals_decide(typical, totals, bounds):
            change = totals
        elif _same_code(pairs):
            change = self._allow_for_layout(change)
        too_few = len(pairs) < FEWEST_FOR_OTHER_CODE and not _same_code(pairs)
        if change.verdict == "unchanged" and too_few:
            return replace(change, verdict="inconclusive", low=None, high=None)
        allowed_ns = self._totals_margin_ns(pairs, by_totals.base_ns)
        if change.verdict == "unchanged" and max(bounds.high, -bounds.low) > allowed_ns:
            # Show the totals' interval too, because it is why the case is inconclusive.
            low, high = min(bounds.low, change.low or 0.0), max(bounds.high, change.high or 0.0)
            return replace(
                change, verdict="inconclusive", low=low, high=high, reason=Reason.NOISY_TOTALS
            )
        return change

    def settled(self, change: Metric) -> bool:
        """Check whether a case is decided. `unchanged` is not if its estimate reaches the floor."""
        if change.reason in (Reason.SAME_CODE, Reason.UNTOUCHED):
            return True
        if change.verdict != "unchanged":
            return change.verdict != "inconclusive"
        return not self._is_large(change)

    def needs_import(
        self, case: str, change: Metric, pairs: Sequence[Estimate], latest: int
    ) -> bool:
        """Check whether a new import would do more for an open case than more pairs of this one."""
        own = sum(pair.imported == latest for pair in pairs)
        if own < FEWEST_VALUES or own >= _MOST_PER_IMPORT:
            return own >= _MOST_PER_IMPORT
        allowed = allowance([pair.imported for pair in pairs], self._import_risk)
        is_doubted = abs(change.share) < _ALLOWANCES * allowed
        is_doubted |= self._rests_on_one_import(case, change, pairs)
        return is_doubted and self._is_large(change)

    def _rests_on_one_import(self, case: str, change: Metric, pairs: Sequence[Estimate]) -> bool:
        """Unless a changed line explains a change, two imports must each show half of it.

        One import can be far off by chance. A collision in a table that is hashed by address has
        made a call 45% slower in all of its pairs.
        """
        if case not in self.untouched or any(pair.imported is None for pair in pairs):
            return False
        imports = {pair.imported for pair in pairs}
        by_import = ([pair for pair in pairs if pair.imported == each] for each in imports)
        series = (_Series.of(own, by_totals=change.reason is Reason.UNEVEN) for own in by_import)
        size = change.share
        return sum(own.delta_ns / own.base_ns * size >= size**2 / 2 for own in series) < 2

    @property
    def _import_risk(self) -> float:
        """An import's bias can make a case a suspect and then confirm it, so every case counts."""
        return self.alpha / (4 * self.cases)

    def is_quiet(self, change: Metric, pairs: Sequence[Estimate]) -> bool:
        """Check whether both sides run the same code, and the interval rules out a finding."""
        bounded = change.reason is not Reason.UNEVEN and change.bound_share <= LAYOUT_SHARE
        return bounded and _same_code(pairs)

    def is_likely_finding(self, change: Metric, pairs: Sequence[Estimate]) -> bool:
        """Check whether the sides run different code, and the estimate reaches the floor."""
        return change.delta is not None and self._is_large(change) and not _same_code(pairs)

    def is_typically_within_margin(self, change: Metric) -> bool:
        return change.verdict == "unchanged" or change.reason is Reason.NOISY_TOTALS

    def seems_within_margin(self, change: Metric) -> bool:
        return change.base is not None and abs(change.delta or 0) < self.margin.at(change.base)

    def can_settle(self, change: Metric) -> bool:
        """Return False for a change between the margin and the floor, which gets no verdict."""
        if change.base is None or change.delta is None:
            return True
        return not self.margin.at(change.base) <= abs(change.delta) < TIMING_FLOOR.at(change.base)

    def pairs_to_settle(self, pairs: Sequence[Estimate]) -> int:
        """Estimate the pairs that a new run would need, given the same change and noise."""
        least = 2 * max(len(pairs), self.fewest_pairs)
        if not pairs:
            return least
        change = self.change(pairs)
        series = _Series.of(pairs, by_totals=change.reason in (Reason.UNEVEN, Reason.NOISY_TOTALS))
        margin_ns, size_ns = self.margin.at(series.base_ns), abs(series.delta_ns)
        if change.reason is Reason.NOISY_TOTALS:
            to_clear_ns = self._totals_margin_ns(pairs, series.base_ns) - size_ns
        elif self._is_large(change):
            to_clear_ns = size_ns - PROMISED_SHARE_OF_FLOOR * TIMING_FLOOR.at(series.base_ns)
        else:
            to_clear_ns = margin_ns - size_ns
        if to_clear_ns <= 0:
            return _MOST_GROWTH * least
        # Three standard errors are added to what a single test would need: for the repeated tests,
        # to make success likely, and because the change and the noise are only estimates.
        errors = 3 - NormalDist().inv_cdf(self.alpha / self.cases)
        spread = max(len(pairs) * variance_of_middle_mean(series.logs), series.least_variance)
        needed = _PAIRS_FACTOR * spread * (errors * series.base_ns / to_clear_ns) ** 2
        return min(max(least, math.ceil(needed)), _MOST_GROWTH * least)

    def _suspicion(self, pairs: Sequence[Estimate]) -> Verdict | None:
        if len(pairs) < SCREENING_PAIRS:
            return None
        screening = _Series.of(pairs[:SCREENING_PAIRS], by_totals=False)
        delta_ns = screening.in_ns(fmean(screening.logs))
        if not large_enough(screening.base_ns, delta_ns, TIMING_FLOOR, self.factor):
            return None
        return "slower" if delta_ns > 0 else "faster"

    def _judge_series(self, series: _Series, risks: Mapping[Verdict, float]) -> Metric:
        base_ns, delta_ns = series.base_ns, series.delta_ns
        interval = series.interval(INTERVAL_RISK)
        verdict = judge(base_ns, delta_ns, interval, self.margin, factor=self.factor)
        if verdict not in risks or not series.confirms(verdict, risks[verdict], self._import_risk):
            # This interval is not corrected for the number of cases, so it must claim no direction.
            # Once it is extended to include zero, both of its ends hold together at the one risk.
            interval = series.interval(EQUIVALENCE_RISK, 0.0)
            verdict = judge(base_ns, delta_ns, interval, self.margin)
        low, high = (interval.low, interval.high) if interval else (None, None)
        pairs = len(series.logs)
        return Metric(verdict, base_ns, base_ns + delta_ns, delta_ns, low, high, pairs, pairs)

    def _totals_decide(self, typical: Metric, totals: Metric, bounds: Interval) -> bool:
        """Check whether the totals disagree with the typical call, a sign of occasional work."""
        assert typical.base is not None
        assert typical.delta is not None
        assert totals.delta is not None
        missed_ns = totals.delta - typical.delta
        # With a large change, the totals' own bias exceeds the margin but means nothing.
        least_ns = max(self.margin.at(typical.base), abs(typical.delta) / 2)
        if bounds.low <= typical.delta <= bounds.high or abs(missed_ns) <= least_ns:
            return False
        if missed_ns < 0:
            # Lower totals never hide a change in the typical call, even an unconfirmed one.
            return not self._is_large(typical)
        return typical.verdict != "slower" or totals.verdict == "slower"

    def _allow_for_layout(self, change: Metric) -> Metric:
        """Withhold a small finding in identical code, because memory layout may be the cause."""
        if change.low is None or change.high is None or abs(change.share) > LAYOUT_SHARE:
            return change
        assert change.base is not None
        assert change.delta is not None
        if change.verdict == "inconclusive" or not self._is_large(change):
            return change
        interval = Interval(min(change.low, 0.0), max(change.high, 0.0))
        verdict = judge(change.base, change.delta, interval, self.margin)
        return replace(
            change, verdict=verdict, low=interval.low, high=interval.high, reason=Reason.SAME_CODE
        )

    def _totals_margin_ns(self, pairs: Sequence[Estimate], base_ns: float) -> float:
        margin_ns = self.margin.at(base_ns)
        if not _same_code(pairs):
            return margin_ns
        return max(margin_ns, self.margin.capped(TOTALS_MARGINS * margin_ns, base_ns))

    def _is_large(self, change: Metric) -> bool:
        assert change.base is not None
        assert change.delta is not None
        return large_enough(change.base, change.delta, TIMING_FLOOR, self.factor)


def final_interval(pairs: Sequence[Estimate]) -> Interval:
    """Return the 95% interval in ns for a single look, after the last pair."""
    series = _Series.of(pairs, by_totals=False)
    logs = series.logs
    error = math.sqrt(max(variance(logs), series.least_variance) / len(logs))
    radius = t_quantile(INTERVAL_RISK, len(logs) - 1) * error
    radius = math.hypot(radius, allowance(series.imports, INTERVAL_RISK))
    ends = series.in_ns(fmean(logs) - radius), series.in_ns(fmean(logs) + radius), series.delta_ns
    return Interval(min(ends), max(ends))


def _same_code(pairs: Sequence[Estimate]) -> bool:
    return all(pair.same_code for pair in pairs)


def totals_high_ns(pairs: Sequence[Estimate]) -> float:
    """Return the most that the head may add to a call, with its occasional costs."""
    bounds = _Series.of(pairs, by_totals=True).interval(EQUIVALENCE_RISK)
    return bounds.high if bounds else math.inf
