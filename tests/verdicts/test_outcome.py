"""What a comparison comes to, and that every output says the same."""

from dataclasses import replace

import pytest

from dispatchbench.base.notices import Notice
from dispatchbench.changes.coverage import Change, ChangedFile
from dispatchbench.store.comparison_json import from_json, to_json
from dispatchbench.verdicts.model import Metric, Reason

from ..builders import case_change, comparison


def timed(case_id, verdict, **metrics):
    delta = {"slower": 300, "faster": -300}.get(verdict, 0)
    return case_change(
        case_id, verdict, 1000, 1000 + delta, delta, delta - 50, delta + 50, metrics=metrics
    )


def ran(*cases, **fields):
    return Change("lib/core.py", "hook", cases, **fields)


A, B = "add/T/cpu", "mul/T/cpu"
SAME, UNSURE = timed(A, "unchanged"), timed(B, "inconclusive")
BROKEN = case_change(B, "failed", errors={"head": "ValueError"})
UNUSED = Change("lib/core.py", "unused", ())
OTHER_VALUE = Metric("inconclusive", details=("value", "3", "1"))
NO_OPERAND = case_change(B, "skipped", errors="the head rejects our guess")
NO_OPERAND = replace(NO_OPERAND, cost=replace(NO_OPERAND.cost, reason=Reason.NO_OPERAND))


def run(cases, changes=(), **fields):
    return replace(comparison(cases), changes=changes and tuple(changes), **fields)


RUNS = {
    "a comment": (run([SAME, UNSURE]), "clear"),
    "a harmless change": (run([SAME], [ran(A)]), "clear"),
    "a speedup": (run([timed(A, "faster")], [ran(A)]), "clear"),
    "noise in an unrelated case": (run([SAME, UNSURE], [ran(A)]), "clear"),
    "an error branch": (run([SAME], [ran(A, lines_not_run=(7,))]), "clear"),
    "a missing GPU": (
        run([SAME, case_change(B, "skipped", errors="no CUDA")], [ran(A)]),
        "clear",
    ),
    "chosen cases that run part of it": (
        run([SAME], [ran(A), UNUSED], cases_were_chosen=True),
        "clear",
    ),
    "chosen cases that run none of it": (
        run([SAME], [UNUSED], cases_were_chosen=True),
        "unproven not-run",
    ),
    "a function that no case runs": (run([SAME], [ran(A), UNUSED]), "unproven not-run"),
    "a speedup beside it": (run([timed(A, "faster")], [ran(A), UNUSED]), "unproven not-run"),
    "a data file": (
        run([SAME], changed_files=(ChangedFile("lib/table.json", False, ()),)),
        "unproven not-run",
    ),
    "a chosen case that a native change moved": (
        run(
            [timed(A, "faster")],
            changed_files=(ChangedFile("a.cpp", True, ()),),
            cases_were_chosen=True,
        ),
        "clear",
    ),
    "noise in a case that runs it": (run([SAME, UNSURE], [ran(A, B)]), "unproven inconclusive"),
    "noise between environments": (run([SAME, UNSURE], None), "unproven inconclusive"),
    "only noise": (run([UNSURE]), "unproven nothing-decided"),
    "another result": (
        run([timed(A, "unchanged", results=OTHER_VALUE)], [ran(A)]),
        "unproven results-differ",
    ),
    "a rejected guess": (run([SAME, NO_OPERAND], [ran(A)]), "unproven skipped"),
    "a case that never worked": (
        run([SAME, case_change(B, "failed", errors="ValueError")], [ran(A)]),
        "unproven skipped",
    ),
    "stale binaries": (
        run([SAME], None, notices=(Notice("identical-binaries", "They match.", "Rebuild."),)),
        "unproven identical-binaries",
    ),
    "a slowdown": (run([timed(A, "slower")], [ran(A), UNUSED]), "regressed worse"),
    "a leak": (
        run([timed(A, "unchanged", retained_bytes=Metric("slower", 0, 80))], [ran(A)]),
        "regressed worse",
    ),
    "a slow import": (
        run([SAME], [ran(A)], import_time=Metric("slower", 2e6, 2e9)),
        "regressed slower-import",
    ),
    "a crash": (run([timed(A, "slower"), BROKEN], [ran(A)]), "failed broken"),
    "only a crash": (run([BROKEN], [ran()]), "failed broken"),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_outcome_decides_the_status_and_survives_storage(name):
    result, expected = RUNS[name]
    outcome, *codes = expected.split()
    document = to_json(result)
    assert document["outcome"] == outcome
    assert [reason["code"] for reason in document["outcome_reasons"]] == codes
    assert from_json(document).outcome == result.outcome
    status = {"clear": 0, "regressed": 1, "failed": 3, "unproven": 4}[outcome]
    assert result.outcome.status() == status
    assert result.outcome.status(allow_unproven=True) == status % 4


def test_strict_also_counts_noise_and_lines_that_leave_a_run_clear():
    names = ("a harmless change", "noise in an unrelated case", "an error branch")
    assert [RUNS[name][0].outcome.status(strict=True) for name in names] == [0, 4, 4]


def test_allowing_unproven_excuses_neither_an_empty_run_nor_an_interrupted_one():
    empty = run([case_change(A, "skipped", errors="no CUDA")])
    assert empty.outcome.status(allow_unproven=True) == 2
    assert run([SAME], partial=True).outcome.status(allow_unproven=True) == 130
