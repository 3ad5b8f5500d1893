"""The parts of the validation that run `asv continuous`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from dispatchbench.comparison.model import Comparison
from dispatchbench.store import comparison_json
from dispatchbench.store.asv.lookup import newest_notes
from dispatchbench.store.asv.notes import RoundNote
from dispatchbench.verdicts.model import CaseChange, Reason

from .figures import CASE, Figure, other_core, span, tally
from .paired import cases_through, quiet
from .workspace import Workspace, flagged

# Whether the other core is kept busy, for each run.
_LOADS = (False, True) * 5
# Under `asv continuous`, asv's table has this many findings in each direction.
_TABLE_ROWS = 8
_MONAI = ("5fb767ce1", "225fda490")


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    seconds: float
    comparison: Comparison
    """As `dispatchbench report` gives it afterwards."""
    agreed: bool
    """Whether asv's table and status, `asv compare` and `report` all said the same."""

    def case(self, case_id: str) -> CaseChange:
        return next(case for case in self.comparison.cases if case.id == case_id)

    def having(self, *verdicts: str) -> list[str]:
        return [case.id for case in self.comparison.cases if case.verdict in verdicts]


def _workspace(repo: Path, beside: Path) -> Workspace:
    """All share one cache, so only the first run on a commit prepares it."""
    return Workspace(Path(tempfile.mkdtemp(dir=beside)), repo, beside / "cache")


def _timed(
    workspace: Workspace, busy: bool, *command: str | Path
) -> tuple[float, subprocess.CompletedProcess[str]]:
    with other_core(busy):
        start = time.monotonic()
        done = workspace.run(*command)
        seconds = time.monotonic() - start
    if done.returncode not in (0, 1, 4):
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return seconds, done


def _continuous(workspace: Workspace, base: str, head: str, busy: bool, *flags: str) -> Run:
    seconds, done = _timed(workspace, busy, "asv", "continuous", base, head, *flags)
    report = workspace.run("dispatchbench", "report", base, head, "--format=json")
    comparison = comparison_json.from_json(json.loads(report.stdout))
    marks = {c.id: "+-"[c.verdict == "faster"] for c in comparison.having("slower", "faster")}
    again = flagged(workspace.run("asv", "compare", base, head).stdout)
    by_size = sorted(comparison.having("slower", "faster"), key=lambda c: -abs(c.cost.share))
    each_way = ([c.id for c in by_size if marks[c.id] == mark] for mark in "+-")
    largest = {case: marks[case] for cases in each_way for case in cases[:_TABLE_ROWS]}
    agreed = (flagged(done.stdout), again, done.returncode) == (largest, marks, report.returncode)
    run = Run(workspace, seconds, comparison, agreed)
    print(
        f"{head}, {busy=}: {seconds:.0f} s, {len(marks)} moved, open {run.having('inconclusive')}",
        file=sys.stderr,
    )
    return run


def _runs(repo: Path, head: str, loads: tuple[bool, ...] = _LOADS) -> list[Run]:
    return [_continuous(_workspace(repo, repo.parent), "base", head, busy) for busy in loads]


def _common(name: str, runs: list[Run]) -> Iterator[Figure]:
    yield tally(f"{name}: continuous, asv compare and report agree", [r.agreed for r in runs])
    for load, some in (("quiet", runs[::2]), ("busy", runs[1::2])):
        seconds = [run.seconds for run in some]
        yield Figure(f"{name}: s, {load}", f"{span(seconds, '.0f')}, median {median(seconds):.0f}")


def _planted(repo: Path, head: str, least: int) -> Iterator[Figure]:
    runs = _runs(repo, head)
    changes = [run.case(CASE) for run in runs]
    yield tally(f"{head}: {CASE} is slower", [c.verdict == "slower" for c in changes], least=least)
    yield Figure(f"{head}: its change", span([c.cost.share for c in changes], "+.1%"))
    yield Figure(f"{head}: its change, ns", span([c.cost.delta or 0 for c in changes], "+.0f"))
    yield Figure(f"{head}: its base, ns", span([c.cost.base or 0 for c in changes], ".0f"))
    yield Figure(f"{head}: its pairs", span([c.cost.base_rounds for c in changes], ".0f"))
    strays = [bool(set(run.having("slower", "faster")) - cases_through(head)) for run in runs]
    yield tally(f"{head}: a case that does not run the function moved", strays, is_goal=False)
    yield from _common(head, runs)


