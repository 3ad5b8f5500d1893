"""Revising a verdict: for the case's other metrics, for exchanged sides, or for asv's factor."""

from collections.abc import Mapping
from dataclasses import replace

from .model import FIRST_CALL, MEMORY, RESULTS, CaseChange, Effect, Metric, Reason
from .verdict import OPPOSITE, Margin, large_enough


def _spoils_a_gain(case: CaseChange) -> bool:
    return case.results_differ or case.has("slower", *MEMORY)


def without_false_gain(case: CaseChange) -> CaseChange:
    """Withhold a `faster` that returns something else, or that leaves more memory behind."""
    if case.verdict != "faster" or not _spoils_a_gain(case):
        return case
    reason = Reason.OTHER_RESULT if case.results_differ else Reason.NOT_FREED
    return replace(case, cost=replace(case.cost, verdict="inconclusive", reason=reason))


def without_false_saving(effect: Effect, cases: Mapping[str, CaseChange]) -> Effect:
    """Withhold a change's `faster` for the same reasons."""
    own = (cases[case] for case in effect.calls)
    if effect.verdict != "faster" or not any(map(_spoils_a_gain, own)):
        return effect
    return replace(effect, verdict="inconclusive")


def swapped_effect(effect: Effect) -> Effect:
    low, high = (end and -end for end in (effect.high_ns, effect.low_ns))
    verdict, overall = (OPPOSITE.get(each, each) for each in (effect.verdict, effect.overall))
    spread = effect.spread_ns and (-effect.spread_ns[1], -effect.spread_ns[0])
    verdict = "slower" if overall == "slower" else verdict
    return Effect(
        effect.functions, effect.calls, verdict, -effect.delta_ns, low, high, overall, spread
    )


def as_timed(case: CaseChange) -> CaseChange:
    """Undo ``without_false_gain``."""
    if case.cost.reason not in (Reason.NOT_FREED, Reason.OTHER_RESULT):
        return case
    return replace(case, cost=replace(case.cost, verdict="faster", reason=None))


def swapped(case: CaseChange) -> CaseChange:
    """Return the same measurement with base and head exchanged."""
    if not case.is_measured:
        return case
    metrics = {name: swapped_metric(each) for name, each in case.metrics.items()}
    if first := metrics.get(FIRST_CALL):
        metrics[FIRST_CALL] = replace(first, details=())  # Those were the other side's new imports.
    if results := case.metrics.get(RESULTS):
        metrics[RESULTS] = replace(results, details=(*results.details[:1], *results.details[:0:-1]))
    exchanged = replace(
        case,
        cost=swapped_metric(as_timed(case).cost),
        metrics=metrics,
        frames=case.frames and tuple(frame.swapped() for frame in case.frames),
        bytecodes=case.bytecodes and tuple(frame.swapped() for frame in case.bytecodes),
        functions=case.functions and tuple(each.swapped() for each in case.functions),
        explanation=case.explanation and case.explanation.swapped(),
    )
    return without_false_gain(exchanged)


def swapped_metric(metric: Metric) -> Metric:
    """An interval bounds the ratio of the two sides, so its ends are inverted."""
    base, head = metric.base or 0, metric.head or 0
    low, high = (
        None if end is None else head * base / (base + end) - head
        for end in (metric.high, metric.low)
    )
    verdict = OPPOSITE.get(metric.verdict, metric.verdict)
    delta = None if metric.delta is None else base - head
    # A pool vouches only that a case is not much slower, which says nothing of the reverse.
    metric = replace(metric, reason=None) if metric.reason is Reason.POOLED else metric
    return replace(metric, verdict=verdict, base=head, head=base, delta=delta, low=low, high=high)


def with_factor(case: CaseChange, factor: float) -> CaseChange:
    """Make a finding within the factor inconclusive, which asv's table leaves unmarked."""
    cost = case.cost
    if not cost.is_finding or large_enough(cost.base or 0, cost.delta or 0, Margin(0, 0), factor):
        return case
    return replace(case, cost=replace(cost, verdict="inconclusive"))
