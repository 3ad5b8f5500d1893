"""Explaining a change by the functions whose instruction counts differ."""

from dataclasses import replace

from ..instruments.callgrind.counts import Count
from ..profiles import causes
from ..profiles.causes import Explanation
from ..profiles.frames import FrameChange, frame_changes, is_finding
from ..profiles.model import Profile
from ..verdicts.count_rule import THRESHOLD
from ..verdicts.model import INSTRUCTIONS, CaseChange, Profiles

# A function with less than this share of the change is not worth a row.
_LEAST_SHARE_OF_CHANGE = 0.05


def explain_count(case: CaseChange, two_builds: bool) -> CaseChange:
    """Explain a finding whose cost is in instructions."""
    base, head = case.cost.samples
    least = _LEAST_SHARE_OF_CHANGE * abs(case.cost.delta or 0)
    frames = _marked(frame_changes(base.profile, head.profile), least)
    return _explained(case, base, head, frames, _native(base, head) if two_builds else None)


def explain_time(case: CaseChange) -> CaseChange:
    """Explain a finding in time, if its count moved the same way and by more than counts vary.

    Each function's time is estimated from its share of the instructions.
    """
    if not (counts := case.metrics.get(INSTRUCTIONS)) or not (counts.base and counts.head):
        return case
    change = counts.head - counts.base
    if change * case.cost.share <= 0 or abs(change) < THRESHOLD.at(counts.base):
        return case
    base, head = counts.samples
    explanation, (old, new) = _native(base, head), _owners(base, head)
    shown = {cause.name for cause in explanation.causes}
    timed = frame_changes(old.scaled_to(case.cost.base or 0), new.scaled_to(case.cost.head or 0))
    frames = tuple(replace(frame, finding=frame.name in shown) for frame in timed)
    return _explained(case, base, head, frames, explanation)


def _explained(
    case: CaseChange,
    base: Count,
    head: Count,
    frames: tuple[FrameChange, ...],
    explanation: Explanation | None,
) -> CaseChange:
    return replace(
        case,
        frames=frames,
        explanation=explanation,
        bytecodes=_marked(frame_changes(base.trace.bytecodes, head.trace.bytecodes), 0),
        unsaved_profiles=Profiles("instructions", base.profile, head.profile),
    )


def _marked(frames: list[FrameChange], least: float) -> tuple[FrameChange, ...]:
    return tuple(replace(each, finding=is_finding(each.self_change, 0, least)) for each in frames)


def _owners(base: Count, head: Count) -> tuple[Profile, Profile]:
    return causes.by_owner(base.profile, base.entries), causes.by_owner(head.profile, head.entries)


def _native(base: Count, head: Count) -> Explanation:
    old, new = _owners(base, head)
    shown = causes.leading(frame_changes(old, new), new.total - old.total)
    return causes.explanation((old, new), (base.entries, head.entries), shown, "instructions")
