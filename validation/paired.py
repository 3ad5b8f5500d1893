"""The parts of the validation that run `dispatchbench compare`."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from dispatchbench.comparison.model import Comparison, Pairing
from dispatchbench.explain.case_selection import leading_frame
from dispatchbench.instruments.pyspy.both_sides import functions_entered
from dispatchbench.instruments.timing import trials
from dispatchbench.instruments.timing.trials import Trial
from dispatchbench.store import comparison_json
from dispatchbench.targets.preparer import prepare
from dispatchbench.targets.resolve import Resolver
from dispatchbench.verdicts.model import CaseChange

from . import torch_repo
from .figures import BASIC, CASE, GUILTY, Figure, other_core, running, span, tally
from .workspace import Workspace

# Whether the other core is kept busy, for each run.
_LOADS = (False, True) * 5
_DEFAULT_SET = ("--device", "cpu")


@dataclass(frozen=True)
class Run:
    comparison: Comparison
    trials: list[Trial]
    seconds: float
    """The whole command's, from outside."""
    most_workers: int

    @property
    def pairing(self) -> Pairing:
        assert self.comparison.pairing is not None
        return self.comparison.pairing

    @property
    def timing_s(self) -> float:
        return self.seconds - self.pairing.profiling_seconds

    @property
    def moved(self) -> list[str]:
        return [case.id for case in self.comparison.having("slower", "faster")]

    def case(self, case_id: str) -> CaseChange:
        return next(case for case in self.comparison.cases if case.id == case_id)


