"""Deciding from a few long runs whether short blocks would miss part of a change."""

from collections.abc import Sequence

from ..measured.replies import LongRun
from .model import Metric

# One interruption of 10 ms by the host adds 4% to a run, and seldom strikes in three runs.
_LEAST_SHARE = 0.05


def rare_work(base: Sequence[LongRun], head: Sequence[LongRun]) -> Metric:
    return _judged([each.rare_share for each in base], [each.rare_share for each in head])


def other_threads(base: Sequence[LongRun], head: Sequence[LongRun]) -> Metric:
    return _judged([each.thread_share for each in base], [each.thread_share for each in head])


def _judged(base: Sequence[float], head: Sequence[float]) -> Metric:
    """Noise only adds to a share. One that changed leaves the time to be measured another way."""
    changed = abs(min(head) - min(base)) >= _LEAST_SHARE
    return Metric("inconclusive" if changed else "unchanged", min(base), min(head))
