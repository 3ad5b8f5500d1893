"""The parts of the validation on changes that cost nothing, or next to nothing."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dispatchbench.instruments.timing.trials import Trial
from dispatchbench.verdicts import import_noise
from dispatchbench.verdicts.estimates import estimate_of

from . import torch_repo
from .figures import CASE, Figure, span, tally
from .speed import HOOK, compared, sized_plant
from .torch_repo import commit, git

_RUNS = 20
# Each renames a local variable on lines that many cases run. A docstring changes too, so that the
# sides do not count as the same code, and only the statistics guard against a finding.
_IN_THE_HOOKS_DOCSTRING = "While not mandatory"
_RENAMES = (
    ("torch/_tensor.py", "ret"),
    ("torch/overrides.py", "overloaded_args"),
)


def _renamed(repo: Path, tag: str, file: str, name: str, new: str) -> None:
    git(repo, "checkout", "-q", "--detach", "base")
    source = (repo / file).read_text(encoding="utf-8")
    source = re.sub(rf"\b{name}\b", new, source).replace(_IN_THE_HOOKS_DOCSTRING, tag)
    torch_repo.write(repo / file, source)
    commit(repo, tag)
    git(repo, "checkout", "-q", "main")


def no_cost(repo: Path) -> Iterator[Figure]:
    """Every run has a name of another length, and so another layout. Half of them are busy."""
    runs, folders = [], [repo.parent / f"no-cost-{number}" for number in range(_RUNS)]
    for number, folder in enumerate(folders):
        file, name = _RENAMES[number // 2 % len(_RENAMES)]
        _renamed(repo, folder.name, file, name, f"{name}_{'x' * number}")
        runs.append(
            compared(repo, bool(number % 2), "base", folder.name, f"--out={folder}", "--no-profile")
        )
    cases = [run.report["cases"] for run in runs]
    judged = ([*run.report["cases"], *run.report["changes"]] for run in runs)
    quiet = [all(each["verdict"] not in ("slower", "faster") for each in own) for own in judged]
    yield tally("no finding", quiet, least=_RUNS - 1)
    yield tally("clear", [run.report["outcome"] == "clear" for run in runs], is_goal=False)
    running = [float(len({c for each in r.report["changes"] for c in each["cases"]})) for r in runs]
    yield Figure("cases that run the change", span(running, ".0f"))
    yield Figure("s", span([run.seconds for run in runs], ".0f"))
    screened = [c for own in cases for c in own if c["reason_code"] == "untouched"]
    yield tally("screens that took one pair", [c["base_rounds"] == 1 for c in screened], False)
    yield from _import_noise(folders)


def small_plant(repo: Path) -> Iterator[Figure]:
    """A plant of 1% of one case, in a hook that many cases run. Half of the runs are busy."""
    sized_plant(repo, "small", HOOK, CASE, 0.01)
    runs = [compared(repo, bool(n % 2), "base", "small", "--no-profile") for n in range(_RUNS)]
    changes = [run.report["changes"][0] for run in runs]
    yield tally(
        "the change is slower", [c["verdict"] == "slower" for c in changes], least=_RUNS - 1
    )
    yield Figure("its ns per call", span([each["delta_ns"] for each in changes], ".0f"))
    shares = [c["delta_ns"] / r.case(CASE)["base_ns"] for c, r in zip(changes, runs, strict=True)]
    yield Figure(f"that as a share of {CASE}", span(shares, ".2%"))
    yield Figure("s", span([run.seconds for run in runs], ".0f"))


def _import_noise(folders: list[Path]) -> Iterator[Figure]:
    """The true change is zero, so an import's mean is its bias plus its pairs' own noise."""
    logs = defaultdict(list)
    for folder in folders:
        for each in json.loads((folder / "samples.json").read_text())["trials"]:
            typical = estimate_of(trial := Trial(**each)).typical
            logs[folder, trial.case, trial.imported].append(np.log1p(typical))
    groups = [own for own in logs.values() if len(own) >= 4]
    halves = np.array([(np.mean(own[::2]), np.mean(own[1::2])) for own in groups])
    deviation = max(float(np.mean(halves[:, 0] * halves[:, 1])), 0) ** 0.5
    assumed = import_noise.SCALE * (import_noise.DEGREES / (import_noise.DEGREES - 2)) ** 0.5
    name = f"standard deviation of an import's bias, from {len(groups)} cases' imports"
    yield Figure(name, f"{deviation:.2%}, and {assumed:.2%} assumed", deviation <= assumed)
    yield Figure("the median of an import's pairs", span([np.median(g) for g in groups], "+.1%"))