def _compare(repo: Path, head: str, busy: bool, *flags: str, cold: bool = False) -> Run:
    """With ``cold`` the cache is empty, so the time includes laying out and compiling torch."""
    folder = Path(tempfile.mkdtemp(dir=repo.parent))
    workspace = Workspace(folder, repo, None if cold else repo.parent / "cache")
    command = ["dispatchbench", "compare", "base", head, "--out", str(folder / "out"), *flags]
    most_workers = 0
    with other_core(busy), (folder / "log").open("w") as log:
        start = time.monotonic()
        with running(command, env=workspace.environ, cwd=folder, stdout=log, stderr=log) as process:
            while process.poll() is None:
                most_workers = max(most_workers, _workers(process.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        seconds = time.monotonic() - start
    if process.returncode not in (0, 1, 4):
        sys.exit(f"compare base {head} failed:\n{(folder / 'log').read_text()}")
    comparison = comparison_json.load(folder / "out/report.json")
    run = Run(comparison, trials.load(folder / "out/samples.json"), seconds, most_workers)
    still_open = [case.id for case in comparison.having("inconclusive")]
    print(
        f"{head}, {busy=}, {cold=}: {run.timing_s:.0f} + {run.pairing.profiling_seconds:.0f} s, "
        f"{run.pairing.pairs} pairs, moved {run.moved}, open {still_open}",
        file=sys.stderr,
    )
    return run


def _workers(pid: int) -> int:
    """The keepers' children. Each waits, idle, while its latest fork does the work."""
    with contextlib.suppress(psutil.NoSuchProcess):
        parents = {p.pid: p.ppid() for p in psutil.Process(pid).children(recursive=True)}
        return sum(parents.get(parent) == pid for parent in parents.values())
    return 0


def _costs(name: str, runs: list[Run]) -> Iterator[Figure]:
    seconds = [run.timing_s for run in runs]
    yield Figure(f"{name}: time before profiling, s", span(seconds, ".0f"), max(seconds) <= 120)
    most = max(run.most_workers for run in runs)
    yield Figure(
        f"{name}: most torch processes", str(most), most <= 2 * len(os.sched_getaffinity(0))
    )


def _found(head: str, case: str, runs: list[Run], least: int | None) -> Iterator[Figure]:
    changes = [run.case(case) for run in runs]
    yield tally(f"{head}: {case} is slower", [c.verdict == "slower" for c in changes], least=least)
    yield Figure(f"{head}: its change, ns", span([c.cost.delta or 0 for c in changes], "+.0f"))
    yield Figure(f"{head}: its change", span([c.cost.share for c in changes], "+.1%"))


def cases_through(head: str) -> set[str]:
    """The eager cases that run the function in which ``head`` is planted."""
    change = {**torch_repo.CHANGES, **torch_repo.ON_ROUTES}[head]
    return {
        case
        for case, functions in _functions_by_case().items()
        for name, file in functions
        if file.endswith(f"/torch/{change.file}") and name == change.function
    }


@cache
def _functions_by_case() -> dict[str, list[tuple[str, str]]]:
    resolver = Resolver(None, "torch")
    side = prepare(resolver, resolver.installed())
    cases = side.cases.values()
    return functions_entered(
        side, [c.id for c in cases if (c.device, c.process) == ("cpu", "eager")]
    )


def _strays(head: str, runs: list[Run]) -> Figure:
    strays = [bool(set(run.moved) - cases_through(head)) for run in runs]
    return tally(f"{head}: a case that does not run the function moved", strays, is_goal=False)


def on_routes(repo: Path) -> Iterator[Figure]:
    for head, change in torch_repo.ON_ROUTES.items():
        torch_repo.add_change(repo, head, change)
        run = _compare(repo, head, False, *_DEFAULT_SET, "--quick")
        through = cases_through(head) & {case.id for case in run.comparison.cases}
        slower = through & {case.id for case in run.comparison.having("slower")}
        name = f"{change.function}: cases that run it and are slower"
        yield Figure(name, f"{len(slower)} of {len(through)}", bool(slower))
        named = f"{change.function} (torch/{change.file})"
        leads = any(leading_frame(case) == named for case in run.comparison.cases)
        yield tally(f"{change.function}: it leads the profile", [leads], is_goal=False)
        yield _strays(head, [run])


def slow_hook(repo: Path) -> Iterator[Figure]:
    runs = [_compare(repo, "slow-hook", busy, "--all", *BASIC) for busy in _LOADS]
    yield from _found("slow-hook", CASE, runs, least=9)
    firsts = [[frame.name for frame in run.case(CASE).frames or ()][:1] for run in runs]
    yield tally(
        "slow-hook: the planted function is first", [f == [GUILTY] for f in firsts], least=9
    )
    findings = [leading_frame(run.case(CASE)) == GUILTY for run in runs]
    yield tally("slow-hook: and stands out from the noise", findings, least=9)
    frames = [f for run in runs for case in run.comparison.cases for f in case.frames or ()]
    others = sum(bool(frame.finding) and frame.name != GUILTY for frame in frames)
    yield Figure("slow-hook: other frames shown as findings", str(others))
    profiled = [float(sum(c.frames is not None for c in run.comparison.cases)) for run in runs]
    yield Figure("slow-hook: cases profiled", span(profiled, ".0f"))
    yield _strays("slow-hook", runs)
    seconds = [run.pairing.profiling_seconds for run in runs]
    yield Figure("slow-hook: profiling, s", span(seconds, ".0f"), max(seconds) <= 60)
    yield from _costs("slow-hook", runs)


def slow_relu(repo: Path) -> Iterator[Figure]:
    runs = [_compare(repo, "slow-relu", busy, "--all", *BASIC, "--no-profile") for busy in _LOADS]
    yield from _found("slow-relu", "relu/tensor/cpu", runs, least=None)
    yield _strays("slow-relu", runs)
    yield from _costs("slow-relu", runs)


def one_case(repo: Path) -> Iterator[Figure]:
    for name, cold in (("one case, empty cache", True), ("one case", False)):
        flags = ("-b", f"^{CASE}", "--no-profile")
        runs = [_compare(repo, "slow-hook", busy, *flags, cold=cold) for busy in _LOADS[:4]]
        seconds = [run.seconds for run in runs]
        yield Figure(f"{name}: s", span(seconds, ".0f"), max(seconds) <= 30)
        yield tally(f"{name}: slow-hook is slower", [bool(r.moved) for r in runs], is_goal=False)


def quiet(name: str, reports: Sequence[Sequence[CaseChange]]) -> Iterator[Figure]:
    alarms = sum(any(c.verdict in ("slower", "faster") for c in report) for report in reports)
    yield Figure(
        f"{name}: reports with a slower or faster",
        f"{alarms} of {len(reports)}",
        alarms <= len(reports) / 20,
    )
