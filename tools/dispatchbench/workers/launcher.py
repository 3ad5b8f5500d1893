"""The command line and the environment that start a measured process."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base.storage import cache_dir, package_dir

CHILD_DIR = Path(__file__).parent.with_name("child")
# A first import of a CUDA build from a cold network disk can take minutes.
DEFAULT_TIMEOUT_S = 300.0


def bytecode_dir() -> Path:
    return cache_dir() / "bytecode"


@dataclass(frozen=True)
class Launcher:
    """An interpreter, and the packages that it must take from somewhere else than its own."""

    python: Path
    pinned: Mapping[str, Path] = field(default_factory=dict)
    """For a package's name, the folder that holds it."""
    package: str = "torch"
    timeout_s: float = DEFAULT_TIMEOUT_S
    """The silence after which its workers have hung, unless a request says otherwise."""
    cases_file: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment."""
    wrapper: Sequence[str] = ()
    """A command, such as valgrind's, that the interpreter runs under."""

    def command(self, arguments: list[str]) -> list[str]:
        """The command line that runs a script, the first of ``arguments``."""
        folders = {"asv_runner": package_dir("asv_runner").parent, **self.pinned}
        pins = json.dumps({name: str(folder) for name, folder in folders.items()})
        return [str(self.python), str(CHILD_DIR / "launch.py"), pins, *arguments]

    def environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = {**inherited, **self.variables, "DISPATCHBENCH_PACKAGE": self.package}
        environ["DISPATCHBENCH_CASES"] = str(self.cases_file or "")
        # Bytecode is kept, or torch would be compiled at every start, but only in our cache.
        environ.pop("PYTHONDONTWRITEBYTECODE", None)
        environ["PYTHONPYCACHEPREFIX"] = str(bytecode_dir())
        # The search path was set for this interpreter, and a relative entry in a checkout would
        # shadow the installed torch.
        entries = environ.pop("PYTHONPATH", "").split(os.pathsep)
        kept = [entry for entry in entries if os.path.isabs(entry)]
        if kept and self.python == Path(sys.executable):
            environ["PYTHONPATH"] = os.pathsep.join(kept)
        return environ
