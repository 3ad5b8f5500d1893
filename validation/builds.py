"""The parts of the validation that compare two builds."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from dispatchbench.comparison.model import Comparison
from dispatchbench.store import comparison_json
from dispatchbench.verdicts.model import Reason

from . import native_repo
from .figures import Figure, other_core, span, tally
from .workspace import Workspace, library_checkout

_CASE, _VIEW = "add/metres/cpu", "view/tensor/cpu"
_RELEASES = ("2.9.1", "2.10.0")


def _continuous(
    beside: Path, head: str, way: str, busy: bool
) -> tuple[int, str, Comparison, float]:
    """Run the default cases from a new checkout, whose binaries come by "snapshot" or "--build"."""
    repo, user = library_checkout(beside, native_repo.PACKAGE, native_repo.make)
    if way == "snapshot":
        steps = [f"git checkout -q {tag} && {native_repo.BUILD}" for tag in ("base", head)]
        user.run("sh", "-ec", "; dispatchbench snapshot; ".join(steps), cwd=repo, check=True)
    else:
        user.environ["DISPATCHBENCH_BUILD"] = native_repo.BUILD
    with other_core(busy):
        start = time.monotonic()
        done = user.run("asv", "continuous", "base", head, cwd=repo)
        seconds = time.monotonic() - start
    report = user.run("dispatchbench", "report", "base", head, "--format=json", cwd=repo)
    if not report.stdout:
        sys.exit(f"asv continuous base {head} failed:\n{done.stdout}{done.stderr}")
    comparison = comparison_json.from_json(json.loads(report.stdout))
    print(f"{head}, {way}, {busy=}: {seconds:.0f} s, {_counts(comparison)}", file=sys.stderr)
    return done.returncode, done.stdout, comparison, seconds


def _counts(comparison: Comparison) -> str:
    verdicts = ("slower", "faster", "unchanged", "inconclusive")
    counts = [f"{sum(c.verdict == v for c in comparison.cases)} {v}" for v in verdicts]
    by_counts = _with_reason(comparison, Reason.BY_INSTRUCTIONS)
    return f"{', '.join(counts)}; {by_counts} unchanged by counts"


def _with_reason(comparison: Comparison, reason: Reason) -> int:
    return sum(case.cost.reason == reason for case in comparison.cases)


def slow_c(repo: Path) -> Iterator[Figure]:
    for way in ("snapshot", "--build"):
        status, printed, comparison, seconds = _continuous(repo.parent, "slow-c", way, busy=False)
        named = any("`look_up_unit" in line and "`check`" in line for line in printed.splitlines())
        moved = {c.id: f"{c.cost.share:+.1%}" for c in comparison.having("slower", "faster")}
        yield Figure(f"slow-c by {way}: exit status", str(status), status == 1)
        yield Figure(f"slow-c by {way}: look_up_unit and its caller are named", str(named), named)
        yield Figure(f"slow-c by {way}: findings", str(moved), list(moved) == [_CASE])
        yield Figure(f"slow-c by {way}: s", f"{seconds:.0f}")


def noop_c(repo: Path) -> Iterator[Figure]:
    ways = ("snapshot", "snapshot", "--build", "--build") * 3
    runs = [_continuous(repo.parent, "noop-c", ways[n], busy=bool(n % 2)) for n in range(10)]
    yield tally("noop-c: quiet", [not (s or c.having("slower", "faster")) for s, _, c, _ in runs])
    comparisons = [comparison for _, _, comparison, _ in runs]
    for name, numbers in {
        "inconclusive": [len(c.having("inconclusive")) for c in comparisons],
        "unchanged in instructions only": [
            _with_reason(c, Reason.BY_INSTRUCTIONS) for c in comparisons
        ],
        "findings that counts withheld": [
            _with_reason(c, Reason.NOT_CONFIRMED) for c in comparisons
        ],
        "s": [round(run[3]) for run in runs],
    }.items():
        yield Figure(f"noop-c: {name}", span([*numbers], ".0f"))


def _conda(beside: Path, release: str, name: str, *flags: str) -> Path:
    packages = ["python=3.11", f"pytorch={release}=cpu_generic*", "numpy"]
    command = ["micromamba", "create", "-qy", "-p", str(beside / name), "-c", "conda-forge"]
    if not (beside / name).exists():
        subprocess.run([*command, *flags, *packages], check=True, capture_output=True)
    return beside / name


def _compare(name: str, base: Path, head: Path) -> tuple[Comparison, list[Figure]]:
    user = Workspace(base.parent / "two-builds", None)
    done = user.run("dispatchbench", "compare", base, head, "--format=json")
    comparison = comparison_json.from_json(json.loads(done.stdout))
    pairing = comparison.pairing
    assert pairing is not None
    seconds = (pairing.seconds, pairing.counting_seconds, pairing.profiling_seconds)
    return comparison, [
        Figure(f"{name}: verdicts", _counts(comparison)),
        Figure(f"{name}: findings withheld", str(_with_reason(comparison, Reason.NOT_CONFIRMED))),
        Figure(f"{name}: timing, counting, profiling, s", ", ".join(f"{s:.0f}" for s in seconds)),
    ]


def releases(repo: Path) -> Iterator[Figure]:
    """Two releases from conda-forge, and then two copies of one."""
    if not shutil.which("micromamba"):
        yield Figure("two releases", "not measured: micromamba is missing", False)
        return
    old, new = (_conda(repo.parent, release, f"conda-{release}") for release in _RELEASES)
    comparison, figures = _compare("two releases", old, new)
    yield from figures
    timed = len(comparison.cases) - len(comparison.having("skipped"))
    undecided = len(comparison.having("inconclusive"))
    yield Figure("two releases: inconclusive", f"{undecided} of {timed}", undecided <= timed / 5)
    view = next(case for case in comparison.cases if case.id == _VIEW)
    found = view.explanation
    assert found is not None
    native = [cause.head - cause.base for cause in found.causes if cause.kind == "native"]
    share = sum(native) / (found.head - found.base)
    measured = f"{share:.0%} by {len(native)} functions, of {view.cost.share:+.0%} in time"
    yield Figure(f"two releases: explained in {_VIEW}", measured, share >= 0.8)

    copy = _conda(repo.parent, _RELEASES[1], "conda-copied", "--always-copy")
    comparison, figures = _compare("two copies", new, copy)
    yield from figures
    findings = len(comparison.having("slower", "faster"))
    yield Figure("two copies: findings", str(findings), findings == 0)
