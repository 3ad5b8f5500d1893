"""Counting instructions after two builds were timed, where a verdict or its cause needs that."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...base.errors import RemediableError
from ...base.notices import Notice
from ...base.text import some
from ...instruments.callgrind.both_sides import count_sides
from ...instruments.callgrind.valgrind import BLOCKS, Valgrind, uncountable
from ...render.progress import Watch
from ...verdicts.model import CaseChange, Metric, Reason
from ...verdicts.schedule import Schedule
from ...verdicts.two_builds import LINK_ORDER, is_small_finding, with_counts, without_counts
from ..job import Job
from ..model import Comparison
from ..options import Options


def confirmed(
    timed: Comparison, job: Job, schedule: Schedule, options: Options, watch: Watch
) -> Comparison:
    wanted = (case.id for case in timed.cases if _needs_count(case.cost, options))
    cases = [case for case in wanted if not uncountable(job.head.cases[case])]
    remedy = "Confirm them with `--instrument instructions`, which counts eager CPU cases."
    if cases and options.count and not timed.partial:
        try:
            timed = _counted(timed, cases, job, schedule, options.timeout_s, watch)
        except RemediableError as error:
            remedy = error.cause  # Its own remedy is advice for `--instrument instructions`.
    judged = tuple(without_counts(case, schedule.rule) for case in timed.cases)
    return replace(timed, cases=judged, notices=(*timed.notices, *_notices(judged, remedy)))


def _needs_count(cost: Metric, options: Options) -> bool:
    if cost.verdict == "inconclusive":
        return not options.quick and cost.low is not None
    return is_small_finding(cost) or (options.profile and cost.is_finding)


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
    checked = replace(
        timed,
        cases=tuple(cases),
        pairing=replace(timed.pairing, counting_seconds=time.monotonic() - started),
    )
    return checked.interrupted() if counted.interrupted else checked


def _notices(cases: Sequence[CaseChange], remedy: str) -> Iterator[Notice]:
    undecided = [case for case in cases if case.verdict == "inconclusive"]
    if unchecked := [case.id for case in undecided if case.cost.reason is Reason.UNCOUNTED]:
        message = f"The time of {some(unchecked)} changed by under 10%, and no count confirms that."
        yield Notice("not-counted", f"{message} {LINK_ORDER}", remedy)
    if withheld := [case.id for case in undecided if case.cost.reason is Reason.NOT_CONFIRMED]:
        message = (
            f"The time of {some(withheld)} changed by under 10%, but the instruction count did not "
            f"follow. {LINK_ORDER}"
        )
        remedy = "The change may still be real if it comes from a lock, an atomic or a cache miss."
        yield Notice("not-confirmed", message, remedy)
