"""The part of the validation that scans workloads."""

from __future__ import annotations

import json
import random
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from .figures import Figure, span
from .workspace import PROJECT

_WORKLOADS = {
    "tagged_input": "inherited-hook",
    "default_device": "mode-left-on",
    "wrapped_state": "pytree-in-dispatch",
    "shape_in_loop": "repeated-metadata",
}
_SCANS, _PAIRS_BETWEEN = 9, 3
_TOLERANCE = 0.25


def _script(name: str) -> str:
    return str(PROJECT / "examples" / "workloads" / f"{name}.py")


def _work(name: str) -> Callable[..., float]:
    import torch

    torch.set_num_threads(1)
    work: Callable[..., float] = runpy.run_path(_script(name))["work"]
    work(steps=5)
    return work


def _paired_s(first: Callable[[], object], second: Callable[[], object]) -> list[float]:
    """The time of each, taken in random order."""
    import torch

    seconds = [0.0, 0.0]
    for at in random.sample([0, 1], 2):
        torch.set_default_device(None)
        start = time.perf_counter()
        (first, second)[at]()
        seconds[at] = time.perf_counter() - start
    torch.set_default_device(None)
    return seconds


def _estimate(name: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "dispatchbench", "scan", "--benchmark", "--reruns=0"]
    done = subprocess.run([*command, "--format=json", _script(name)], capture_output=True)
    patterns = {each["id"]: each for each in json.loads(done.stdout)["patterns"]}
    return dict(patterns[_WORKLOADS[name]]["estimate"])


def _pairs(work: Callable[..., float]) -> list[list[float]]:
    return [_paired_s(work, partial(work, True)) for _ in range(_PAIRS_BETWEEN)]


def _saved_ms(pairs: list[list[float]]) -> float:
    return statistics.median(slow - fixed for slow, fixed in pairs) * 1000


def estimates(repo: Path) -> Iterator[Figure]:
    """Each scan is set against the runs on either side of it, since the machine's speed drifts."""
    for name in _WORKLOADS:
        work = _work(name)
        estimated, turns = [], [_pairs(work)]
        for _ in range(_SCANS):
            estimated.append(_estimate(name)["saved_s"] * 1000)
            turns.append(_pairs(work))
        around = [_saved_ms(before + after) for before, after in pairwise(turns)]
        # This way up, since noise can bring a measured saving to zero.
        shares = [saved / estimate for saved, estimate in zip(around, estimated, strict=True)]
        error = 1 / statistics.median(shares) - 1
        pairs = [pair for turn in turns for pair in turn]
        whole = statistics.median(slow for slow, _ in pairs) * 1000
        yield Figure(f"{name}: the fix saves, ms", f"{_saved_ms(pairs):.0f} of {whole:.0f}")
        middle = f"{statistics.median(estimated):.0f} ({span(estimated, '.0f')})"
        yield Figure(f"{name}: estimated, ms", middle)
        yield Figure(f"{name}: the estimate's error", f"{error:+.0%}", abs(error) <= _TOLERANCE)
