"""Measure how well dispatchbench finds planted changes: the figures of docs/validation.md.

    python -m validation.acceptance [PART ...]

It takes about 7 hours on 2 cores, with the machine to itself. It exits 1 if a goal is missed.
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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from dispatchbench.verdicts.statistics import middle_mean

from . import (
    builds,
    continuous,
    counted,
    explanations,
    harmless,
    hidden_costs,
    history,
    installs,
    own_code,
    paired,
    reach,
    scans,
    simulation,
    speed,
    torch_repo,
)
from .figures import Figure, print_table, running, span
from .workspace import PROJECT, Workspace

_TURN_S = 0.02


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
            _alternate(ours, theirs)
            end = time.time()
            ns: float = json.loads(ours.communicate()[0])["cases"][0]["ns"]
    rows = [line.split() for line in log.read_text().splitlines()[:-1]]
    return ns / middle_mean(
        [float(block_ns) for when, block_ns in rows if start <= float(when) <= end]
    )


def _alternate(ours: subprocess.Popen[bytes], theirs: subprocess.Popen[bytes]) -> None:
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
    from dispatchbench.measured.sources.catalog import CASES

    from .bare_timeit import blocks_ns

    loop, bare = CASES["add/tensor/cpu"].prepare(), blocks_ns()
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
    "continuous-slow-hook": continuous.slow_hook,
    "continuous-slow-hook-tiny": continuous.slow_hook_tiny,
    "continuous-slow-convert-tiny": continuous.slow_convert_tiny,
    "continuous-noop": continuous.identical_code,
    "continuous-monai": continuous.monai,
    "slow-c": builds.slow_c,
    "noop-c": builds.noop_c,
    "releases": builds.releases,
    "hidden-costs": hidden_costs.library,
    "hot-plants": reach.hot_plants,
    "growth": reach.growth,
    "bisect": own_code.bisect,
    "found-monai": own_code.monai,
    "statement-tensordict": own_code.tensordict,
    "statement-ao": own_code.ao,
    "plants": explanations.plants,
    "explaining-time": explanations.speed,
    "default-run": speed.default_run,
    "peak-memory": speed.peak_memory,
    "edit-loop": speed.edit_loop,
    "training-step": speed.training_step,
    "many-cases": speed.many_cases,
    "series": speed.series,
    "small-plant": harmless.small_plant,
    "no-cost": harmless.no_cost,
    "simulation": simulation.risks,
    "compare-slow-hook": paired.slow_hook,
    "compare-slow-relu": paired.slow_relu,
    "compare-one-case": paired.one_case,
    "compare-routes": paired.on_routes,
    "instructions": counted.instructions,
    "history": history.planted_step,
    "history-scale": history.at_scale,
    "scan-estimates": scans.estimates,
    "scan-slowdown": scans.slowdown,
    "installed": installs.installed,
    "versions": installs.versions,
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
