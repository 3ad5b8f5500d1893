"""Checking the times of two builds against their instruction counts.

Where the linker puts each function changes a call's time, by the same amount in every pair. No
number of pairs can tell that from the effect of a change, but it does not affect a count.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import some
from ..comparison.metrics.cost import Watch
from ..comparison.metrics.schedule import Schedule
from ..instruments.callgrind import attribution
from ..instruments.callgrind.counts import Count
from ..instruments.callgrind.valgrind import (
    BLOCKS,
    CALLS,
    Counter,
    Valgrind,
    count_at_once,
    uncountable,
)
from ..instruments.timing.trials import Estimate
from ..profiles.frames import frame_changes
from ..profiles.model import Profile
from ..report.method import LINK_ORDER
from ..targets.side import Side
from . import count_rule as counted
from .model import CaseChange, InstructionCounts, LinesRun
from .statistics import Interval
from .time_rule import BY_INSTRUCTIONS, CONFIRMED, NOT_CONFIRMED, UNEVEN, Rule, final_interval
from .verdict import Margin, judge

# Layout alone can change a call's time by this much: see docs/method.md.
LINK_ORDER_SHARE = 0.1
_COUNT_THEM = "Confirm them with `--instrument instructions`, which counts eager CPU cases."


@dataclass(frozen=True)
class Request:
    inconclusive: bool
    """Whether to count the inconclusive cases, and not only the findings."""
    explain: bool
    timeout_s: float
    native_files: Collection[str] = ()


@dataclass
class Checked:
    changes: dict[str, CaseChange]
    notices: list[Notice] = field(default_factory=list)
    profiles: dict[str, tuple[Profile, Profile]] = field(default_factory=dict)
    native_lines: dict[str, tuple[LinesRun, LinesRun]] = field(default_factory=dict)
    seconds: float = 0.0
    interrupted: bool = False


def check(
    sides: tuple[Side, Side], timed: Schedule, request: Request | None, watch: Watch
) -> Checked:
    """Count the cases whose verdict or cause needs it. Without a ``request``, count none."""
    checked, remedy = Checked(dict(timed.changes)), _COUNT_THEM
    try:
        if request:
            _count(sides, timed, request, watch, checked)
    except InputError as error:
        # Its first sentence is the cause, and the rest is advice for `--instrument instructions`.
        remedy = f"{str(error).partition('. ')[0]}."
    checked.notices = _notices(list(checked.changes.values()), remedy)
    return checked


def _count(
    sides: tuple[Side, Side], timed: Schedule, request: Request, watch: Watch, into: Checked
) -> None:
    wanted = (case.id for case in timed.changes.values() if _needs_count(case, request))
    if not (cases := [case for case in wanted if not uncountable(sides[1].cases[case])]):
        return
    valgrind, started = Valgrind.find(), time.monotonic()
    counters = [
        Counter(valgrind, side, cases, CALLS, BLOCKS, request.timeout_s, True, request.native_files)
        for side in sides
    ]
    try:
        count_at_once(counters, lambda done, state: watch(done, f"counting instructions: {state}"))
    except KeyboardInterrupt:
        into.interrupted = True
    into.seconds = time.monotonic() - started
    for case in [case for case in cases if all(case in each.counts for each in counters)]:
        base, head = attribution.matched(*(counter.counts[case] for counter in counters))
        change = with_count(timed.changes[case], timed.estimates[case], base, head, timed.rule)
        if request.explain and _counts_explain(change):
            change = _explained(change, base, head)
            into.profiles[case] = base.profile, head.profile
        into.changes[case] = change
        into.native_lines[case] = counters[0].lines[case], counters[1].lines[case]


def with_count(
    timed: CaseChange, pairs: Sequence[Estimate], base: Count, head: Count, rule: Rule
) -> CaseChange:
    """Let the counts confirm or withhold a small finding, and decide what timing could not."""
    assert timed.base is not None
    assert timed.delta is not None
    count = counted.change(timed.id, base, head, counted.THRESHOLD, with_frames=False)
    if count.reason == counted.VARIES or count.base is None or count.head is None:
        return _withheld(timed, rule) if _is_small_finding(timed) else timed
    timed = replace(timed, instructions=InstructionCounts(count.base, count.head))
    time_of = timed.base or 0.0, timed.delta or 0.0
    if _is_small_finding(timed) and timed.verdict != count.verdict:
        return _withheld(timed, rule)
    if timed.verdict != "inconclusive" or timed.low is None or timed.reason == UNEVEN:
        return timed

    # Identical code never changes a count, so this interval need not allow for the other cases.
    interval = final_interval(pairs)
    verdict = judge(*time_of, interval, rule.margin, factor=rule.factor)
    if verdict == count.verdict and verdict in ("slower", "faster"):
        return replace(
            timed, verdict=verdict, low=interval.low, high=interval.high, reason=CONFIRMED
        )
    margin = Margin(counted.THRESHOLD.amount, rule.margin.share or rule.margin.amount / time_of[0])
    same_work = count.bound_share * count.base <= margin.at(count.base)
    if same_work and verdict not in ("slower", "faster") and timed.bound_share < LINK_ORDER_SHARE:
        return replace(timed, verdict="unchanged", reason=BY_INSTRUCTIONS)
    return timed


def _withheld(timed: CaseChange, rule: Rule) -> CaseChange:
    interval = Interval(min(timed.low or 0.0, 0.0), max(timed.high or 0.0, 0.0))
    verdict = judge(timed.base or 0.0, timed.delta or 0.0, interval, rule.margin)
    return replace(
        timed, verdict=verdict, low=interval.low, high=interval.high, reason=NOT_CONFIRMED
    )


def _needs_count(case: CaseChange, request: Request) -> bool:
    if case.verdict == "inconclusive":
        return request.inconclusive and case.low is not None
    return _is_small_finding(case) or (request.explain and case.verdict in ("slower", "faster"))


def _is_small_finding(case: CaseChange) -> bool:
    return case.verdict in ("slower", "faster") and abs(case.share) < LINK_ORDER_SHARE


def _counts_explain(case: CaseChange) -> bool:
    """Check that a finding's count moved the same way, and by more than counts vary."""
    if case.verdict not in ("slower", "faster") or (counts := case.instructions) is None:
        return False
    change = counts.head - counts.base
    return change * case.share > 0 and abs(change) >= counted.THRESHOLD.at(counts.base)


