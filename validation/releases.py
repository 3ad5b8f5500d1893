"""Running an earlier commit of dispatchbench."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from .workspace import PROJECT, Workspace

_LATEST = "2a68e6f"


def importable(folder: Path, commit: str) -> Path:
    """A folder from which that commit of dispatchbench can be imported."""
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "-o", archive, commit], cwd=PROJECT, check=True)
    shutil.unpack_archive(archive, folder)
    (folder / "benchmarks").rename(folder / "tools" / "dispatchbench" / "suite")
    return folder / "tools"


def installed_release(user: Workspace, beside: Path) -> str:
    """Make the workspace use the latest release. Return the Python to run it with."""
    folder = beside / _LATEST
    tools = folder / "tools" if folder.exists() else importable(folder, _LATEST)
    user.environ["PYTHONPATH"] = str(tools)
    config = json.loads((folder / "asv.conf.json").read_text(encoding="utf-8"))
    config["benchmark_dir"] = str(tools / "dispatchbench" / "suite")
    (user.folder / "asv.conf.json").write_text(json.dumps(config), encoding="utf-8")
    return sys.executable
