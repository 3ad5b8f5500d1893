"""Plant one slowdown in a throwaway copy of the installed torch, and find it."""

from __future__ import annotations

import shlex
import sys
import tempfile
from pathlib import Path

from dispatchbench.base.errors import Exit

from . import torch_repo
from .workspace import PROJECT, Workspace

_HEAD = "planted-slowdown"
_CASES = "^add/(tensor|subclass|duck|function_mode)/"


def main() -> int:
    change = torch_repo.CHANGES["slow-hook-big"]
    _say(f"Copying the installed torch, and planting `{change.statement}` in {change.function}.")
    with tempfile.TemporaryDirectory(prefix="dispatchbench-demo-") as folder:
        repo = Path(folder, "pytorch")
        torch_repo.make_base(repo)
        torch_repo.add_change(repo, _HEAD, change)
        workspace = Workspace(Path(folder, "work"), repo)

        compare = ["asv", "continuous", "base", _HEAD, "--bench", _CASES]
        _say(f"$ {shlex.join(compare)}")
        workspace.run(*compare, stdout=sys.stderr, stderr=None)
        report = ["dispatchbench", "report", "base", _HEAD, "--profile"]
        report += ["--out", str(PROJECT / "build" / "demo")]
        _say(f"$ {shlex.join(report)}")
        status = workspace.run(*report, stdout=None, stderr=None).returncode

    if status != Exit.REGRESSION:
        _say("The planted slowdown was NOT reported. The output above says why.")
        return 1
    _say("This slowdown was planted for the demo. It is not in PyTorch.")
    return 0


def _say(message: str) -> None:
    print(f"\n{message}\n", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
