"""What a whole comparison comes to. The headline, the JSON and the exit status follow from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..base.errors import Exit
from ..base.notices import Notice
from ..base.text import count, some
from ..changes.coverage import Change, ChangedFile
from ..changes.native_diff import RECOMPILED
from .model import INSTRUCTIONS, RESULTS, RETAINED_BYTES, CaseChange, Effect, Metric, Reason

Name = Literal["failed", "regressed", "unproven", "clear"]

NOT_INSPECTED = "not-inspected"
"""The code of the warning that a working case's memory was not measured."""

# With one of these warnings, a slowdown could have gone unseen.
_BLINDING = {
    "no-repository": "no commit was measured",
    "package-unused": "no case uses the package",
    "slow-test": "a test ran out of time only on the head",
    "identical-binaries": "the binaries do not seem to have been rebuilt",
    "debug-build": "torch was built without optimization",
    "cuda-launch-blocking": "the CUDA times include GPU work",
    "gpu-holds-one-process": "the GPU could not hold both sides",
    "different-gpus": "the sides ran on different GPUs",
}
# These blind a comparison of commits. Between two environments, they are what the user compares.
_CONFOUNDING = {
    "different-builds": "the sides are different kinds of build",
    "different-build-flags": "the sides were built with different flags",
    "different-build-commands": "the sides were built by different commands",
    "different-pythons": "the sides ran on different Pythons",
}
_STATUSES = {"failed": Exit.CASE_FAILED, "regressed": Exit.REGRESSION, "unproven": Exit.UNPROVEN}


@dataclass(frozen=True)
class Evidence:
    """The fields of a ``Comparison`` that its outcome rests on."""

    cases: Sequence[CaseChange]
    changes: Sequence[Change] | None
    changed_files: Sequence[ChangedFile]
    import_time: Metric | None
    notices: Sequence[Notice]
    partial: bool
    cases_were_chosen: bool
    of_commits: bool
    label: Callable[[str], str]
    effects: Sequence[Effect] = ()

    @property
    def has_change(self) -> bool:
        return self.changes is None or bool(self.changes or self.changed_files)

    def named(self, cases: Sequence[CaseChange]) -> str:
        return some([self.label(case.id) for case in cases])


@dataclass(frozen=True)
class Ground:
    """One reason for an outcome. ``message`` is a clause, with the user's text in code spans."""

    code: str
    message: str


@dataclass(frozen=True)
class Outcome:
    name: Name
    grounds: tuple[Ground, ...]
    """Why it is not `clear`."""
    gaps: tuple[Ground, ...]
    """What would make it `unproven`, if nothing had got worse."""
    doubts: tuple[Ground, ...]
    """What `--strict` counts too."""
    partial: bool
    nothing_measured: bool
    nothing_decided: bool

    def status(self, strict: bool = False, allow_unproven: bool = False) -> Exit:
        if self.partial:
            return Exit.INTERRUPTED
        status = _STATUSES.get(self.name, Exit.UNPROVEN if strict and self.doubts else Exit.OK)
        if status == Exit.UNPROVEN and self.nothing_measured:
            return Exit.BAD_INPUT
        return Exit.OK if status == Exit.UNPROVEN and allow_unproven else status


def outcome(run: Evidence) -> Outcome:
    decided = any(case.verdict in ("slower", "faster", "unchanged") for case in run.cases)
    decided |= any(case.cost.reason is Reason.POOLED for case in run.cases)
    levels: dict[Name, list[Ground]] = {
        "failed": [*_failures(run)],
        "regressed": [*_regressions(run)],
        "unproven": [*_gaps(run, decided)],
    }
    name: Name = next((name for name, grounds in levels.items() if grounds), "clear")
    measured = any(case.verdict not in ("skipped", "failed") for case in run.cases)
    grounds = tuple(levels.get(name, ()))
    return Outcome(
        name,
        grounds,
        (*levels["unproven"],),
        (*_doubts(run),),
        run.partial,
        not measured,
        not decided,
    )


def _deciding(case: CaseChange) -> list[Metric]:
    """Counts beside a time have had their say in its verdict, and results have a ground apart."""
    others = (each for name, each in case.metrics.items() if name not in (INSTRUCTIONS, RESULTS))
    return [case.cost, *others]


def is_worse(case: CaseChange) -> bool:
    return any(metric.verdict == "slower" for metric in _deciding(case))


