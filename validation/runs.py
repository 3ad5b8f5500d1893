"""Running a real comparison for the validation, and timing it from outside."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .figures import other_core
from .workspace import Workspace


@dataclass(frozen=True)
class Run:
    seconds: float
    printed: str
    report: dict[str, Any]

    @property
    def outcome(self) -> str:
        return str(self.report["outcome"])

    @property
    def first_screen(self) -> str:
        return self.printed.partition("### ")[2].partition("<details>")[0]

    def shares(self, *verdicts: str) -> dict[str, float]:
        """Return the relative change of each case that has one of the verdicts."""
        cases = (case for case in self.report["cases"] if case["verdict"] in verdicts)
        return {case["id"]: case["delta_ns"] / case["base_ns"] for case in cases}

    def has(self, *verdicts: str) -> bool:
        """Return whether a case or a changed function has one of the verdicts."""
        judged = (*self.report["cases"], *(self.report["changes"] or ()))
        return any(each["verdict"] in verdicts for each in judged)


def new_user(repo: Path | None, beside: Path) -> Workspace:
    """All users beside one folder share a cache, as one user's successive runs would."""
    return Workspace(Path(tempfile.mkdtemp(dir=beside)), repo, beside / "cache")


def timed(
    user: Workspace, busy: bool, *command: str | Path, **options: Any
) -> tuple[float, subprocess.CompletedProcess[str]]:
    with other_core(busy):
        started = time.monotonic()
        done = user.run(*command, **options)
        seconds = time.monotonic() - started
    if not done.stdout:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return seconds, done


def compared(repo: Path, busy: bool, *arguments: str, beside: Path | None = None) -> Run:
    user = new_user(repo, beside or repo.parent)
    seconds, done = timed(user, busy, "dispatchbench", "compare", *arguments, "--format=json")
    return Run(seconds, done.stdout, json.loads(done.stdout))


def continuous(user: Workspace, busy: bool, base: str, head: str) -> Run:
    seconds, done = timed(user, busy, "asv", "continuous", base, head)
    if not (stored := list(user.results.glob("*/*.comparison"))):
        sys.exit(f"asv continuous {base} {head} failed:\n{done.stdout}{done.stderr}")
    return Run(seconds, done.stdout, json.loads(stored[0].read_text(encoding="utf-8")))
