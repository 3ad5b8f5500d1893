"""Judging the time that the package takes to import, and a first call together with it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from .model import FIRST_CALL, CaseChange, Metric
from .verdict import Margin, Verdict

# A tenth of a second is the least that a user notices at every start. The two sides of a pair
# import at the same time on one core, so a change in the machine's speed affects both alike.
IMPORT_FLOOR = Margin(100_000_000, 0.2)
_FEWEST_PAIRS = 3


def import_time(pairs: Sequence[tuple[float, float]]) -> Metric | None:
    """``pairs`` has the base's and the head's time in each process pair."""
    if not pairs:
        return None
    base, deltas = median(old for old, _ in pairs), [new - old for old, new in pairs]
    delta, floor = median(deltas), IMPORT_FLOOR.at(base)
    verdict: Verdict = "unchanged"
    if abs(delta) >= floor:
        agreeing = sum(each / delta > 0 and abs(each) >= floor / 2 for each in deltas)
        verdict = "inconclusive"
        if agreeing >= max(_FEWEST_PAIRS, 0.8 * len(pairs)):
            verdict = "slower" if delta > 0 else "faster"
    return Metric(verdict, base, max(base + delta, 0.0), samples=pairs)


def with_import(case: CaseChange, imported: Metric | None) -> CaseChange:
    """A first call that only took over work from the import, or gave it some, has not changed."""
    first = case.metrics.get(FIRST_CALL)
    if not (first and imported) or "unchanged" in (first.verdict, imported.verdict):
        return case
    own, moved = ((each.head or 0) - (each.base or 0) for each in (first, imported))
    # The two are timed at different moments, so the same work can differ by a factor of 1.6.
    if own * moved >= 0 or abs(moved) < abs(own) / 2:
        return case
    return replace(case, metrics={**case.metrics, FIRST_CALL: replace(first, verdict="unchanged")})
