"""Judging a case's first call and memory from a few samples of each side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .model import CaseChange, CycleObjects, FirstCall, RetainedBytes
from .verdict import Verdict

# A first call is timed only a few times, and a shared machine's speed varies by a factor of 1.6.
FIRST_CALL_RATIO, FIRST_CALL_FLOOR_NS = 2, 5_000_000
NOT_INSPECTED = "not-inspected"
NOT_FREED = "its calls took less time, but only by leaving more memory unfreed"


@dataclass(frozen=True)
class Sample:
    retained_bytes: int
    cycle_objects: float
    cycle_types: Sequence[str]
    last_batch: int
    first_call_ns: float | None
    """The time without ``imports_ns``."""
    imports_ns: Mapping[str, float]

    @classmethod
    def of(cls, outcome: Mapping[str, Any]) -> Sample:
        return cls(
            outcome["retained_bytes"],
            outcome["cycle_objects"],
            outcome["cycle_types"],
            outcome["last_batch"],
            outcome.get("first_call_ns"),
            outcome.get("imports_ns", {}),
        )


def is_suspect(base: Sequence[Sample], head: Sequence[Sample]) -> bool:
    found = with_results(CaseChange("", "unchanged"), base, head)
    first_call_moved = found.first_call is not None and found.first_call.verdict != "unchanged"
    return first_call_moved or found.memory_changed


def with_results(change: CaseChange, base: Sequence[Sample], head: Sequence[Sample]) -> CaseChange:
    change = replace(
        change,
        first_call=_first_call(base, head),
        retained_bytes=_retained(*([s.retained_bytes for s in side] for side in (base, head))),
        cycle_objects=CycleObjects(
            min(sample.cycle_objects for sample in base),
            min(sample.cycle_objects for sample in head),
            tuple(head[-1].cycle_types or base[-1].cycle_types),
        ),
    )
    return without_false_gain(change)


def _retained(base: Sequence[int], head: Sequence[int]) -> RetainedBytes:
    """Take the sides' closest samples. A table that grows in steps can show no growth in one."""
    if min(head) < min(base):
        return _retained(head, base).swapped()
    return RetainedBytes(min(max(base), min(head)), min(head))


def without_false_gain(change: CaseChange) -> CaseChange:
    """Withhold a `faster` that leaves memory behind, which costs a larger program more."""
    if change.verdict == "faster" and any(each.grew for each in change.memory):
        return replace(change, verdict="inconclusive", reason=NOT_FREED)
    return change


def swapped(change: CaseChange) -> CaseChange:
    """Exchange the sides, and decide again whether a gain counts."""
    timed = replace(change, verdict="faster", reason=None) if change.reason == NOT_FREED else change
    return without_false_gain(timed.swapped())


def _first_call(base: Sequence[Sample], head: Sequence[Sample]) -> FirstCall | None:
    if any(sample.first_call_ns is None for sample in (*base, *head)):
        return None

    # Noise only ever adds to a first call's time.
    def least_ns(side: Sequence[Sample], without: set[str]) -> float:
        return min(
            (s.first_call_ns or 0) + sum(ns for m, ns in s.imports_ns.items() if m not in without)
            for s in side
        )

    old, new = (set(side[0].imports_ns) for side in (base, head))
    total = [least_ns(side, set()) for side in (base, head)]
    # The noise in a long import that both sides make must not hide a smaller change beside it.
    own = [least_ns(side, old & new) for side in (base, head)]
    verdict = _verdict(*own)
    # A new import may only have taken over a part of a later one. The total then does not follow.
    if verdict and old != new and (total[1] - total[0]) / (own[1] - own[0]) < 1 / 2:
        verdict = "inconclusive"
    verdict = _verdict(*total) or verdict
    return FirstCall(total[0], total[1], verdict or "unchanged", tuple(sorted(new - old)))


def _verdict(base_ns: float, head_ns: float) -> Verdict | None:
    less, more = sorted((base_ns, head_ns))
    if more < max(FIRST_CALL_RATIO * less, less + FIRST_CALL_FLOOR_NS):
        return None
    return "slower" if head_ns > base_ns else "faster"