def _explained(case: CaseChange, base: Count, head: Count) -> CaseChange:
    """Add the causes, and each function's time as estimated from its share of the instructions."""
    explanation = attribution.explain(base, head)
    shown = {cause.name for cause in explanation.causes}
    old, new = attribution.owners(base, head)
    frames = frame_changes(old.scaled_to(case.base or 0.0), new.scaled_to(case.head or 0.0))
    return replace(
        case,
        explanation=explanation,
        frames=tuple(replace(frame, finding=frame.name in shown) for frame in frames),
        bytecodes=counted.bytecode_changes(base, head),
    )


def _notices(cases: list[CaseChange], remedy: str) -> list[Notice]:
    notices = []
    if unchecked := [c.id for c in cases if _is_small_finding(c) and c.instructions is None]:
        message = (
            f"The small changes in {some(unchecked)} are not confirmed by instruction counts. "
            + LINK_ORDER
        )
        notices.append(Notice("not-counted", message, remedy))
    withheld = [c.id for c in cases if (c.verdict, c.reason) == ("inconclusive", NOT_CONFIRMED)]
    if withheld:
        message = (
            f"The time of {some(withheld)} changed by under 10%, but the instruction count did not "
            f"follow. {LINK_ORDER}"
        )
        remedy = "The change may still be real if it comes from a lock, an atomic or a cache miss."
        notices.append(Notice("not-confirmed", message, remedy))
    return notices
