"""A verdict from the pairs that a case has had so far, and whether it needs more."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, median

from ..results.trials import Estimate
from .model import CaseChange
from .sequential import fewest_values, median_bounds
from .statistics import Interval
from .verdict import ALPHA, DEFAULT_MARGIN, TIMING_FLOOR, Margin, judge

# The chance that a case which moved by the margin or more is ever shown to lie within it.
EQUIVALENCE_RISK = 0.05
# Totals are noisy and seldom needed, so they get this small share of the false alarms.
_SHARE_FOR_TOTALS = 0.1
UNEVEN = "judged by total time, which differs from the typical call's"
# For normal noise, a median needs this many times the values that a mean does.
_MEDIAN_INEFFICIENCY = math.pi / 2
_MOST_GROWTH = 20
# Chance passes this at one look in three, and so costs an untouched case a pair or two.
_ERRORS_FOR_A_HINT = 1


@dataclass(frozen=True)
class Rule:
    cases: int
    """How many share the report's chance of a false alarm."""
    margin: Margin = DEFAULT_MARGIN

    @property
    def fewest_pairs(self) -> int:
        """With fewer, no case can be `slower`."""
        return fewest_values(self._alarm_risk(by_totals=False))

    @property
    def fewest_pairs_by_totals(self) -> int:
        return fewest_values(self._alarm_risk(by_totals=True))

    def change(self, case: str, pairs: Sequence[Estimate]) -> CaseChange:
        """By the typical call, unless the totals show that it misses more than the margin.

        Against `unchanged` a hint of that is enough: a lack of proof is no proof of no change.
        """
        if not pairs:
            return CaseChange(case, "inconclusive", reason="not measured")
        typical = self._judged(case, pairs, by_totals=False)
        assert typical.base is not None
        assert typical.delta is not None
        margin_ns = self.margin.at(typical.base)
        missed_ns = [typical.base * (pair.mean - pair.typical) for pair in pairs]
        bounds = median_bounds(missed_ns, EQUIVALENCE_RISK)
        # Beside a large change, the totals' own bias passes the margin and tells nothing new.
        least_ns = max(margin_ns, abs(typical.delta))
        shown = bounds is not None and max(bounds.low, -bounds.high) > least_ns
        error_ns = _spread(missed_ns) * math.sqrt(_MEDIAN_INEFFICIENCY / len(pairs))
        hinted = abs(median(missed_ns)) > max(margin_ns, _ERRORS_FOR_A_HINT * error_ns)
        if shown or (hinted and typical.verdict == "unchanged"):
            return self._judged(case, pairs, by_totals=True)
        return typical

    def can_settle(self, change: CaseChange) -> bool:
        """A margin below the floor leaves a gap, in which a change never gets a verdict."""
        if change.base is None or change.delta is None:
            return True
        return not self.margin.at(change.base) <= abs(change.delta) < TIMING_FLOOR.at(change.base)

    def pairs_to_settle(self, pairs: Sequence[Estimate]) -> int:
        """About how many pairs a new run would need, if it met the same change and noise."""
        least = 2 * max(len(pairs), self.fewest_pairs)
        if not pairs:
            return least
        by_totals = self.change("", pairs).reason == UNEVEN
        base_ns, changes_ns = _in_ns(pairs, by_totals)
        to_clear_ns = abs(median(changes_ns))
        if to_clear_ns < TIMING_FLOOR.at(base_ns):
            to_clear_ns = self.margin.at(base_ns) - to_clear_ns
        if to_clear_ns <= 0:
            return _MOST_GROWTH * least
        # Beyond what a single look would need: one standard error for the many looks, one to make
        # it likely and not an even chance, and one because the change and the noise are estimates.
        errors = 3 - NormalDist().inv_cdf(self._alarm_risk(by_totals))
        needed = _MEDIAN_INEFFICIENCY * (errors * _spread(changes_ns) / to_clear_ns) ** 2
        return min(max(least, math.ceil(needed)), _MOST_GROWTH * least)

    def _judged(self, case: str, pairs: Sequence[Estimate], by_totals: bool) -> CaseChange:
        base_ns, changes_ns = _in_ns(pairs, by_totals)
        delta_ns = median(changes_ns)
        interval = median_bounds(changes_ns, self._alarm_risk(by_totals))
        if judge(base_ns, delta_ns, interval, self.margin) not in ("slower", "faster"):
            # These bounds are the case's own, with no allowance for the other cases, so they may
            # not claim a direction. Stretched to zero, both hold together at the one risk.
            own = median_bounds(changes_ns, EQUIVALENCE_RISK)
            interval = own and Interval(min(own.low, 0.0), max(own.high, 0.0))
        return CaseChange(
            id=case,
            verdict=judge(base_ns, delta_ns, interval, self.margin),
            base=base_ns,
            head=base_ns + delta_ns,
            delta=delta_ns,
            low=interval.low if interval else None,
            high=interval.high if interval else None,
            base_rounds=len(pairs),
            head_rounds=len(pairs),
            reason=UNEVEN if by_totals else None,
        )

    def _alarm_risk(self, by_totals: bool) -> float:
        """For one direction of one case."""
        share = _SHARE_FOR_TOTALS if by_totals else 1 - _SHARE_FOR_TOTALS
        return share * ALPHA / self.cases / 2


def _in_ns(pairs: Sequence[Estimate], by_totals: bool) -> tuple[float, list[float]]:
    """The base time, and each pair's change."""
    base_ns = median(pair.base_ns for pair in pairs)
    return base_ns, [base_ns * (pair.mean if by_totals else pair.typical) for pair in pairs]


def _spread(values: Sequence[float]) -> float:
    """A standard deviation that wild values do not move."""
    centre = median(values)
    return median(abs(value - centre) for value in values) / NormalDist().inv_cdf(0.75)


def settled(change: CaseChange) -> bool:
    """A case within the margin stays open while more pairs could yet show it to have moved."""
    if change.verdict != "unchanged":
        return change.verdict != "inconclusive"
    assert change.base is not None
    assert change.delta is not None
    return abs(change.delta) < TIMING_FLOOR.at(change.base)
