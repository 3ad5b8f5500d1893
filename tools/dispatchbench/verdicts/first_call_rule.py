"""Judging a case's first call from a few samples of each side.

So few samples give no error rate. Each includes about a millisecond of its fork's page faults.
"""

from collections.abc import Sequence

from ..measured.replies import Sample
from .model import Metric
from .verdict import Verdict

# A first call is timed only a few times, and a shared machine's speed varies by a factor of 1.6.
FIRST_CALL_RATIO, FIRST_CALL_FLOOR_NS = 2, 5_000_000


def first_call(base: Sequence[Sample], head: Sequence[Sample]) -> Metric | None:
    """The details are the modules that the first call imports on the head only."""
    if any(sample.first_call_ns is None for sample in (*base, *head)):
        return None

    # Noise only ever adds to a first call's time.
    def least_ns(side: Sequence[Sample], without: set[str]) -> float:
        return min(
            (s.first_call_ns or 0) + sum(ns for m, ns in s.imports_ns.items() if m not in without)
            for s in side
        )

    old, new = (set(side[0].imports_ns) for side in (base, head))
    total = [least_ns(side, set()) for side in (base, head)]
    # The noise in a long import that both sides make must not hide a smaller change beside it.
    own = [least_ns(side, old & new) for side in (base, head)]
    verdict = _verdict(*own)
    # A new import may only have taken over a part of a later one. The total then does not follow.
    if verdict and old != new and (total[1] - total[0]) / (own[1] - own[0]) < 1 / 2:
        verdict = "inconclusive"
    verdict = _verdict(*total) or verdict
    return Metric(verdict or "unchanged", total[0], total[1], details=tuple(sorted(new - old)))


def _verdict(base_ns: float, head_ns: float) -> Verdict | None:
    less, more = sorted((base_ns, head_ns))
    if more < max(FIRST_CALL_RATIO * less, less + FIRST_CALL_FLOOR_NS):
        return None
    return "slower" if head_ns > base_ns else "faster"
