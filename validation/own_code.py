"""The parts of the validation on found types, statements and `bisect`.

Those on real libraries need a clone, named in ``VALIDATION_MONAI``, ``VALIDATION_TENSORDICT`` or
``VALIDATION_AO``, and the library's own dependencies.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dispatchbench.targets.resolve import Resolver
from dispatchbench.targets.side import checked_launcher

from .figures import CASE, Figure, other_core, span, tally
from .torch_repo import git
from .workspace import Workspace

_TENSORDICT = (
    "import torch; from tensordict import TensorDict; data = {k: torch.ones(4) for k in 'ab'}",
    "TensorDict(data, batch_size=[4])",
)
_QUANTIZED = (
    "from torchao.quantization import Int8WeightOnlyConfig, quantize_\n"
    "layer, x = torch.nn.Linear(512, 512), torch.randn(16, 512)\n"
    "quantize_(layer, Int8WeightOnlyConfig(version=2))"
)
# Prints one `timeit` result for each line that it reads, so that two sides can take turns.
_TIMEIT = """\
import sys, timeit
timer = timeit.Timer(sys.argv[2], sys.argv[1])
for _ in sys.stdin:
    print(timer.timeit(2000), flush=True)
"""


def _run(repo: Path, checkout: Path, *arguments: str) -> tuple[dict[str, Any], float]:
    """Run a command in the checkout, with no configuration. Return its JSON and its seconds."""
    user = Workspace(Path(tempfile.mkdtemp(dir=repo.parent)), None, repo.parent / "cache")
    started = time.monotonic()
    done = user.run("dispatchbench", *arguments, "--format=json", cwd=checkout)
    if not done.stdout:
        sys.exit(f"dispatchbench {' '.join(arguments)} failed:\n{done.stderr}")
    return json.loads(done.stdout), time.monotonic() - started


def _share(case: dict[str, Any]) -> float:
    return float(case["delta_ns"] / case["base_ns"])


def _clone(name: str) -> Path | None:
    return Path(named) if (named := os.environ.get(f"VALIDATION_{name}")) else None


def _unset(name: str) -> Figure:
    return Figure(name, f"NOT measured: set VALIDATION_{name} to a clone")


def bisect(repo: Path) -> Iterator[Figure]:
    runs = []
    for busy in (False, True) * 5:
        with other_core(busy):
            runs.append(_run(repo, repo, "bisect", "base", "history", "-b", CASE))
    day5 = git(repo, "rev-parse", "day5")
    yield tally("bisect names day5", [found["commit"] == day5 for found, _ in runs])
    for name, own in (("quiet", runs[::2]), ("busy", runs[1::2])):
        yield Figure(f"bisect, {name}: s", span([seconds for _, seconds in own], ".0f"))


def monai(repo: Path) -> Iterator[Figure]:
    if not (clone := _clone("MONAI")):
        yield _unset("MONAI")
        return
    report, seconds = _run(repo, clone, "compare", "5fb767ce1", "225fda490", "--no-profile")
    cases = [case for case in report["cases"] if case["verdict"] != "skipped"]
    faster = [_share(case) for case in cases if case["verdict"] == "faster"]
    right = bool(faster) and all(case["verdict"] != "slower" for case in cases)
    yield Figure("MONAI: faster", f"{len(faster)} of {len(cases)} in {seconds:.0f} s", right)
    yield Figure("MONAI: their changes", span(faster, "+.0%"))
    later = git(clone, "rev-list", "--first-parent", "--reverse", "225fda490..origin/HEAD").split()[
        6
    ]
    found, seconds = _run(repo, clone, "bisect", "225fda490~9", later)
    named = [str(each["commit"])[:9] for each in (found, *found["other_commits"])]
    measured = f"{' and '.join(named)} in {found['case']}, in {seconds:.0f} s"
    yield Figure("MONAI: bisect of 16 commits", measured, "225fda490" in named)


def tensordict(repo: Path) -> Iterator[Figure]:
    if not (clone := _clone("TENSORDICT")):
        yield _unset("TENSORDICT")
        return
    sides, (setup, statement) = ("19e51a875", "24307f874"), _TENSORDICT
    report, _ = _run(repo, clone, "compare", *sides, "--setup", setup, "--stmt", statement)
    ours, theirs = _share(report["cases"][0]), _by_timeit(clone, sides, setup, statement)
    yield Figure(
        "tensordict: ours, timeit", f"{ours:+.1%}, {theirs:+.1%}", abs(ours - theirs) <= 0.05
    )


def _by_timeit(clone: Path, sides: tuple[str, str], setup: str, statement: str) -> float:
    resolver = Resolver.open(clone, "tensordict", clone)
    processes = []
    for side in sides:
        launcher, _ = checked_launcher(resolver, resolver.resolve(side))
        path = [str(launcher.pinned["tensordict"]), os.environ.get("PYTHONPATH", "")]
        environ = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(path),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        command = [sys.executable, "-c", _TIMEIT, setup, statement]
        processes.append(subprocess.Popen(command, env=environ, cwd=clone.parent, **pipes))

    def seconds(process: Any) -> float:
        process.stdin.write(b"\n")
        return float(process.stdout.readline())

    with processes[0] as base, processes[1] as head:
        return statistics.median(seconds(head) / seconds(base) for _ in range(100)) - 1


def ao(repo: Path) -> Iterator[Figure]:
    if not (clone := _clone("AO")):
        yield _unset("AO")
        return
    flags = ("--setup", _QUANTIZED, "--stmt", "layer(x)", "--no-profile")
    cases = [_run(repo, clone, "compare", "c5370cb43", *flags)[0]["cases"][0] for _ in range(3)]
    verdicts = [case["verdict"] for case in cases]
    yield Figure("torchao: verdicts", ", ".join(verdicts), "inconclusive" not in verdicts)
    yield Figure("torchao: a call, us", span([case["base_ns"] / 1000 for case in cases], ".0f"))
    yield Figure("torchao: its change", span(list(map(_share, cases)), "+.1%"))
