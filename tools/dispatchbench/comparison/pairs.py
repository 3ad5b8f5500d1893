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
from .verdict import ALPHA, DEFAULT_MARGIN, Margin, floor_ns, judge

# The chance that a case which moved by the margin or more is ever shown to lie within it.
EQUIVALENCE_RISK = 0.05
# Totals are noisy and seldom needed, so they get this small share of the false alarms.
_SHARE_FOR_TOTALS = 0.1
UNEVEN = "judged by total time, since the change lies in a few calls among many"
# For normal noise, a median needs this many times the values that a mean does.
_MEDIAN_INEFFICIENCY = math.pi / 2
_MOST_GROWTH = 20


@dataclass(frozen=True)
class Rule:
    cases: int
    """How many share the report's chance of a false alarm."""
    margin: Margin = DEFAULT_MARGIN

    @property
    def fewest_pairs(self) -> int:
        """With fewer, no case can be `slower`."""
        return fewest_values(self._alarm_risk(by_totals=False))

    def change(self, case: str, pairs: Sequence[Estimate]) -> CaseChange:
        if not pairs:
            return CaseChange(case, "inconclusive", reason="not measured")
        base_ns, changes_ns, by_totals = self._evidence(pairs)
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
            base_ns=base_ns,
            head_ns=base_ns + delta_ns,
            delta_ns=delta_ns,
            low_ns=interval.low if interval else None,
            high_ns=interval.high if interval else None,
            base_rounds=len(pairs),
            head_rounds=len(pairs),
            reason=UNEVEN if by_totals else None,
        )

    def pairs_to_settle(self, pairs: Sequence[Estimate]) -> int:
        """About how many pairs a new run would need, if it met the same change and noise."""
        least = 2 * max(len(pairs), self.fewest_pairs)
        if not pairs:
            return least
        base_ns, changes_ns, by_totals = self._evidence(pairs)
        centre_ns, normal = median(changes_ns), NormalDist()
        spread_ns = median(abs(ns - centre_ns) for ns in changes_ns) / normal.inv_cdf(0.75)
        to_clear_ns = abs(centre_ns)
        if to_clear_ns < floor_ns(base_ns):
            to_clear_ns = self.margin.at(base_ns) - to_clear_ns
        if to_clear_ns <= 0:
            return _MOST_GROWTH * least
        # Beyond what a single look would need: one standard error for the many looks, one to make
        # it likely and not an even chance, and one because the change and the noise are estimates.
        errors = 3 - normal.inv_cdf(self._alarm_risk(by_totals))
        needed = _MEDIAN_INEFFICIENCY * (errors * spread_ns / to_clear_ns) ** 2
        return min(max(least, math.ceil(needed)), _MOST_GROWTH * least)

    def _alarm_risk(self, by_totals: bool) -> float:
        """For one direction of one case."""
        share = _SHARE_FOR_TOTALS if by_totals else 1 - _SHARE_FOR_TOTALS
        return share * ALPHA / self.cases / 2

    def _evidence(self, pairs: Sequence[Estimate]) -> tuple[float, list[float], bool]:
        """The base time, each pair's change, and whether those come from totals.

        They do when the typical call is shown to miss more than the margin of the change.
        """
        base_ns = median(pair.base_ns for pair in pairs)
        missed = median_bounds([base_ns * (p.mean - p.typical) for p in pairs], EQUIVALENCE_RISK)
        by_totals = missed is not None and max(missed.low, -missed.high) > self.margin.at(base_ns)
        return base_ns, [base_ns * (p.mean if by_totals else p.typical) for p in pairs], by_totals


def settled(change: CaseChange) -> bool:
    """A case within the margin stays open while more pairs could yet show it to have moved."""
    if change.verdict != "unchanged":
        return change.verdict != "inconclusive"
    assert change.base_ns is not None
    assert change.delta_ns is not None
    return abs(change.delta_ns) < floor_ns(change.base_ns)
