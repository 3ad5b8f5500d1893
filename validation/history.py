"""The parts of the validation that run `dispatchbench history`."""

from __future__ import annotations

import json
import random
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from . import torch_repo
from .browser import CHROMIUM
from .figures import CASE, Figure, span
from .stored_results import SIDE, store
from .workspace import PROJECT, Workspace

_COMMITS, _CALLS, _OPERANDS, _ROUNDS = 1000, 10, 20, 12


def planted_step(repo: Path) -> Iterator[Figure]:
    """It leaves the results and the page in ``build/history``."""
    folder = PROJECT / "build" / "history"
    shutil.rmtree(folder, ignore_errors=True)
    workspace = Workspace(folder, repo, repo.parent / "cache")
    workspace.environ["DISPATCHBENCH_DEVICE"] = "cpu"
    workspace.run("asv", "run", "main..history", "-a", "rounds=4", check=True)
    compiled = "^linear/(tensor|quantised)/"
    workspace.run("asv", "run", "main..history", "-a", "rounds=2", "-b", compiled, check=True)
    done = workspace.run("dispatchbench", "history", "-o", "page.html", "--format=json", check=True)

    document, day5 = json.loads(done.stdout), torch_repo.git(repo, "rev-parse", "day5")
    steps = {step["case"]: step for step in document["steps"] if step["commit"] == day5}
    yield Figure(f"{CASE} has a step at day5", "yes" if CASE in steps else "no", CASE in steps)
    yield Figure("cases with a step at day5", ", ".join(steps))
    others = [step["case"] for step in document["steps"] if step["commit"] != day5]
    yield Figure("steps at other commits", ", ".join(others) or "none")
    for line in document["views"][0]["speedups"]:
        values = [value for value in line["values"] if value is not None]
        yield Figure(line["formula"], span(values, ".2f") if values else "none", len(values) == 8)


def at_scale(repo: Path) -> Iterator[Figure]:
    """Made-up times in the stored form, with 3% of noise and a step of 10% in every fourth case."""
    workspace = Workspace(repo.parent / "scale", repo.parent / "scale" / "repo")
    commits = _many_commits(workspace.folder / "repo")
    operands = ["tensor", *(f"operand{number}" for number in range(1, _OPERANDS))]
    cases = [f"call{call}/{operand}/cpu" for call in range(_CALLS) for operand in operands]
    rng = random.Random(0)
    levels = {case: rng.uniform(1000, 10_000) for case in cases}
    planted = {case: rng.randrange(10, _COMMITS - 10) for case in cases[::4]}
    for place, commit in enumerate(commits):
        times = {}
        for case, level in levels.items():
            ns = level * (1.1 if place >= planted.get(case, _COMMITS) else 1) * rng.gauss(1, 0.03)
            times[case] = [[ns * rng.gauss(1, 0.02) for _ in range(_ROUNDS)]]
        store(workspace.results, replace(SIDE, id=commit), times)

    seconds, peak_mb, output = _watched(workspace, "history", "-o", "page.html", "--format=json")
    yield Figure(f"{_COMMITS} commits of {len(cases)} cases, s", f"{seconds:.1f}", seconds <= 10)
    yield Figure("memory of all its processes, MB", f"{peak_mb:.0f}", peak_mb <= 500)
    steps = [(step["case"], commits.index(step["commit"])) for step in json.loads(output)["steps"]]
    found = sum(abs(place - planted.get(case, -9)) <= 2 for case, place in steps)
    yield Figure("planted steps found within 2 commits", f"{found} of {len(planted)}")
    yield Figure("other steps", str(len(steps) - found))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        start = time.monotonic()
        page.goto((workspace.folder / "page.html").as_uri())
        page.wait_for_selector("#differences .scatterlayer path", state="attached")
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        seconds = time.monotonic() - start
    yield Figure("opening the page, s", f"{seconds:.1f}", seconds <= 3)


def _many_commits(repo: Path) -> list[str]:
    repo.mkdir()
    torch_repo.git(repo, "init", "-q", "-b", "main")
    stream = "".join(
        f"commit refs/heads/main\ncommitter f <f@example.invalid> {1_700_000_000 + number} +0000\n"
        f"data <<END\nChange number {number}\nEND\n"
        for number in range(_COMMITS)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo, input=stream.encode(), check=True)
    return torch_repo.git(repo, "rev-list", "--reverse", "main").split()


def _watched(workspace: Workspace, *arguments: str) -> tuple[float, float, str]:
    """The command's seconds, the peak of its processes' memory together in MB, and its output."""
    peak, finished = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.1):
            try:
                family = psutil.Process().children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.NoSuchProcess:
                continue

    threading.Thread(target=watch, daemon=True).start()
    start = time.monotonic()
    done = workspace.run("dispatchbench", *arguments)
    finished.set()
    if done.returncode:
        sys.exit(done.stderr)
    return time.monotonic() - start, peak / 1e6, done.stdout
