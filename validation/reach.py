"""The parts of the validation on how much of torch's dispatch code a default run can see."""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from dispatchbench.comparison.model import Comparison
from dispatchbench.store import comparison_json

from . import dispatch_code
from .figures import Figure, running, tally
from .torch_repo import Change, add_change
from .workspace import Workspace

_PLANTS, _SEED = 20, 1
_MICROSECOND = "for _planted in range(100): pass"
_COLLECTING = ("overrides.py", "_get_overloaded_args")
_LISTED = "relevant_args = list(relevant_args)"
GROWTH = {
    "quadratic": Change(
        *_COLLECTING, f"{_LISTED}; [a is b for a in relevant_args for b in relevant_args]"
    ),
    "linear": Change(*_COLLECTING, f"{_LISTED}; [repr(type(a)) for a in relevant_args]"),
    "constant": Change(*_COLLECTING, _MICROSECOND),
}


def _compare(repo: Path, head: str, *flags: str) -> Comparison:
    user = Workspace(Path(tempfile.mkdtemp(dir=repo.parent)), repo, repo.parent / "cache")
    done = user.run("dispatchbench", "compare", "base", head, "--format=json", *flags)
    if not done.stdout:
        sys.exit(f"compare base {head} failed:\n{done.stderr}")
    return comparison_json.from_json(json.loads(done.stdout))


def _until_slower(repo: Path, head: str) -> Comparison:
    """Interrupt the run at its first `slower`, which is final, to save the other cases' time."""
    user = Workspace(Path(tempfile.mkdtemp(dir=repo.parent)), repo, repo.parent / "cache")
    command = ["dispatchbench", "compare", "base", head, "--format=json"]
    with (user.folder / "report").open("w+") as report:
        options = {"env": user.environ, "cwd": user.folder, "stdout": report}
        with running(command, stderr=subprocess.PIPE, **options) as run:
            assert run.stderr is not None
            if any(line.endswith(b" slower\n") for line in run.stderr):
                run.terminate()
            run.communicate()
        report.seek(0)
        return comparison_json.from_json(json.load(report))


def hot_plants(repo: Path) -> Iterator[Figure]:
    found: list[bool] = []
    for function in random.Random(_SEED).sample(sorted(dispatch_code.hot()), _PLANTS):
        tag, started = f"hot-{len(found)}", time.monotonic()
        add_change(repo, tag, Change(function.file, function.name, _MICROSECOND, function.line))
        result = _until_slower(repo, tag)
        cases = {case for change in result.changes or () for case in change.cases}
        slower = {case.id: f"{case.cost.share:+.1%}" for case in result.having("slower")}
        found.append(bool(slower) and slower.keys() <= cases)
        outcome = f"{len(cases)} cases run it; slower: {slower}; {time.monotonic() - started:.0f} s"
        yield Figure(f"{function.name} ({function.file})", outcome)
    yield tally("plants found with no flag", found, least=18)


def growth(repo: Path) -> Iterator[Figure]:
    """Only the quadratic plant may be reported as a change in growth. It is run with no flag."""
    for tag, change in GROWTH.items():
        add_change(repo, tag, change)
        flags = ("-b", "^size:python_.*/cpu", "--no-profile") * (tag != "quadratic")
        result = _compare(repo, tag, *flags)
        findings = {sweep.id: sweep.finding for sweep in result.sweeps if sweep.finding}
        is_right = ("steeper" in findings.values()) == (tag == "quadratic")
        yield Figure(f"{tag}: findings", str(findings), is_right)
        for sweep in (sweep for sweep in result.sweeps if sweep.finding):
            base, head = (
                [round(ns) for ns in each] for each in (sweep.base_per_item, sweep.head_per_item)
            )
            yield Figure(f"{tag}: ns per item in {sweep.id}", f"{base} to {head}")
