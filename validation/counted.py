"""The part of the validation that counts instructions."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dispatchbench.store import comparison_json
from dispatchbench.verdicts.count_rule import THRESHOLD
from dispatchbench.verdicts.model import CaseChange

from . import torch_repo
from .figures import CASE, Figure, span, tally
from .workspace import Workspace

_PLAIN = "add/tensor/cpu"
_FOLDERS = ("a", "a-folder-of-some-length", "a-folder-with-a-name-that-is-" + "very-" * 12 + "long")
# Three selections, which put different cases before the two that matter.
_FILTERS = ("^add/(tensor|subclass)/cpu", "^(add|dim|shape)/(tensor|subclass)/cpu", "^add/.*/cpu")
_TIMER = """
import time, torch.utils.benchmark
timer = torch.utils.benchmark.Timer("torch.add(a, b)", "a, b = torch.ones(2), torch.ones(2)")
start = time.monotonic()
timer.collect_callgrind(number=100, collect_baseline=False)
print(time.monotonic() - start)
"""


def _compare(workspace: Workspace, head: str, *flags: str) -> tuple[dict[str, CaseChange], float]:
    command = ["dispatchbench", "compare", "base", head, "--instrument", "instructions", *flags]
    start = time.monotonic()
    done = workspace.run(*command, "--format=json")
    seconds = time.monotonic() - start
    if done.returncode not in (0, 1, 4):
        sys.exit(f"compare base {head} failed:\n{done.stdout[:1000]}{done.stderr}")
    return {c.id: c for c in comparison_json.from_json(json.loads(done.stdout)).cases}, seconds


def instructions(repo: Path) -> Iterator[Figure]:
    """Each folder holds its own checkout, empty cache and temporary files."""
    noop, tiny, seconds = [], [], []
    for name, pattern in zip(_FOLDERS, _FILTERS, strict=True):
        folder = repo.parent / name
        torch_repo.git(repo, "clone", "-q", str(repo), str(folder / "pytorch"))
        workspace = Workspace(folder, folder / "pytorch")
        workspace.environ["TMPDIR"] = str(folder)
        cases, took = _compare(workspace, "noop", "--device", "cpu")
        noop.append(cases)
        seconds.append(took)
        tiny.append(_compare(workspace, "slow-hook-tiny", "-b", pattern)[0])

    verdicts = [case.verdict for run in noop for case in run.values()]
    moved = sum(verdict in ("slower", "faster") for verdict in verdicts)
    yield Figure("noop: slower or faster", f"{moved} of {len(verdicts)}", moved == 0)
    yield Figure("noop: unchanged", f"{verdicts.count('unchanged')} of {len(verdicts)}")
    yield from _agreement(noop, tiny)
    yield tally(f"slow-hook-tiny: {CASE} is slower", [r[CASE].verdict == "slower" for r in tiny])
    yield Figure(
        "slow-hook-tiny: its change", span([r[CASE].cost.delta or 0 for r in tiny], "+.0f")
    )
    yield Figure("slow-hook-tiny: its base", span([r[CASE].cost.base or 0 for r in tiny], ".0f"))
    unchanged = [run[_PLAIN].verdict == "unchanged" for run in tiny]
    yield tally(f"slow-hook-tiny: {_PLAIN} is unchanged", unchanged)
    yield Figure("default set, both sides, s", span(seconds, ".0f"), max(seconds) <= 180)

    timer_s = float(subprocess.check_output([sys.executable, "-c", _TIMER]))
    yield Figure("Timer.collect_callgrind, one case on one side, s", f"{timer_s:.0f}")
    ratios = [timer_s / (took / len(noop[0])) for took in seconds]
    yield Figure("that over our time for a case on both", span(ratios, ".0f"), min(ratios) >= 20)


def _agreement(
    noop: list[dict[str, CaseChange]], tiny: list[dict[str, CaseChange]]
) -> Iterator[Figure]:
    """Over every count of identical code: both sides of `noop`, and the base of the others."""
    counts: dict[str, list[float]] = defaultdict(list)
    for run in noop + tiny:
        for case in run.values():
            counts[case.id] += filter(
                None, [case.cost.base, case.cost.head] if run in noop else [case.cost.base]
            )
    gaps = {case: (max(each) - min(each), min(each)) for case, each in counts.items()}
    shares = {case: gap / least for case, (gap, least) in gaps.items()}
    worst = max(shares, key=shares.__getitem__)
    name = "identical code: the most that a case's counts differ"
    yield Figure(name, f"{shares[worst]:.2%} ({worst})", shares[worst] <= 0.005)
    small = [gap for gap, least in gaps.values() if THRESHOLD.at(least) == THRESHOLD.amount]
    yield Figure("the same in instructions, where the threshold is an amount", f"{max(small):.0f}")
