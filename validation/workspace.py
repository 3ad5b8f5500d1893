"""A folder to run the real commands in, apart from the user's results, cache and settings."""

from __future__ import annotations

import json
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent


class Workspace:
    def __init__(self, folder: Path, repo: Path | None, cache: Path | None = None) -> None:
        self.folder = folder
        self.results = folder / ".asv" / "results"
        folder.mkdir(parents=True, exist_ok=True)
        config = json.loads((PROJECT / "asv.conf.json").read_text(encoding="utf-8"))
        config["benchmark_dir"] = str(PROJECT / config["benchmark_dir"])
        (folder / "asv.conf.json").write_text(json.dumps(config), encoding="utf-8")

        personal = ("DISPATCHBENCH_", "XDG_")
        self.environ = {k: v for k, v in os.environ.items() if not k.startswith(personal)}
        self.environ.update(
            HOME=str(folder),
            PWD=str(folder),
            PATH=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            DISPATCHBENCH_CACHE=str(cache or folder / "cache"),
            DISPATCHBENCH_REPO=str(repo or ""),
            DISPATCHBENCH_PY_SPY=os.environ.get("DISPATCHBENCH_PY_SPY", ""),
        )

    def run(self, *command: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run with no terminal. Output is captured unless ``stdout`` or ``stderr`` is given."""
        defaults = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.run(
            command,
            env=self.environ,
            stdin=subprocess.DEVNULL,
            encoding="utf-8",
            **{**defaults, **options},
        )


def flagged(asv_output: str) -> dict[str, str]:
    """The cases that asv's table marks, each with its ``+`` or ``-``."""
    rows = (line.split("|") for line in asv_output.splitlines() if line[:4] in ("| + ", "| - "))
    return {row[5].split()[0].partition("track_")[2]: row[1].strip() for row in rows}
