"""A verdict, and the functions behind it, from two sides' instruction counts."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from ...profiles.frames import FrameChange, frame_changes, is_finding
from ...stats.statistics import Interval
from ...stats.verdict import Margin, judge
from ..results import CaseChange
from .counts import Count

# In instructions. The share is about three times the most that identical code has differed by,
# across folders' names and selections of cases: see docs/validation.md.
THRESHOLD = Margin(50.0, 0.01)
# In instructions. Counts of identical code have differed by this much between two processes, which
# the blocks of one process cannot show. So every interval is widened by it.
BETWEEN_PROCESSES = Margin(15.0, 0.003)
# In instructions. Collisions in CPython's caches add no more to a block than this.
_COLLISIONS = Margin(1000.0, 0.02)
VARIES = "its work varies from call to call"
# Less of a change than this is not worth a row.
_LEAST_SHARE_OF_CHANGE = 0.05


def change(case: str, base: Count, head: Count, margin: Margin, with_frames: bool) -> CaseChange:
    if not (_is_steady(base) and _is_steady(head)):
        before, after = fmean(base.blocks), fmean(head.blocks)
        return CaseChange(
            case, "inconclusive", before, after, after - before, None, None, 1, 1, VARIES
        )
    ours, theirs = _range(base.blocks), _range(head.blocks)
    delta = theirs.low - ours.low
    unseen = BETWEEN_PROCESSES.at(ours.low)
    interval = Interval(theirs.low - ours.high - unseen, theirs.high - ours.low + unseen)
    verdict = judge(ours.low, delta, interval, margin, THRESHOLD)
    changed = CaseChange(
        case, verdict, ours.low, theirs.low, delta, interval.low, interval.high, 1, 1
    )
    if not with_frames or verdict not in ("slower", "faster"):
        return changed
    return replace(
        changed,
        frames=_marked(frame_changes(base.profile, head.profile), abs(delta)),
        bytecodes=_marked(frame_changes(base.trace.bytecodes, head.trace.bytecodes), 0),
    )


def _is_steady(count: Count) -> bool:
    """A few short blocks say nothing reliable of a call whose work varies."""
    least = min(count.blocks)
    return not count.trace.varies and max(count.blocks) - least <= _COLLISIONS.at(least)


def _range(blocks: Sequence[float]) -> Interval:
    """A collision only adds, and spoils few blocks. If most differ, none is set aside."""
    least, middle = min(blocks), median(blocks)
    return Interval(least, middle if middle - least < THRESHOLD.at(least) else max(blocks))


def _marked(frames: list[FrameChange], whole: float) -> tuple[FrameChange, ...]:
    least = _LEAST_SHARE_OF_CHANGE * whole
    return tuple(
        replace(frame, finding=is_finding(frame.self_change, 0, least)) for frame in frames
    )
