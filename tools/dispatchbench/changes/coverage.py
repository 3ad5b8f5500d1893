"""Which cases ran which of the changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from .changed_code import ChangedCode
from .python_diff import Statement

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


@dataclass(frozen=True)
class ChangedFile:
    """A changed file that is not Python, and the cases that are known to run a changed line."""

    file: str
    native: bool
    cases: tuple[str, ...]


Covered = TypeVar("Covered", Change, ChangedFile)


def _ran(statements: Iterable[Statement], lines: Iterable[int]) -> bool:
    return any(not statement.shown_by.isdisjoint(lines) for statement in statements)


def changes(code: ChangedCode, traces: Traces) -> tuple[Change, ...]:
    found = []
    for file, functions in code.python.items():
        in_file = {c: (old.get(file, ()), new.get(file, ())) for c, (old, new) in traces.items()}
        in_file = {case: lines for case, lines in in_file.items() if any(lines)}
        on_head = {line for _, lines in in_file.values() for line in lines}
        for function in functions:
            cases = (
                case
                for case, (old, new) in in_file.items()
                if _ran(function.base, old) or _ran(function.head, new)
            )
            not_run = sorted({s.line for s in function.head if not _ran([s], on_head)})
            found.append(Change(file, function.name, (*cases,), function.at_import, (*not_run,)))
    return tuple(found)


def cases_that_run(code: ChangedCode | None, traces: Traces) -> set[str]:
    return {case for change in changes(code, traces) for case in change.cases} if code else set()


def changed_files(code: ChangedCode | None, counted: Traces) -> tuple[ChangedFile, ...]:
    if code is None:
        return ()

    def cases(file: str) -> Iterable[str]:
        for case, sides in counted.items():
            both = zip(code.others[file], sides, strict=True)
            if any(not changed.isdisjoint(run.get(file, ())) for changed, run in both):
                yield case

    return tuple(ChangedFile(file, file in code.native, (*cases(file),)) for file in code.others)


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
