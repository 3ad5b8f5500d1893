"""Choosing the slower cases to profile, and finding the other cases that their profiles explain."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..base.case_id import CaseId
from ..profiles.matching import is_frame_of
from .model import CaseChange, SharedFrame

# A case that slowed by more than this many times a frame's growth must have another cause too.
_MAX_GROWTH_RATIO = 2


def worst(slower: Sequence[CaseChange], most: int) -> list[CaseChange]:
    """Choose up to ``most`` cases, largest slowdown first. Overlapping intervals count as a tie.

    A tie goes to the case least like those already chosen, because it may have another cause, and
    then to the first in the catalog, which is the simplest.
    """
    left, taken = list(slower), list[CaseChange]()

    def similarity(case: CaseChange) -> int:
        return sum(len({*CaseId.parse(case.id)} & {*CaseId.parse(other.id)}) for other in taken)

    while left and len(taken) < most:
        highest_low = max(case.low or 0.0 for case in left)
        chosen = min((case for case in left if (case.high or 0.0) >= highest_low), key=similarity)
        left.remove(chosen)
        taken.append(chosen)
    return taken


def leading_frame(case: CaseChange) -> str | None:
    """Return the frame that grew most, if it stands out from the noise."""
    grown = max(case.frames or (), key=lambda frame: frame.self_change, default=None)
    return grown.name if grown and grown.finding and grown.self_change > 0 else None


def shared_frames(
    slower: Sequence[CaseChange], entered: Mapping[str, Sequence[tuple[str, str]]]
) -> tuple[SharedFrame, ...]:
    """Find the frames that grew most in a profiled case, and that other slower cases also run.

    ``entered`` maps each case that has no such frame of its own to the functions that it runs.
    """
    cases_by_frame: dict[str, list[str]] = defaultdict(list)
    for case in slower:
        if frame := leading_frame(case):
            cases_by_frame[frame].append(case.id)
    shared = []
    for frame, profiled in cases_by_frame.items():
        runs_it = {i for i, run in entered.items() if any(is_frame_of(frame, *f) for f in run)}
        limit_ns = _MAX_GROWTH_RATIO * max(
            f.self_change for case in slower for f in case.frames or () if f.name == frame
        )
        cases = [
            case.id
            for case in slower
            if case.id in profiled or (case.id in runs_it and (case.delta or 0) <= limit_ns)
        ]
        if len(cases) > 1:
            shared.append(SharedFrame(frame, profiled, cases))
    return tuple(shared)
