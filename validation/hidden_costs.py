"""The parts of the validation on coverage, memory, first calls and short calls."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from dispatchbench.store import comparison_json
from dispatchbench.verdicts.model import (
    CYCLE_OBJECTS,
    FIRST_CALL,
    RETAINED_BYTES,
    CaseChange,
)
from dispatchbench.verdicts.outcome import is_worse

from . import library_repo
from .figures import Figure, other_core, span, tally
from .workspace import Workspace, library_checkout

_ADD, _SHORT = "add/metres/cpu", "is_metres/metres/cpu"


class _Run:
    """One `asv continuous`, and its `dispatchbench report`."""

    def __init__(self, user: Workspace, repo: Path, head: str, busy: bool, *flags: str) -> None:
        with other_core(busy):
            done = user.run("asv", "continuous", "base", head, *flags, cwd=repo)
        report = user.run("dispatchbench", "report", "base", head, "--format=json", cwd=repo)
        if not report.stdout:
            sys.exit(f"asv continuous base {head} failed:\n{done.stdout}{done.stderr}")
        self.printed, self.statuses = done.stdout, (done.returncode, report.returncode)
        self.comparison = comparison_json.from_json(json.loads(report.stdout))
        self.cases: dict[str, CaseChange] = {case.id: case for case in self.comparison.cases}
        self.regressed = {case.id for case in self.comparison.cases if is_worse(case)}

    @property
    def is_quiet(self) -> bool:
        measured = [case for case in self.cases.values() if case.verdict != "skipped"]
        # A case that runs none of the change is only screened, and need not be inspected.
        running = {case for change in self.comparison.changes or () for case in change.cases}
        status = 4 if self.comparison.changes_not_run else 0
        return (
            self.statuses == (status, status)
            and not self.comparison.having("slower", "faster")
            and all(
                case.has("unchanged", name)
                for case in measured
                for name in (FIRST_CALL, RETAINED_BYTES, CYCLE_OBJECTS)
                if name in case.metrics or case.id in running
            )
        )

    def finds_only(self, case: str) -> bool:
        return self.statuses == (1, 1) and self.regressed == {case}


_RIGHT: dict[str, Callable[[_Run], bool]] = {
    "noop": lambda run: run.is_quiet and run.comparison.changes == (),
    "cycle": lambda run: (
        run.finds_only(_ADD)
        and run.cases[_ADD].verdict != "faster"
        and run.cases[_ADD].has("slower", CYCLE_OBJECTS)
    ),
    "leak": lambda run: (
        run.finds_only(_ADD)
        and run.cases[_ADD].verdict == "slower"
        and run.cases[_ADD].has("slower", RETAINED_BYTES)
    ),
    "last-call-cache": lambda run: (
        run.cases[_ADD].verdict in ("slower", "unchanged", "inconclusive")
    ),
    "first-call": lambda run: run.finds_only(_ADD) and run.cases[_ADD].has("slower", FIRST_CALL),
    "sibling": lambda run: run.finds_only(_ADD) and run.cases[_ADD].verdict == "slower",
    "short-call": lambda run: run.finds_only(_SHORT) and run.cases[_SHORT].verdict == "slower",
    "never-run": lambda run: (
        run.is_quiet
        and [change.function for change in run.comparison.changes_not_run] == ["in_feet"]
        and "`in_feet`" in run.printed.partition("<details>")[0]
    ),
    "renamed": lambda run: run.statuses == (2, 3) and run.cases[_ADD].verdict == "failed",
}


def _library_run(beside: Path, head: str, busy: bool, *flags: str) -> _Run:
    repo, user = library_checkout(beside, library_repo.PACKAGE, library_repo.make)
    return _Run(user, repo, head, busy, *flags)


def library(repo: Path) -> Iterator[Figure]:
    for tag, is_right in _RIGHT.items():
        flags = ("-b", "/metres/cpu") * (tag != "noop")
        # These changes in time are near the floor, so a run would use all of its time.
        flags += ("-a", "rounds=8") * (tag in ("cycle", "last-call-cache"))
        loads = (False, tag in ("noop", "cycle")) * 5
        runs = [_library_run(repo.parent, tag, busy, *flags) for busy in loads]
        for run in (run for run in runs if not is_right(run)):
            print(run.printed, file=sys.stderr)
        yield tally(f"{tag}: right", [is_right(run) for run in runs])
        cases = [run.cases[_SHORT if tag == "short-call" else _ADD] for run in runs]
        if tag != "renamed":
            verdicts = ", ".join(sorted({case.verdict for case in cases}))
            yield Figure(
                f"{tag}: time", f"{span([c.cost.share for c in cases], '+.1%')}, {verdicts}"
            )
            heads = {
                words: [(c.metrics[name].head or 0) / per for c in cases if name in c.metrics]
                for words, name, per in (
                    ("first call, ms", FIRST_CALL, 1e6),
                    ("bytes", RETAINED_BYTES, 1),
                    ("objects in cycles", CYCLE_OBJECTS, 1),
                )
            }
            spans = (f"{name} {span(values, ',.0f')}" for name, values in heads.items() if values)
            yield Figure(f"{tag}: on the head", "; ".join(spans))
