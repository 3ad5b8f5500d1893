"""Estimating what a fix would gain, from a benchmark's batches and the workload's run times."""

from collections.abc import Sequence
from statistics import median

from ..stats.statistics import middle_mean
from .model import Estimate


def estimate(saved_ns: Sequence[float], workload_s: Sequence[float]) -> Estimate:
    """Estimate the saving and the speedup, whose range covers every run at both extreme savings."""
    saved, low, high = (each(saved_ns) / 1e9 for each in (middle_mean, min, max))
    if not workload_s or high >= min(workload_s):
        return Estimate(saved, low, high, None, None, None)
    ends = [total / (total - saving) for total in workload_s for saving in (low, high)]
    middle = median(workload_s)
    return Estimate(saved, low, high, middle / (middle - saved), min(ends), max(ends))