def slow_hook(repo: Path) -> Iterator[Figure]:
    return _planted(repo, "slow-hook", least=10)


def slow_hook_tiny(repo: Path) -> Iterator[Figure]:
    return _planted(repo, "slow-hook-tiny", least=8)


def slow_convert_tiny(repo: Path) -> Iterator[Figure]:
    return _planted(repo, "slow-convert-tiny", least=8)


def identical_code(repo: Path) -> Iterator[Figure]:
    runs = _runs(repo, "noop", 2 * _LOADS)
    yield from quiet("noop", [run.comparison.cases for run in runs])
    tried = ([c for c in run.comparison.cases if c.verdict != "skipped"] for run in runs)
    shares = [sum(case.verdict == "unchanged" for case in own) / len(own) for own in tried]
    yield Figure("noop: cases unchanged", span(shares, ".0%"), min(shares) >= 60 / 63)
    held = [
        c
        for run in runs
        for c in run.comparison.having("inconclusive")
        if c.cost.reason == Reason.SAME_CODE
    ]
    yield Figure("noop: findings that only the same-code check withheld", str(len(held)))
    yield from _common("noop", runs)
    yield from _drift(runs)


def _drift(noop: list[Run]) -> Iterator[Figure]:
    """What the correction removes and what it leaves, over all the rounds of identical code."""
    rounds: dict[str, list[RoundNote]] = defaultdict(list)
    for run in noop:
        for notes in newest_notes(run.workspace.results):
            for case_id, case in notes.cases.items():
                rounds[case_id] += case.rounds
    raw_gaps, gaps = [], []
    for notes_of_case in filter(None, rounds.values()):
        # Sorted by the reference's own time, so that a case's noise does not pick its group.
        ordered = sorted(notes_of_case, key=lambda note: note.raw_ns / note.ratio)
        fast, slow = ordered[: len(ordered) // 5], ordered[-(len(ordered) // 5) :]
        raw_gaps.append(median(n.raw_ns for n in slow) / median(n.raw_ns for n in fast) - 1)
        gaps.append(median(n.ratio for n in slow) / median(n.ratio for n in fast) - 1)
    yield Figure("slowest fifth of rounds over fastest, by case: raw", span(raw_gaps, "+.0%"))
    yield Figure("slowest fifth of rounds over fastest, by case: normalized", span(gaps, "+.0%"))


def monai(repo: Path) -> Iterator[Figure]:
    """Needs a clone of Project-MONAI/MONAI, named in ``VALIDATION_MONAI``."""
    if not (clone := os.environ.get("VALIDATION_MONAI")):
        yield Figure("MONAI", "NOT measured: set VALIDATION_MONAI to a clone")
        return
    runs = []
    for busy in _LOADS:
        workspace = _workspace(Path(clone), repo.parent)
        cases = Path(__file__).with_name("monai_cases.py")
        workspace.environ.update(DISPATCHBENCH_PACKAGE="monai", DISPATCHBENCH_CASES=str(cases))
        runs.append(_continuous(workspace, *_MONAI, busy, "-b", "/meta/"))
    for call in ("add", "construct", "shape"):
        changes = [run.case(f"{call}/meta/cpu") for run in runs]
        if call == "shape":
            moved = sum(c.cost.is_finding for c in changes)
            yield Figure("MONAI: shape is flagged", f"{moved} of {len(runs)}", moved == 0)
            verdicts = [
                f"{c.verdict}{' (same code)' * (c.cost.reason == Reason.SAME_CODE)}"
                for c in changes
            ]
            counts = (f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts)))
            yield Figure("MONAI: shape's verdicts", ", ".join(counts))
        else:
            yield tally(f"MONAI: {call} is faster", [c.verdict == "faster" for c in changes])
        yield Figure(f"MONAI: {call}'s change", span([c.cost.share for c in changes], "+.1%"))
    yield from _common("MONAI", runs)
