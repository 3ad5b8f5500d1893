"""Judging a stored result again: with its sides exchanged, or under asv's `--factor`."""

from dataclasses import replace

from .memory_rule import without_false_gain
from .model import FIRST_CALL, CaseChange, Metric, Reason
from .verdict import Margin, Verdict, large_enough

_OPPOSITE: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}


def swapped(case: CaseChange) -> CaseChange:
    """Return the same measurement with base and head exchanged."""
    if not case.is_measured:
        return case
    cost = case.cost
    if cost.reason is Reason.NOT_FREED:
        cost = replace(cost, verdict="faster", reason=None)
    # A first call's details are the imports that only the head makes.
    metrics = {
        name: replace(_swapped(each), details=() if name == FIRST_CALL else each.details)
        for name, each in case.metrics.items()
    }
    exchanged = replace(
        case,
        cost=_swapped(cost),
        metrics=metrics,
        frames=case.frames and tuple(frame.swapped() for frame in case.frames),
        bytecodes=case.bytecodes and tuple(frame.swapped() for frame in case.bytecodes),
        functions=case.functions and tuple(each.swapped() for each in case.functions),
        explanation=case.explanation and case.explanation.swapped(),
    )
    return without_false_gain(exchanged)


def _swapped(metric: Metric) -> Metric:
    """An interval bounds the ratio of the two sides, so its ends are inverted."""
    base, head = metric.base or 0, metric.head or 0
    low, high = (
        None if end is None else head * base / (base + end) - head
        for end in (metric.high, metric.low)
    )
    verdict = _OPPOSITE.get(metric.verdict, metric.verdict)
    delta = None if metric.delta is None else base - head
    return replace(metric, verdict=verdict, base=head, head=base, delta=delta, low=low, high=high)


def with_factor(case: CaseChange, factor: float) -> CaseChange:
    """Make a finding within the factor inconclusive, which asv's table leaves unmarked."""
    cost = case.cost
    if not cost.is_finding or large_enough(cost.base or 0, cost.delta or 0, Margin(0, 0), factor):
        return case
    return replace(case, cost=replace(cost, verdict="inconclusive"))
