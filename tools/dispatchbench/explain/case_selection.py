"""Choosing the changed cases to profile, and finding the other cases that a profile explains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..base.case_id import CaseId
from ..verdicts.model import CaseChange

# A case that changed by more than this many times as much for each call has another cause too.
_MOST_TIMES = 2


@dataclass(frozen=True)
class SharedFrame:
    """A frame that explains the profiled cases' change, and all the cases that it explains."""

    name: str
    profiled: list[str]
    cases: list[str]


def has_native_cause(case: CaseChange) -> bool:
    found = case.explanation.causes if case.explanation else ()
    return bool(found) and found[0].kind != "python"


def unexplained(cases: Sequence[CaseChange]) -> list[CaseChange]:
    """Return the findings that instruction counts have not traced to native functions."""
    return [case for case in cases if case.cost.is_finding and not has_native_cause(case)]


def next_to_profile(left: Sequence[CaseChange], taken: Sequence[CaseChange]) -> CaseChange:
    """Choose the largest change, in the direction that has had fewer. Slowdowns come first.

    Overlapping intervals count as a tie. That goes to the case least like those already taken,
    because it may have another cause, and then to the first in the catalog, which is the simplest.
    """
    verdicts = [case.verdict for case in taken]
    verdict = min({case.verdict for case in left}, key=lambda v: (verdicts.count(v), v != "slower"))
    cases = [case for case in left if case.verdict == verdict]

    def sizes(case: CaseChange) -> list[float]:
        return sorted(
            abs(end or 0) / (case.cost.base or 1) for end in (case.cost.low, case.cost.high)
        )

    def similarity(case: CaseChange) -> int:
        return sum(len({*CaseId.parse(case.id)} & {*CaseId.parse(other.id)}) for other in taken)

    surely = max(sizes(case)[0] for case in cases)
    return min((case for case in cases if sizes(case)[1] >= surely), key=similarity)


def leading_frame(case: CaseChange) -> str | None:
    """Return the finding that changed most in the case's direction."""
    findings = (
        f for f in case.frames or () if f.finding and f.self_change * (case.cost.delta or 0) > 0
    )
    return next((frame.name for frame in findings), None)


def shares_cause(
    profiled: CaseChange, other: CaseChange, calls: Mapping[str, Mapping[str, float]]
) -> bool:
    """``calls`` has, for each case, how often it calls each function on the busier side."""
    frame = leading_frame(profiled) or ""
    own, theirs = (calls.get(case.id, {}).get(frame, 0) for case in (profiled, other))
    if not (own and theirs and other.verdict == profiled.verdict):
        return False
    return abs(other.cost.delta or 0) <= _MOST_TIMES * abs(profiled.cost.delta or 0) * max(
        theirs / own, 1
    )
