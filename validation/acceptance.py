"""Measure how well dispatchbench finds planted changes: the figures of docs/validation.md.

    python -m validation.acceptance [PART ...]

It takes about 2 hours on 2 cores, with the machine to itself. It exits 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from dispatchbench.comparison.statistics import middle_mean
from dispatchbench.results.asv_store import newest_notes
from dispatchbench.results.notes import RoundNote

from . import counted, history, installs, paired, scans, torch_repo
from .figures import BASIC, CASE, GUILTY, Figure, other_core, print_table, running, span, tally
from .workspace import PROJECT, Workspace, flagged

# Whether the other core is kept busy, for each of five runs.
_LOADS = (False, True, False, True, False)
_TURN_S = 0.02


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    seconds: float
    flagged: dict[str, str]
    cases: dict[str, Any]

    def with_verdict(self, *verdicts: str) -> list[str]:
        return [case_id for case_id, case in self.cases.items() if case["verdict"] in verdicts]


def _report(workspace: Workspace, head: str, *flags: str) -> dict[str, Any]:
    done = workspace.run("dispatchbench", "report", "base", head, "--format=json", *flags)
    if done.returncode > 1:
        sys.exit(f"The report on {head} failed:\n{done.stderr}")
    return {case["id"]: case for case in json.loads(done.stdout)["cases"]}


def _continuous(repo: Path, head: str, busy: bool, *flags: str) -> Run:
    """Every run starts with an empty cache, so its time includes preparing both commits."""
    workspace = Workspace(Path(tempfile.mkdtemp(dir=repo.parent)), repo)
    if flags:
        workspace.environ["DISPATCHBENCH_ALL"] = "1"
    with other_core(busy):
        start = time.monotonic()
        done = workspace.run("asv", "continuous", "base", head, *flags)
        seconds = time.monotonic() - start
    run = Run(workspace, seconds, flagged(done.stdout), _report(workspace, head))
    changed = run.with_verdict("slower", "faster")
    print(f"{head}, {busy=}: {seconds:.0f} s, asv {run.flagged}, report {changed}", file=sys.stderr)
    return run


def verdicts(repo: Path) -> Iterator[Figure]:
    big, noop = [], []
    for busy in _LOADS:
        big.append(_continuous(repo, "slow-hook-big", busy))
        noop.append(_continuous(repo, "noop", busy))

    found = [
        r.flagged.get(CASE) == "+" and not any("/tensor/" in c for c in r.flagged) for r in big
    ]
    yield tally(f"slow-hook-big: asv flags {CASE} and no plain Tensor", found)
    yield tally("noop: asv flags nothing", [not run.flagged for run in noop])
    seconds = [run.seconds for run in big + noop]
    yield Figure("asv continuous, s", span(seconds, ".0f"), max(seconds) <= 180)
    yield tally(
        "slow-hook-big: report says slower", [CASE in r.with_verdict("slower") for r in big]
    )
    yield Figure("slow-hook-big: change, ns", span([r.cases[CASE]["delta_ns"] for r in big], ".0f"))
    yield Figure("slow-hook-big: base, ns", span([r.cases[CASE]["base_ns"] for r in big], ".0f"))
    quiet = [not run.with_verdict("slower", "faster") for run in noop]
    yield tally("noop: report has no slower or faster", quiet, is_goal=False)
    unchanged = [float(len(run.with_verdict("unchanged"))) for run in noop]
    yield Figure("noop: cases that report calls unchanged", span(unchanged, ".0f"))
    widths = [
        (c["high_ns"] - c["low_ns"]) / 2 / c["base_ns"]
        for r in noop
        for c in r.cases.values()
        if c["base_ns"]
    ]
    yield Figure("noop: median half-width of an interval", f"{median(widths):.1%}")
    yield from _drift(noop)

    profiled = [_report(r.workspace, "slow-hook-big", "--profile", "-b", f"^{CASE}") for r in big]
    firsts = [[frame["name"] for frame in p[CASE].get("frames", [])[:1]] for p in profiled]
    yield tally("report --profile: the planted function is first", [f == [GUILTY] for f in firsts])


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
    yield Figure("slowest fifth of rounds over fastest, by case: normalised", span(gaps, "+.0%"))


def small_changes(repo: Path) -> Iterator[Figure]:
    for head, case in (("slow-relu", "relu/tensor/cpu"), ("slow-hook", CASE)):
        runs = [_continuous(repo, head, busy, *BASIC) for busy in (False, True)]
        yield tally(f"{head}: asv flags {case}", [case in r.flagged for r in runs], is_goal=False)
        slower = [case in run.with_verdict("slower") for run in runs]
        yield tally(f"{head}: report says slower", slower, is_goal=False)
        yield Figure(f"{head}: change, ns", span([r.cases[case]["delta_ns"] for r in runs], ".0f"))


def against_timeit(repo: Path) -> Iterator[Figure]:
    """Both share one core, and take turns on it, so that they meet the same states of it."""
    workspace = Workspace(repo.parent / "timeit", None)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        for calls, blocks in ((200, 2000), (1, 5000), (1000, 400)):
            ratios = [_run_over_timeit(workspace, calls, blocks) for _ in range(3)]
            met = all(abs(ratio - 1) <= 0.1 for ratio in ratios)
            yield Figure(f"run -n {calls} -m {blocks} over timeit", span(ratios, ".3f"), met)
    finally:
        os.sched_setaffinity(0, cores)


def _run_over_timeit(workspace: Workspace, calls: int, blocks: int) -> float:
    log = workspace.folder / "timeit.log"
    command = ["dispatchbench", "run", "-b", "^add/tensor/cpu", "--format=json"]
    command += ["-n", str(calls), "-m", str(blocks)]
    bare = [sys.executable, str(Path(__file__).with_name("bare_timeit.py"))]
    with log.open("w") as output, running(bare, stdout=output) as theirs:
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with running(command, env=workspace.environ, **pipes) as ours:
            assert ours.stderr is not None
            # `run` says "Timing" once the cases are warm, just before its first block.
            next(line for line in ours.stderr if line.startswith(b"Timing"))
            start = time.time()
            _take_turns(ours, theirs)
            end = time.time()
            ns: float = json.loads(ours.communicate()[0])["cases"][0]["ns"]
    rows = [line.split() for line in log.read_text().splitlines()[:-1]]
    return ns / middle_mean(
        [float(block_ns) for when, block_ns in rows if start <= float(when) <= end]
    )


def _take_turns(ours: subprocess.Popen[bytes], theirs: subprocess.Popen[bytes]) -> None:
    """Left to the scheduler, the one that sleeps between blocks would cut into the other's."""
    families = [
        [p, *p.children(recursive=True)] for p in map(psutil.Process, (ours.pid, theirs.pid))
    ]
    while ours.poll() is None:
        for stopped, resumed in (families, families[::-1]):
            for act in [p.suspend for p in stopped] + [p.resume for p in resumed]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act()
            time.sleep(_TURN_S)


