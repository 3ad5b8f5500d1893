"""Passing a case that runs none of the change, after a short look for a large surprise.

Such a case gets no finding under 5% anyway, because memory layout alone can cause one.

A screen is not a sequential test, so the error rate of `unchanged` does not hold for it.
"""

import math
from collections.abc import Sequence
from statistics import median, median_high

from .estimates import Estimate
from .model import Metric, Reason
from .verdict import TIMING_FLOOR

# One short pair is good to about 1%, so a change of 6% seldom reads as less than this.
PASSING_SHARE = 0.03
# Total times are about three times as noisy.
_PASSING_SHARE_OF_TOTALS = 0.1
_LEAST_NOISE, _ERRORS = 0.01, 2


def screened(pairs: Sequence[Estimate]) -> Metric | None:
    """Return None if the case needs more pairs, or the usual rule."""
    if not (pairs and all(pair.same_code for pair in pairs)):
        return None
    base_ns = median(pair.base_ns for pair in pairs)
    typical, mean = median(p.typical for p in pairs), median(p.mean for p in pairs)
    floor = TIMING_FLOOR.at(base_ns) / base_ns
    noise = math.sqrt(median(pair.typical_variance for pair in pairs) / len(pairs))
    noise = max(noise, _LEAST_NOISE)
    # Most pairs must pass, so that an outlier cannot cancel a true change.
    if max(median_high(abs(pair.typical) for pair in pairs), noise) > max(PASSING_SHARE, floor):
        return None
    if abs(mean) > max(_PASSING_SHARE_OF_TOTALS, floor):
        return None
    delta, radius = base_ns * typical, base_ns * _ERRORS * noise
    ends, rounds = (min(delta - radius, 0.0), max(delta + radius, 0.0)), len(pairs)
    return Metric(
        "unchanged", base_ns, base_ns + delta, delta, *ends, rounds, rounds, Reason.UNTOUCHED
    )
