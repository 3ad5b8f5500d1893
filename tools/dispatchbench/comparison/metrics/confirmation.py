"""Counting instructions after two builds were timed, where a verdict or its cause needs that."""

import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from ...base.errors import RemediableError
from ...base.notices import Notice
from ...base.text import some
from ...instruments.callgrind.both_sides import count_sides
from ...instruments.callgrind.valgrind import BLOCKS, Valgrind, uncountable
from ...render.progress import Watch
from ...verdicts.model import CaseChange, Reason, largest_first
from ...verdicts.schedule import Schedule
from ...verdicts.two_builds import (
    LINK_ORDER,
    is_confirmed,
    is_small_finding,
    with_counts,
    without_counts,
)
from ...verdicts.verdict import Verdict
from ..job import Job
from ..model import Comparison
from ..options import Options

# Counts of this many cases vouch for the others that run the same edits and moved the same way.
_WITNESSES = 2


def confirmed(
    timed: Comparison, job: Job, schedule: Schedule, options: Options, watch: Watch
) -> Comparison:
    wanted = (c for c in timed.cases if _needs_count(c, job, options))
    left = {case.id for case in wanted if not uncountable(job.head.cases[case.id])}
    remedy = "Confirm them with `--instrument instructions`, which counts eager CPU cases."
    try:
        # Starting valgrind takes half a minute, so a second round counts all that is still open.
        for choose in (_first_round, _still_open) if options.count else ():
            if (cases := choose(timed.cases, left, job)) and not timed.partial:
                timed = _counted(timed, cases, job, schedule, options.timeout_s, watch)
                left -= {*cases}
    except RemediableError as error:
        remedy = error.cause  # Its own remedy is advice for `--instrument instructions`.
    judged = tuple(
        without_counts(
            case, schedule.rule, _vouched(case, timed.cases, job), case.id in job.untouched
        )
        for case in timed.cases
    )
    return replace(timed, cases=judged, notices=(*timed.notices, *_notices(judged, remedy)))


def _needs_count(case: CaseChange, job: Job, options: Options) -> bool:
    cost = case.cost
    if case.id in job.untouched:
        return cost.verdict == "slower" or (cost.is_finding and not is_small_finding(cost, True))
    if cost.verdict == "inconclusive":
        return not options.quick and cost.low is not None
    return is_small_finding(cost) or (options.profile and cost.is_finding)


def _first_round(cases: Sequence[CaseChange], left: Container[str], job: Job) -> list[str]:
    """Take the largest findings of each edit. Without a slowdown, take the undecided cases too."""
    places, chosen = Counter[object](), []
    for case in largest_first(c for c in cases if c.id in left and c.cost.is_finding):
        edits = job.edits.get(case.id)
        places[case.verdict, edits] += 1
        # A third case spares a second round if one count fails to confirm.
        chosen += [case] * (not edits or places[case.verdict, edits] <= _WITNESSES + 1)
    alike = Counter(job.edits[c.id] for c in chosen if c.verdict == "slower" and c.id in job.edits)
    undecided = (c for c in cases if c.id in left and not c.cost.is_finding)
    is_slower = max(alike.values(), default=0) >= _WITNESSES
    return [case.id for case in (*chosen, *(() if is_slower else undecided))]


def _still_open(cases: Sequence[CaseChange], left: Container[str], job: Job) -> list[str]:
    """After a confirmed slowdown, the outcome does not wait for any other case."""
    if any(is_confirmed(case) and case.verdict == "slower" for case in cases):
        return []
    return [c.id for c in cases if c.id in left and c.verdict not in _vouched(c, cases, job)]


def _vouched(case: CaseChange, cases: Sequence[CaseChange], job: Job) -> set[Verdict]:
    own = job.edits.get(case.id)
    alike = Counter(
        c.verdict for c in cases if own and job.edits.get(c.id) == own and is_confirmed(c)
    )
    return {verdict for verdict, number in alike.items() if number >= _WITNESSES}


def _counted(
    timed: Comparison, ids: list[str], job: Job, schedule: Schedule, timeout_s: float, watch: Watch
) -> Comparison:
    def counting(done: float, state: str) -> None:
        watch(done, f"counting instructions: {state}")

    valgrind, sides, started = Valgrind.find(), (job.base, job.head), time.monotonic()
    counted = count_sides(valgrind, sides, ids, BLOCKS, timeout_s, counting)
    old, new = counted.counts.values()
    cases = (
        with_counts(case, schedule.estimates[case.id], old[case.id], new[case.id], schedule.rule)
        if case.id in old and case.id in new
        else case
        for case in timed.cases
    )
    assert timed.pairing is not None
    seconds = timed.pairing.counting_seconds + time.monotonic() - started
    pairing = replace(timed.pairing, counting_seconds=seconds)
    checked = replace(timed, cases=tuple(cases), pairing=pairing)
    return checked.interrupted() if counted.interrupted else checked


def _notices(cases: Sequence[CaseChange], remedy: str) -> Iterator[Notice]:
    undecided = [case for case in cases if case.verdict == "inconclusive"]
    if unchecked := [case.id for case in undecided if case.cost.reason is Reason.UNCOUNTED]:
        message = f"The time of {some(unchecked)} changed by under 10%, and no count confirms that."
        yield Notice("not-counted", f"{message} {LINK_ORDER}", remedy)
    if withheld := [case.id for case in undecided if case.cost.reason is Reason.NOT_CONFIRMED]:
        message = (
            f"The time of {some(withheld)} changed, but the instruction count did not follow. "
            f"{LINK_ORDER}"
        )
        remedy = "The change may still be real if it comes from a lock, an atomic or a cache miss."
        yield Notice("not-confirmed", message, remedy)
