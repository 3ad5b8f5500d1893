"""One edit of torch, measured by dispatchbench and by the other tools that its users have."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from dispatchbench.base.storage import package_dir

from .figures import CASE, SUBCLASS, Figure, span
from .plants import work
from .runs import compared, new_user, timed
from .torch_repo import HOOK, Change, git, plant, write

_ROUNDS = 6
_EDIT = work(14)
_SETUP, _STATEMENT = f"import torch\ntorch.set_num_threads(1)\n{SUBCLASS}", "torch.add(x, x)"
_TIMER = """\
import sys, torch.utils.benchmark
print(torch.utils.benchmark.Timer(sys.argv[2], sys.argv[1]).blocked_autorange().median)
"""
# With a `setup` hook, asv would time a single call at a time.
_ASV_SUITE = f"{_SETUP}\ndef time_add():\n    {_STATEMENT}\n"

_Reading = tuple[float, float]
"""The seconds that a tool took, and the time of a call that it reported, in any unit."""


def _importable(folder: Path, tensor_py: str) -> Path:
    """Link to the installed torch and its bytecode, so that the other tools pay for no build."""
    shutil.copytree(package_dir("torch"), folder / "torch", copy_function=os.symlink)
    (folder / "torch" / HOOK[0]).unlink()
    write(folder / "torch" / HOOK[0], tensor_py)
    return folder


def _python(side: Path, busy: bool, *arguments: str) -> tuple[float, str]:
    user = new_user(None, side.parent)
    user.environ["PYTHONPATH"] = str(side)
    seconds, done = timed(user, busy, sys.executable, *arguments)
    return seconds, done.stdout


def _timeit(side: Path, busy: bool) -> _Reading:
    seconds, printed = _python(side, busy, "-m", "timeit", "-u", "nsec", "-s", _SETUP, _STATEMENT)
    return seconds, float(printed.partition(" nsec")[0].split()[-1])


def _torch_timer(side: Path, busy: bool) -> _Reading:
    seconds, printed = _python(side, busy, "-c", _TIMER, _SETUP, _STATEMENT)
    return seconds, float(printed)


def _stock_asv(side: Path, busy: bool) -> _Reading:
    """Without the plugin, `asv continuous` would build both sides, so each gets an `asv run`."""
    user, repo = new_user(None, side.parent), side.parent / "pytorch"
    user.environ["ASV_PYTHONPATH"] = str(side)
    write(user.folder / "suite" / "__init__.py", _ASV_SUITE)
    config = {"version": 1, "repo": str(repo), "branches": ["main"], "benchmark_dir": "suite"}
    config |= {"project": "torch", "environment_type": "virtualenv"}
    write(user.folder / "asv.conf.json", json.dumps(config))
    user.run("asv", "machine", "--yes", check=True)
    commit = git(repo, "rev-parse", "base")
    seconds, _ = timed(user, busy, "asv", "run", "--python=same", "--set-commit-hash", commit)
    stored = json.loads(next(user.folder.glob(f"results/*/{commit[:8]}*.json")).read_text())
    return seconds, stored["results"]["time_add"][0][0]


_TOOLS: dict[str, Callable[[Path, bool], _Reading]] = {
    "python -m timeit": _timeit,
    "torch.utils.benchmark": _torch_timer,
    "stock asv": _stock_asv,
}


def beside_other_tools(repo: Path) -> Iterator[Figure]:
    """The tools take turns, and every second round is busy."""
    source = repo / "torch" / HOOK[0]
    base = _importable(repo.parent / "plain-base", source.read_text(encoding="utf-8"))
    plant(repo, Change(*HOOK, _EDIT))
    head = _importable(repo.parent / "plain-head", edited := source.read_text(encoding="utf-8"))
    compared(repo, False, "HEAD", "HEAD", "-b", f"^{CASE}$")

    rows: dict[str, list[tuple[float, float]]] = {}
    for number in range(_ROUNDS):
        busy = bool(number % 2)
        # Each run follows a new edit, so the head's overlay is never in the cache.
        write(source, f"{edited}# {number}\n")
        run = compared(repo, busy, "WORKTREE", "-b", f"^{CASE}$")
        rows.setdefault("dispatchbench", []).append((run.seconds, run.shares("slower")[CASE]))
        for name, measure in _TOOLS.items():
            (first_s, before), (second_s, after) = measure(base, busy), measure(head, busy)
            rows.setdefault(name, []).append((first_s + second_s, after / before - 1))
    git(repo, "checkout", "-q", ".")

    for name, own in rows.items():
        seconds, changes = map(list, zip(*own, strict=True))
        quiet, loaded = median(seconds[::2]), median(seconds[1::2])
        measured = f"{span(changes, '+.1%')}, in {quiet:.1f} s quiet and {loaded:.1f} s busy"
        yield Figure(f"one edit, by {name}", measured)
