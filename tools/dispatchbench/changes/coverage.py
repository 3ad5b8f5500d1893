"""Which cases ran which of the changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..measured.file_watch import READ
from .changed_code import ChangedCode
from .native_diff import RECOMPILED
from .python_diff import ChangedFunction, Statement

LinesRun = Mapping[str, Collection[int]]
"""The lines that a case ran on one side, by the file's path in the repository."""
Traces = Mapping[str, tuple[LinesRun, LinesRun]]
"""For each case, the lines that it ran on the base and on the head."""


@dataclass(frozen=True)
class Change:
    """A changed function, and the cases that ran a changed line of it."""

    file: str
    function: str
    cases: tuple[str, ...]
    at_import: bool = False
    """If set, the code runs at import, and ``cases`` ran a line that uses what it defines."""
    lines_not_run: tuple[int, ...] = ()
    """The head's changed lines that no case ran."""
    base_lines_not_run: tuple[int, ...] = ()
    import_only: bool = False
    """Whether it affects nothing but the import, and that was timed."""

    @property
    def name(self) -> str:
        return f"{self.function} of {self.file}" if self.at_import else self.function

    @property
    def is_timed(self) -> bool:
        """The statements that run at import are unrelated, so each of them must have been used."""
        return self.import_only or (
            bool(self.cases) and not (self.at_import and self.lines_not_run)
        )

    @property
    def is_fully_run(self) -> bool:
        return bool(self.cases) and not (self.lines_not_run or self.base_lines_not_run)

    def swapped(self) -> Change:
        head, base = self.base_lines_not_run, self.lines_not_run
        return replace(self, lines_not_run=head, base_lines_not_run=base)


@dataclass(frozen=True)
class ChangedFile:
    """A changed file that is not Python, and the cases that are known to run a changed line."""

    file: str
    native: bool
    cases: tuple[str, ...]


Covered = TypeVar("Covered", Change, ChangedFile)


def _ran(statement: Statement, file: str, lines: LinesRun) -> bool:
    if not statement.shown_by.isdisjoint(lines.get(file, ())):
        return True
    return any(line in lines.get(other, ()) for other, line in statement.elsewhere)


def changes(code: ChangedCode, traces: Traces, import_is_timed: bool = False) -> tuple[Change, ...]:
    found = (
        _change(file, function, traces, import_is_timed)
        for file, functions in code.functions.items()
        for function in functions
    )
    # Nobody wrote that change, so it matters only to the cases that run it.
    return tuple(each for each in found if each.cases or each.function != RECOMPILED)


def _change(file: str, function: ChangedFunction, traces: Traces, import_is_timed: bool) -> Change:
    cases: set[str] = set()
    not_run, needed = [], 0
    for side, statements in enumerate((function.base, function.head)):
        missed = set()
        for statement in statements:
            ran = {case for case, lines in traces.items() if _ran(statement, file, lines[side])}
            if not (statement.import_only and import_is_timed):
                needed += 1
                missed |= set() if ran else {statement.line}
            cases |= ran
        not_run.append(tuple(sorted(missed)))
    if not cases and all(each.guard for each in (*function.base, *function.head)):
        # Only error branches changed. A case that passes them by shows what they cost.
        for side, statements in enumerate((function.base, function.head)):
            guards = {line for statement in statements for line in statement.guard}
            cases |= {c for c, lines in traces.items() if guards & {*lines[side].get(file, ())}}
    ordered = tuple(case for case in traces if case in cases)
    import_only = bool(function.base or function.head) and not needed
    return Change(
        file, function.name, ordered, function.at_import, not_run[1], not_run[0], import_only
    )


def cases_that_run(code: ChangedCode | None, traces: Traces) -> set[str]:
    return {case for change in changes(code, traces) for case in change.cases} if code else set()


def functions_by_case(found: Sequence[Change]) -> dict[str, frozenset[str]]:
    cases = {case for change in found for case in change.cases}
    return {case: frozenset(each.name for each in found if case in each.cases) for case in cases}


@dataclass(frozen=True)
class Reach:
    untouched: set[str]
    """The cases whose timed calls run none of the change."""
    affected: list[str]
    """The cases whose first calls, memory or results it could still affect."""


def reach(code: ChangedCode | None, cases: Sequence[str], traces: Traces) -> Reach:
    """No trace shows what an untraced file affects, or code that no timed call runs."""
    if code is None or code.others:
        return Reach(set(), [*cases])
    running, found = cases_that_run(code, traces), changes(code, traces)
    is_hidden = any(each.at_import or not each.is_fully_run for each in found)
    return Reach({*cases} - running, [case for case in cases if is_hidden or case in running])


def changed_files(code: ChangedCode | None, traces: Traces) -> tuple[ChangedFile, ...]:
    if code is None:
        return ()

    def cases(file: str) -> Iterable[str]:
        lines = {line for f in code.compiled.functions.get(file, ()) for line in _lines(f)} or {
            READ
        }
        return (c for c, runs in traces.items() if any(lines & {*r.get(file, ())} for r in runs))

    files = sorted(code.others | (code.native & code.compiled.functions.keys()))
    return tuple(ChangedFile(file, file in code.native, (*cases(file),)) for file in files)


def _lines(function: ChangedFunction) -> Iterable[int]:
    return (statement.line for statement in (*function.base, *function.head))


def merged(runs: Sequence[Sequence[Covered]], shown: Sequence[set[str]]) -> tuple[Covered, ...]:
    """Combine several runs of one pair of commits, counting only the ``shown`` cases of each."""
    latest: dict[tuple[str, str], Covered] = {}
    cases: dict[tuple[str, str], list[str]] = defaultdict(list)
    for run, ids in zip(runs, shown, strict=True):
        for each in run:
            name = each.file, getattr(each, "function", "")
            latest[name] = each
            cases[name] += filter(ids.__contains__, each.cases)
    return tuple(_with_cases(latest[name], cases[name]) for name in latest)


def _with_cases(covered: Covered, cases: list[str]) -> Covered:
    return replace(covered, cases=tuple(cases))