def is_undecided(case: CaseChange) -> bool:
    return any(
        m.verdict == "inconclusive" and m.reason is not Reason.POOLED for m in _deciding(case)
    )


def _failures(run: Evidence) -> Iterator[Ground]:
    if broken := [case for case in run.cases if case.cost.is_broken_by_head]:
        yield Ground("broken", f"the head breaks {run.named(broken)}")


def _regressions(run: Evidence) -> Iterator[Ground]:
    if worse := list(filter(is_worse, run.cases)):
        yield Ground("worse", f"the head is worse in {run.named(worse)}")
    slower = (each for each in run.effects if each.overall == "slower")
    if not worse and (names := [name for each in slower for _, name in each.functions]):
        yield Ground("worse", f"the change in {some(names)} makes calls slower")
    if run.import_time and run.import_time.verdict == "slower":
        yield Ground("slower-import", "the import is slower")


def _gaps(run: Evidence, decided: bool) -> Iterator[Ground]:
    if run.partial:
        yield Ground("interrupted", "the run was interrupted")
    if differing := [case for case in run.cases if case.results_differ]:
        yield Ground(
            "results-differ", f"the sides give different results for {run.named(differing)}"
        )
    yield from _not_run(run)
    if not decided:
        yield Ground("nothing-decided", "no case reached a verdict")
    if not run.has_change:
        return
    reached = running(run.cases, run.changes, run.changed_files)
    undecided = [case for case in reached if is_undecided(case) and not case.results_differ]
    if decided and undecided:
        yield Ground("inconclusive", f"there is no verdict on {run.named(undecided)}")
    if lost := list(filter(_is_lost, run.cases)):
        yield Ground("skipped", f"{run.named(lost)} could not be compared")
    if run.import_time and run.import_time.verdict == "inconclusive":
        yield Ground("inconclusive", "there is no verdict on the import")
    warnings = [notice.code for notice in run.notices if notice.level == "warning"]
    unseen = [case for case in reached if case.is_measured and RETAINED_BYTES not in case.metrics]
    if unseen and NOT_INSPECTED in warnings:
        yield Ground(NOT_INSPECTED, f"the memory of {run.named(unseen)} was not measured")
    blinding = {**_BLINDING, **(_CONFOUNDING if run.of_commits else {})}
    yield from (
        Ground(code, blinding[code]) for code in dict.fromkeys(warnings) if code in blinding
    )


def _not_run(run: Evidence) -> Iterator[Ground]:
    changes, files = run.changes or (), run.changed_files
    # A file that no trace can see, such as a stripped library's source, has run if it moved a case.
    moved = bool(files) and any(case.cost.is_finding for case in run.cases)
    ran = (
        moved
        or any(c.cases for c in changes if c.function != RECOMPILED)
        or any(f.cases for f in files)
    )
    if run.cases_were_chosen and ran:
        return
    if functions := [each.name for each in changes if not each.is_timed]:
        yield Ground("not-run", f"no timed call ran the change in {some(functions)}")
    if unknown := [each.file for each in files if not each.cases]:
        yield Ground("not-run", f"no timed call is known to use the change in {some(unknown)}")


def running(
    cases: Sequence[CaseChange], changes: Sequence[Change] | None, files: Sequence[ChangedFile]
) -> list[CaseChange]:
    """Return the cases that run changed code, or that may, because it is not known which do."""
    if changes is None or files:
        return list(cases)
    ids = {case for change in changes for case in change.cases}
    return [case for case in cases if case.id in ids]


def _is_lost(case: CaseChange) -> bool:
    """A case that neither side offers here, such as one for a missing GPU, is no loss."""
    if case.verdict == "skipped":
        return case.cost.reason is Reason.NO_OPERAND or len(case.cost.errors) == 1
    return case.verdict == "failed"


def _doubts(run: Evidence) -> Iterator[Ground]:
    if undecided := list(filter(is_undecided, run.cases)):
        yield Ground("inconclusive", f"{count(len(undecided), 'case')} had no verdict")
    if any(each.lines_not_run or not each.is_timed for each in run.changes or ()):
        yield Ground("not-run", "changed code was not run")
    if run.changes is None or not all(each.cases for each in run.changed_files):
        yield Ground("unknown-coverage", "it is unknown which changed code ran")
    if any(notice.code == NOT_INSPECTED for notice in run.notices):
        yield Ground(NOT_INSPECTED, "a case's memory was not measured")