def in_one_process(repo: Path) -> Iterator[Figure]:
    """The loop behind `run` against timeit, without the difference between two processes."""
    from benchmarks.catalogue import CASES
    from benchmarks.preparation import prepare

    from .bare_timeit import blocks_ns

    loop, bare = prepare(CASES["add/tensor/cpu"]), blocks_ns()
    for calls in (100, 200, 1000):
        ours, theirs = zip(
            *((loop.ns_per_call(calls), next(bare)) for _ in range(1000)), strict=True
        )
        ratio = middle_mean(ours) / middle_mean(theirs)
        name = f"blocks of {calls} over timeit, in one process"
        yield Figure(name, f"{ratio:.3f}", abs(ratio - 1) <= 0.1)


def durations(repo: Path) -> Iterator[Figure]:
    workspace = Workspace(repo.parent / "smoke", None)
    for name, limit_s, command, folder in (
        ("smoke run, s", 60, ["asv", "run", "--quick", "--dry-run"], workspace.folder),
        ("make demo, s", 180, [sys.executable, "-m", "validation.demo"], PROJECT),
    ):
        start = time.monotonic()
        status = workspace.run(*command, cwd=folder).returncode
        seconds = time.monotonic() - start
        yield Figure(name, f"{seconds:.0f}", status == 0 and seconds <= limit_s)


_PARTS: dict[str, Callable[[Path], Iterator[Figure]]] = {
    "compare-noop": paired.identical_code,
    "compare-slow-hook": paired.slow_hook,
    "compare-slow-relu": paired.slow_relu,
    "compare-one-case": paired.one_case,
    "compare-default-set": paired.default_set,
    "compare-routes": paired.on_routes,
    "compare-cuda": paired.on_cuda,
    "instructions": counted.instructions,
    "history": history.planted_step,
    "history-scale": history.at_scale,
    "scan-estimates": scans.estimates,
    "scan-slowdown": scans.slowdown,
    "installed": installs.installed,
    "versions": installs.versions,
    "verdicts": verdicts,
    "small-changes": small_changes,
    "timeit": against_timeit,
    "one-process": in_one_process,
    "durations": durations,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}")
    parts = parser.parse_args().parts or list(_PARTS)
    if unknown := set(parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="dispatchbench-validation-") as folder:
        repo = Path(folder, "pytorch")
        torch_repo.make(repo)
        return print_table(figure for part in parts for figure in _PARTS[part](repo))


if __name__ == "__main__":
    sys.exit(main())
