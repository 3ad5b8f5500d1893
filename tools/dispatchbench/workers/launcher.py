"""The command line and the environment that start a measured process."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.storage import cache_dir, package_dir

BOOTSTRAP = str(Path(__file__).parent.with_name("measured") / "bootstrap.py")
# A first import of a CUDA build from a cold network disk can take minutes.
DEFAULT_TIMEOUT_S = 300.0
# Apart from imports, the longest wait for a working case's reply is while CUDA starts.
TIMEOUT_S = 30.0
FOR_INSPECTION = {
    # This lets the C library's allocator count Python's objects together with C++'s.
    "PYTHONMALLOC": "malloc",
    # A process with a pool of threads cannot fork safely.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


def bytecode_dir() -> Path:
    return cache_dir() / "bytecode"


@dataclass(frozen=True)
class Launcher:
    """An interpreter, and the packages that it must import from outside its own environment."""

    python: Path
    pinned: Mapping[str, Path] = field(default_factory=dict)
    """Maps a package's name to the folder that contains it."""
    package: str = "torch"
    timeout_s: float = DEFAULT_TIMEOUT_S
    """A worker counts as hung after this long without a reply. A request can override it."""
    cases_file: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    wrapper: Sequence[str] = ()
    """A command, such as valgrind's, that the interpreter runs under."""
    checkout: Path | None = None
    tracked: Mapping[str, str] = field(default_factory=dict)
    """The checkout's other top-level names, which a pinned package must not import, by kind."""
    own_cases: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the sources of cases. See ``measured/sources/source.py``."""

    def command(self, arguments: list[str]) -> list[str]:
        """Return the command line that runs a script. ``arguments`` starts with the script."""
        folders = {"asv_runner": package_dir("asv_runner").parent, **self.pinned}
        plan: dict[str, Any] = {"folders": folders, "checkout": self.checkout}
        plan["tracked"] = self.tracked
        # The two sides of a pair share their environment, so this cannot be a part of it.
        plan["own_cases"] = self.own_cases
        text = json.dumps({**plan, "bytecode": f"{bytecode_dir()}{os.sep}"}, default=str)
        return [str(self.python), BOOTSTRAP, "launch", text, *arguments]

    def environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = {**inherited, **self.variables, "DISPATCHBENCH_PACKAGE": self.package}
        environ["DISPATCHBENCH_CASES"] = str(self.cases_file or "")
        # Nothing may be written to the user's environment. `launch.py` has its own bytecode cache.
        environ["PYTHONDONTWRITEBYTECODE"] = "1"
        # PYTHONPATH was set for the current interpreter, so no other gets it. Relative entries are
        # dropped, because in a checkout they would shadow the installed torch.
        entries = environ.pop("PYTHONPATH", "").split(os.pathsep)
        kept = [entry for entry in entries if os.path.isabs(entry)]
        if kept and self.python == Path(sys.executable):
            environ["PYTHONPATH"] = os.pathsep.join(kept)
        return environ
