"""Checking the times of two builds against their instruction counts.

Where the linker puts each function changes a call's time, by the same amount in every pair. No
number of pairs can tell that from the effect of a change, but it does not affect a count.

No error rate covers a verdict that is `unchanged` by instructions. A lock, an atomic or a cache
miss could still cost up to the ends of the time's interval.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

from ..instruments.callgrind.counts import Count
from . import count_rule
from .estimates import Estimate
from .model import INSTRUCTIONS, CaseChange, Metric, Reason
from .statistics import Interval
from .time_rule import Rule, final_interval
from .verdict import Margin, Verdict, judge

# Link order alone has moved a measured speedup by about this much, in Mytkowicz et al., "Producing
# Wrong Data Without Doing Anything Obviously Wrong!" (2009).
LINK_ORDER_SHARE = 0.1
# It has moved one tight loop further, so up to this much it is blamed if other evidence says so.
_DOUBTED_SHARE = 0.25
LINK_ORDER = (
    "Link order alone can make a call in one build a few percent slower than in another, and "
    "sometimes 10%, however often it is timed."
)


def is_small_finding(timed: Metric, is_doubted: bool = False) -> bool:
    """A finding ``is_doubted`` if its case runs none of the change, or its count has not moved."""
    most = _DOUBTED_SHARE if is_doubted else LINK_ORDER_SHARE
    return timed.is_finding and abs(timed.share) < most


def is_narrow_enough(timed: Metric) -> bool:
    """A count can call a case `unchanged` only if timing has ruled out a large change."""
    return timed.bound_share < LINK_ORDER_SHARE


def with_counts(
    case: CaseChange, pairs: Sequence[Estimate], base: Count, head: Count, rule: Rule
) -> CaseChange:
    """Let the counts confirm or withhold a small finding, and decide what timing could not."""
    timed, count = case.cost, count_rule.change(base, head)
    if count.reason is Reason.VARIES:
        withheld = is_small_finding(timed) and _withheld(timed, rule, Reason.NOT_CONFIRMED)
        return replace(case, cost=withheld or timed)
    counts = Metric(count.verdict, count.base, count.head, samples=count.samples)
    metrics = {**case.metrics, INSTRUCTIONS: counts}
    return replace(case, cost=_checked(timed, pairs, count, rule), metrics=metrics)


def is_confirmed(case: CaseChange) -> bool:
    return case.cost.is_finding and case.has(case.verdict, INSTRUCTIONS)


def without_counts(
    case: CaseChange, rule: Rule, confirmed: Container[Verdict] = (), is_untouched: bool = False
) -> CaseChange:
    """Withhold a small finding that no count confirms, because link order could explain it.

    ``confirmed`` has the verdicts that counts have given to other cases that run the same edits.
    """
    is_proven = INSTRUCTIONS in case.metrics or case.verdict in confirmed
    if is_proven or not is_small_finding(case.cost, is_untouched):
        return case
    reason = Reason.SAME_CODE if is_untouched else Reason.UNCOUNTED
    return replace(case, cost=_withheld(case.cost, rule, reason))


def _checked(timed: Metric, pairs: Sequence[Estimate], count: Metric, rule: Rule) -> Metric:
    if is_small_finding(timed, is_doubted=True) and timed.verdict != count.verdict:
        withheld = _withheld(timed, rule, Reason.NOT_CONFIRMED)
        if withheld.verdict == "inconclusive" and _is_harmless(timed, count, rule):
            return replace(withheld, verdict="unchanged", reason=Reason.BY_INSTRUCTIONS)
        return withheld
    if timed.verdict != "inconclusive" or timed.low is None:
        return timed
    if _is_harmless(timed, count, rule) and is_narrow_enough(timed):
        return replace(timed, verdict="unchanged", reason=Reason.BY_INSTRUCTIONS)
    # What follows is about the typical call, which would hide work that only some calls do.
    if timed.reason is Reason.UNEVEN:
        return timed
    assert timed.base is not None
    # Identical code never changes a count, so this interval need not allow for the other cases.
    interval = final_interval(pairs)
    verdict = judge(timed.base, timed.delta or 0.0, interval, rule.margin, factor=rule.factor)
    if verdict == count.verdict and count.is_finding:
        return replace(
            timed, verdict=verdict, low=interval.low, high=interval.high, reason=Reason.CONFIRMED
        )
    shows_nothing = verdict not in ("slower", "faster") and _is_same_work(timed, count, rule)
    if shows_nothing and is_narrow_enough(timed):
        return replace(timed, verdict="unchanged", reason=Reason.BY_INSTRUCTIONS)
    return timed


def _is_harmless(timed: Metric, count: Metric, rule: Rule) -> bool:
    """Check that the call has got worse by less than the margin, by both measures."""
    is_within = (timed.delta or 0) < rule.margin.at(timed.base or 0)
    return is_within and _is_same_work(timed, count, rule)


def _is_same_work(timed: Metric, count: Metric, rule: Rule) -> bool:
    assert timed.base is not None
    assert count.base is not None
    margin = Margin(
        count_rule.THRESHOLD.amount, rule.margin.share or rule.margin.amount / timed.base
    )
    return count.bound_share * count.base <= margin.at(count.base)


def _withheld(timed: Metric, rule: Rule, reason: Reason) -> Metric:
    interval = Interval(min(timed.low or 0.0, 0.0), max(timed.high or 0.0, 0.0))
    verdict = judge(timed.base or 0.0, timed.delta or 0.0, interval, rule.margin)
    return replace(timed, verdict=verdict, low=interval.low, high=interval.high, reason=reason)
