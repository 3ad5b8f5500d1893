"""The parts of the validation on how much of torch's dispatch code a default run can see."""

from __future__ import annotations

import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from dispatchbench.comparison.model import Comparison

from . import dispatch_code
from .figures import Figure, span, tally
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


def _compare(repo: Path, head: str, *flags: str) -> tuple[int, Comparison]:
    user = Workspace(Path(tempfile.mkdtemp(dir=repo.parent)), repo, repo.parent / "cache")
    done = user.run("dispatchbench", "compare", "base", head, "--format=json", *flags)
    if not done.stdout:
        sys.exit(f"compare base {head} failed:\n{done.stderr}")
    return done.returncode, Comparison.from_json(json.loads(done.stdout))


def hot_plants(repo: Path) -> Iterator[Figure]:
    found, wrong, seconds = [], [], []
    drawn = random.Random(_SEED).sample(sorted(dispatch_code.hot()), _PLANTS)
    for number, function in enumerate(drawn):
        tag, started = f"hot-{number}", time.monotonic()
        add_change(repo, tag, Change(function.file, function.name, _MICROSECOND, function.line))
        status, result = _compare(repo, tag)
        seconds.append(time.monotonic() - started)
        running = {case for change in result.changes or () for case in change.cases}
        slower = [case for case in result.having("slower") if case.id in running]
        found.append(status == 1 and bool(slower))
        flagged = [*result.having("faster", "failed"), *(c for c in result.cases if c.regressed)]
        wrong.append(sorted({case.id for case in flagged} - {case.id for case in slower}))
        best = max(slower, key=lambda case: case.share, default=None)
        largest = f", up to {best.share:+.1%} in {best.id}" if best else ""
        others = f"; also flagged: {', '.join(wrong[-1])}" * bool(wrong[-1])
        outcome = f"{len(slower)} of {len(running)} slower{largest}, {seconds[-1]:.0f} s{others}"
        yield Figure(f"{function.name} ({function.file})", outcome)
    yield tally("plants found with no flag", found, least=18)
    yield tally("reports with no other finding", [not each for each in wrong], is_goal=False)
    yield Figure("one run, s", span(seconds, ".0f"))


def growth(repo: Path) -> Iterator[Figure]:
    """Only the quadratic plant may be reported as a change in growth. It is run with no flag."""
    for tag, change in GROWTH.items():
        add_change(repo, tag, change)
        flags = ("-b", "^size:python_.*/cpu", "--no-profile") * (tag != "quadratic")
        _, result = _compare(repo, tag, *flags)
        findings = {sweep.id: sweep.finding for sweep in result.sweeps if sweep.finding}
        is_right = ("steeper" in findings.values()) == (tag == "quadratic")
        yield Figure(f"{tag}: findings", str(findings), is_right)
        for sweep in (sweep for sweep in result.sweeps if sweep.finding):
            base, head = (
                [round(ns) for ns in each] for each in (sweep.base_per_item, sweep.head_per_item)
            )
            yield Figure(f"{tag}: ns per item in {sweep.id}", f"{base} to {head}")
