"""Deciding a verdict from two sides' instruction counts, and finding the functions behind it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from ..instruments.callgrind.counts import Count
from ..profiles.frames import FrameChange, frame_changes, is_finding
from .model import CaseChange
from .statistics import Interval
from .verdict import Margin, judge

# The margins here are in instructions. This share is about three times the largest difference seen
# in identical code, across folder names and selections of cases: see docs/validation.md.
THRESHOLD = Margin(50.0, 0.01)
# Counts of identical code have differed by this much between two processes. The blocks of one
# process cannot show that, so every interval is widened by it.
BETWEEN_PROCESSES = Margin(15.0, 0.003)
# Collisions in CPython's caches add no more than this to a block.
_COLLISIONS = Margin(1000.0, 0.02)
VARIES = "its work varies from call to call"
# A function with less than this share of the change is not worth a row.
_LEAST_SHARE_OF_CHANGE = 0.05


def change(case: str, base: Count, head: Count, margin: Margin, with_frames: bool) -> CaseChange:
    if not (_is_steady(base) and _is_steady(head)):
        before, after = fmean(base.blocks), fmean(head.blocks)
        return CaseChange(
            case, "inconclusive", before, after, after - before, None, None, 1, 1, VARIES
        )
    old, new = _range(base.blocks), _range(head.blocks)
    delta = new.low - old.low
    allowance = BETWEEN_PROCESSES.at(old.low)
    interval = Interval(new.low - old.high - allowance, new.high - old.low + allowance)
    verdict = judge(old.low, delta, interval, margin, THRESHOLD)
    changed = CaseChange(case, verdict, old.low, new.low, delta, interval.low, interval.high, 1, 1)
    if not with_frames or verdict not in ("slower", "faster"):
        return changed
    return replace(
        changed,
        frames=_mark_findings(frame_changes(base.profile, head.profile), abs(delta)),
        bytecodes=bytecode_changes(base, head),
    )


def bytecode_changes(base: Count, head: Count) -> tuple[FrameChange, ...]:
    return _mark_findings(frame_changes(base.trace.bytecodes, head.trace.bytecodes), 0)


def _is_steady(count: Count) -> bool:
    """Check that every call does the same work. Otherwise a few short blocks are unreliable."""
    least = min(count.blocks)
    return not count.trace.varies and max(count.blocks) - least <= _COLLISIONS.at(least)


def _range(blocks: Sequence[float]) -> Interval:
    """Ignore the high blocks, which cache collisions inflate, unless most blocks differ."""
    least, middle = min(blocks), median(blocks)
    return Interval(least, middle if middle - least < THRESHOLD.at(least) else max(blocks))


def _mark_findings(frames: list[FrameChange], change_size: float) -> tuple[FrameChange, ...]:
    least = _LEAST_SHARE_OF_CHANGE * change_size
    return tuple(
        replace(frame, finding=is_finding(frame.self_change, 0, least)) for frame in frames
    )
