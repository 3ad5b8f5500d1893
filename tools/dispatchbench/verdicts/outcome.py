"""What a whole comparison comes to: whether anything got worse, and the exit status."""

from collections.abc import Sequence
from enum import Enum

from ..base.errors import Exit
from ..base.notices import Notice
from ..changes.coverage import Change, ChangedFile
from .model import INSTRUCTIONS, CaseChange, Metric

NOT_INSPECTED = "not-inspected"
"""The code of the warning that a working case's memory was not measured."""


class Doubt(Enum):
    """A way in which a run could have missed a slowdown. `--strict` allows none."""

    INCONCLUSIVE = "a case is inconclusive"
    NOT_RUN = "changed code was not run"
    UNKNOWN_COVERAGE = "it is unknown which changed code ran"
    NOT_INSPECTED = "a case's memory was not measured"


def _deciding(case: CaseChange) -> list[Metric]:
    """Counts that were taken beside a time have had their say in its verdict."""
    return [case.cost, *(each for name, each in case.metrics.items() if name != INSTRUCTIONS)]


def is_worse(case: CaseChange) -> bool:
    return any(metric.verdict == "slower" for metric in _deciding(case))


def nothing_measured(cases: Sequence[CaseChange]) -> bool:
    return all(case.verdict == "skipped" for case in cases)


def doubts(
    cases: Sequence[CaseChange],
    changes: Sequence[Change] | None,
    files: Sequence[ChangedFile],
    notices: Sequence[Notice],
) -> list[Doubt]:
    found = {
        Doubt.INCONCLUSIVE: any(m.verdict == "inconclusive" for c in cases for m in _deciding(c)),
        Doubt.NOT_RUN: any(each.lines_not_run or not each.cases for each in changes or ()),
        Doubt.UNKNOWN_COVERAGE: changes is None or not all(each.cases for each in files),
        Doubt.NOT_INSPECTED: any(notice.code == NOT_INSPECTED for notice in notices),
    }
    return [doubt for doubt, applies in found.items() if applies]


def status(cases: Sequence[CaseChange], partial: bool, counted: Sequence[Doubt]) -> Exit:
    if partial:
        return Exit.INTERRUPTED
    if any(case.verdict == "failed" for case in cases):
        return Exit.CASE_FAILED
    if nothing_measured(cases):
        return Exit.BAD_INPUT
    if any(map(is_worse, cases)):
        return Exit.REGRESSION
    return Exit.UNPROVEN if counted else Exit.OK
