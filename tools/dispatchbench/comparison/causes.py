"""Which slower cases to profile, and which of the rest their frames account for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..base.case_id import CaseId
from ..profiles.matching import is_frame_of
from .model import CaseChange, SharedFrame

# A case that moved by more than this many times a frame's growth has another cause as well.
_MOST_TIMES_GROWTH = 2


def worst(slower: Sequence[CaseChange], most: int) -> list[CaseChange]:
    """Cases whose intervals overlap are tied.

    A tie goes to the case least like those already taken, which may have another cause, and then
    to the first in the catalog, which is the simplest.
    """
    left, taken = list(slower), list[CaseChange]()

    def likeness(case: CaseChange) -> int:
        return sum(len({*CaseId.parse(case.id)} & {*CaseId.parse(other.id)}) for other in taken)

    while left and len(taken) < most:
        surely_ns = max(case.low or 0.0 for case in left)
        chosen = min((case for case in left if (case.high or 0.0) >= surely_ns), key=likeness)
        left.remove(chosen)
        taken.append(chosen)
    return taken


def leading_frame(case: CaseChange) -> str | None:
    """The frame that grew most, if it stands out from the noise."""
    grown = max(case.frames or (), key=lambda frame: frame.self_change, default=None)
    return grown.name if grown and grown.finding and grown.self_change > 0 else None


def shared_frames(
    slower: Sequence[CaseChange], entered: Mapping[str, Sequence[tuple[str, str]]]
) -> tuple[SharedFrame, ...]:
    """Each frame that leads a profile and is run by other slower cases too.

    ``entered`` has the functions that the cases without a leading frame of their own run.
    """
    led: dict[str, list[str]] = defaultdict(list)
    for case in slower:
        if frame := leading_frame(case):
            led[frame].append(case.id)
    shared = []
    for frame, profiled in led.items():
        runs_it = {i for i, run in entered.items() if any(is_frame_of(frame, *f) for f in run)}
        most_ns = _MOST_TIMES_GROWTH * max(
            f.self_change for case in slower for f in case.frames or () if f.name == frame
        )
        cases = [
            case.id
            for case in slower
            if case.id in profiled or (case.id in runs_it and (case.delta or 0) <= most_ns)
        ]
        if len(cases) > 1:
            shared.append(SharedFrame(frame, profiled, cases))
    return tuple(shared)
