"""Estimating what a fix would gain, from a benchmark's batches and the workload's run times.

Estimates do not add up, because two patterns can count the same calls. A replay drops pauses and a
whole run does not, so a busy machine lowers a share. The scanned run's own time is not used,
because tracing slows Python code far more than it slows kernels.
"""

from collections.abc import Sequence
from statistics import median
from typing import Any

from ..verdicts.statistics import middle_mean
from .model import DispatchShare, Estimate

# The machine's drift can put a share somewhat over 1. A larger one means that the work ran during
# an import, whose time is left out.
_MOST_PLAUSIBLE = 1.25
# Substitutes are a few small calls, which understate a hook's cost. Say so above this share.
MAX_SUBSTITUTE_SHARE = 0.5


def estimate(saved_ns: Sequence[float], workload_s: Sequence[float]) -> Estimate:
    """Estimate the saving and the speedup, whose range covers every run at both extreme savings."""
    saved, low, high = (each(saved_ns) / 1e9 for each in (middle_mean, min, max))
    if not workload_s or high >= min(workload_s):
        return Estimate(saved, low, high, None, None, None)
    ends = [total / (total - saving) for total in workload_s for saving in (low, high)]
    middle = median(workload_s)
    return Estimate(saved, low, high, middle / (middle - saved), min(ends), max(ends))


def dispatch_share(
    costs: Sequence[dict[str, Any]], workload_s: Sequence[float]
) -> DispatchShare | None:
    """Add up the handlers' costs. The range covers every run at both extreme costs."""
    batches = [cost["added_ns"] for cost in costs if cost["added_ns"]]
    if not (batches and workload_s):
        return None
    seconds, low, high = (
        max(sum(each(b) for b in batches), 0) / 1e9 for each in (middle_mean, min, max)
    )
    shares = seconds / median(workload_s), low / max(workload_s), high / min(workload_s)
    if shares[0] > _MOST_PLAUSIBLE:
        return None
    share, low, high = (min(each, 1.0) for each in shares)
    not_timed = [cost["handler"] for cost in costs if not cost["added_ns"]]
    understated = [c["handler"] for c in costs if c["stand_in_share"] > MAX_SUBSTITUTE_SHARE]
    return DispatchShare(seconds, share, low, high, not_timed, understated)
