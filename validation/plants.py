"""How often a default run finds a planted slowdown, and how often it reports one that is not there.

The functions are drawn at random from those that `hot_workloads` keeps calling.
"""

from __future__ import annotations

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from dispatchbench.instruments.timing.trials import Trial
from dispatchbench.verdicts import import_noise
from dispatchbench.verdicts.estimates import estimate_of

from . import dispatch_code
from .dispatch_code import Function
from .figures import Figure, durations, span, tally, tell
from .runs import Run, compared, continuous, new_user
from .torch_repo import Change, add_change

# Change it whenever the method changes, so that no figure comes from plants that shaped it.
_SEED = 20270101
_SIZES = (0.03, 0.02, 0.01)
_FUNCTIONS, _HARMLESS = 6, 20
_TRIAL_UNITS = 30


def work(units: int) -> str:
    """Return a statement that costs 10 to 20 ns for each unit."""
    return "; ".join(["abs(0)"] * units)


@cache
def _drawn() -> list[Function]:
    functions = sorted(dispatch_code.hot())
    return random.Random(_SEED).sample(functions, len(functions))


def _planted(repo: Path, function: Function, statement: str) -> str:
    tag = f"plant-{_drawn().index(function)}-{len(statement)}"
    add_change(repo, tag, Change(function.file, function.name, statement, function.line))
    return tag


def _sized(repo: Path) -> Iterator[tuple[Function, float]]:
    """Yield functions, each with the share of one unit of work in the case that it affects most."""
    for function in _drawn():
        trial = _planted(repo, function, work(_TRIAL_UNITS))
        shares = compared(repo, False, "base", trial, "--no-profile").shares("slower")
        unit = max(shares.values(), default=0) / _TRIAL_UNITS
        tell(f"{function.name}: one unit is {unit:.2%}")
        # In a very short call, a single unit is already larger than the smallest plant.
        if 0 < unit <= min(_SIZES):
            yield function, unit


def detection(repo: Path) -> Iterator[Figure]:
    runs: dict[float, list[Run]] = defaultdict(list)
    sizes: dict[float, list[float]] = defaultdict(list)
    for number, (function, unit) in zip(range(_FUNCTIONS), _sized(repo), strict=False):
        for size in _SIZES:
            # The comment tells the tag from the trial's, which may have as many units.
            tag = _planted(repo, function, f"{work(round(size / unit))}  #")
            run = continuous(new_user(repo, repo.parent), bool(number % 2), "base", tag)
            runs[size].append(run)
            sizes[size].append(round(size / unit) * unit)
            largest = max(run.shares("slower").values(), default=0)
            tell(f"  {sizes[size][-1]:.1%}: {run.outcome}, {largest:.1%}, {run.seconds:.0f} s")
    for size, own in runs.items():
        name, found = f"{size:.0%} plants", [run for run in own if run.outcome == "regressed"]
        yield Figure(f"{name}: sizes", span(sizes[size], ".1%"))
        # A change within the margin may rightly be `clear`.
        yield tally(f"{name}: regressed", [run in found for run in own], is_goal=size > 0.02)
        yield tally(f"{name}: clear", [run.outcome == "clear" for run in own], is_goal=False)
        lines = ["ns at the added line" in run.first_screen for run in found]
        yield tally(f"{name}: the summary blames the planted line", lines, is_goal=False)
        yield durations(name, [run.seconds for run in own])


def false_findings(repo: Path) -> Iterator[Figure]:
    """A `pass` changes the bytecode, so only the statistics guard against a finding."""
    runs, folders = [], []
    for number, function in enumerate(_drawn()[-_HARMLESS:]):
        tag = _planted(repo, function, "pass")
        folders.append(repo.parent / tag)
        runs.append(run := compared(repo, bool(number % 2), "base", tag, f"--out={folders[-1]}"))
        tell(f"{function.name}: {run.outcome}, {run.seconds:.0f} s")
    quiet = [not run.has("slower", "faster") and run.outcome != "regressed" for run in runs]
    yield tally("harmless edits: no finding", quiet, least=_HARMLESS - 1)
    yield tally("harmless edits: clear", [run.outcome == "clear" for run in runs], is_goal=False)
    yield durations("harmless edits", [run.seconds for run in runs])
    yield _import_bias(folders)


def _import_bias(folders: list[Path]) -> Figure:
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
    return Figure(name, f"{deviation:.2%}, and {assumed:.2%} assumed", deviation <= assumed)
