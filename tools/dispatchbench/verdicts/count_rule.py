"""Deciding a verdict from two sides' instruction counts."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean, median

from ..instruments.callgrind.counts import Count
from .model import Metric, Reason
from .statistics import Interval
from .verdict import Margin, Verdict, judge

# The margins here are in instructions. Identical code has differed by at most 0.3%, across folder
# names and selections of cases, and this share is about three times that. The amount allows for
# `memcmp`, whose count varies by about 10 with the address.
THRESHOLD = Margin(50.0, 0.01)
# Counts of identical code have differed by this much between two processes. The blocks of one
# process cannot show that, so every interval is widened by it.
BETWEEN_PROCESSES = Margin(15.0, 0.003)
# Collisions in CPython's caches add no more than this to a block.
_COLLISIONS = Margin(1000.0, 0.02)


def change(base: Count | None, head: Count | None, margin: Margin = THRESHOLD) -> Metric:
    """A side has no count if the run was interrupted."""
    if base is None or head is None:
        return Metric("inconclusive", reason=Reason.NOT_COUNTED)
    counted = partial(Metric, base_rounds=1, head_rounds=1, samples=(base, head))
    if not (_is_steady(base) and _is_steady(head)):
        before, after = fmean(base.blocks), fmean(head.blocks)
        return counted("inconclusive", before, after, after - before, reason=Reason.VARIES)
    old, new = _range(base.blocks), _range(head.blocks)
    delta = new.low - old.low
    allowance = BETWEEN_PROCESSES.at(old.low)
    interval = Interval(new.low - old.high - allowance, new.high - old.low + allowance)
    verdict = judge(old.low, delta, interval, margin, THRESHOLD)
    return counted(verdict, old.low, new.low, delta, interval.low, interval.high)


def of_totals(base: float, head: float) -> Verdict:
    """Judge two counts whose blocks are not known."""
    delta, allowance = head - base, BETWEEN_PROCESSES.at(base)
    return judge(base, delta, Interval(delta - allowance, delta + allowance), THRESHOLD, THRESHOLD)


def _is_steady(count: Count) -> bool:
    """Check that every call does the same work. Otherwise a few short blocks are unreliable."""
    least = min(count.blocks)
    return not count.trace.varies and max(count.blocks) - least <= _COLLISIONS.at(least)


def _range(blocks: Sequence[float]) -> Interval:
    """Ignore the high blocks, which cache collisions inflate, unless most blocks differ."""
    least, middle = min(blocks), median(blocks)
    return Interval(least, middle if middle - least < THRESHOLD.at(least) else max(blocks))
