"""The command line and the environment that start a measured process."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.storage import cache_dir, package_dir

BOOTSTRAP = str(Path(__file__).parent.with_name("measured") / "bootstrap.py")
# A first import of a CUDA build from a cold network disk can take minutes.
DEFAULT_TIMEOUT_S = 300.0
# Apart from imports, the longest wait for a working case's reply is while CUDA starts.
TIMEOUT_S = 30.0
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def bytecode_dir() -> Path:
    return cache_dir() / "bytecode"


@dataclass(frozen=True)
class Repository:
    """What a measured process must know of the repository that its packages come from."""

    checkout: Path
    overlay: Path
    roots: Sequence[Path]
    """The checkout's folders from which an editable install would import."""
    tracked: Mapping[str, str]
    """The top-level names in those folders, by kind. A pinned package must not import others."""
    distributions: Mapping[str, str]
    """The version of each of the repository's distributions, in case it is not installed."""
    read_log: Path

    def files_read(self) -> set[str]:
        """Return the paths in the repository that processes with a file watch have read."""
        logged = self.read_log.read_bytes() if self.read_log.exists() else b""
        return set(os.fsdecode(logged).split("\0"))


@dataclass(frozen=True)
class Launcher:
    """An interpreter, and the packages that it must import from outside its own environment."""

    python: Path
    pinned: Mapping[str, Path] = field(default_factory=dict)
    """Maps a package's name to its import root."""
    package: str = "torch"
    timeout_s: float = DEFAULT_TIMEOUT_S
    """A worker counts as hung after this long without a reply. A request can override it."""
    cases_file: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    wrapper: Sequence[str] = ()
    """A command, such as valgrind's, that the interpreter runs under."""
    repository: Repository | None = None
    own_cases: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the sources of cases. See ``measured/sources/source.py``."""

    @property
    def plan(self) -> str:
        """What ``measured/launch.py`` follows, as JSON."""
        folders = {"asv_runner": package_dir("asv_runner").parent, **self.pinned}
        repository = self.repository and asdict(self.repository)
        plan: dict[str, Any] = {"folders": folders, "repository": repository}
        # The two sides of a pair share their environment, so this cannot be a part of it.
        plan["own_cases"] = self.own_cases
        return json.dumps({**plan, "bytecode": f"{bytecode_dir()}{os.sep}"}, default=str)

    @property
    def is_library(self) -> bool:
        """Whether it runs on its environment's own torch, which another side can then share."""
        return bool(self.pinned) and "torch" not in self.pinned

    def single_threaded(self, variables: Mapping[str, str] = {}) -> "Launcher":
        """A process with a pool of threads cannot fork safely, and a pair has only one core."""
        return replace(self, variables={**_ONE_THREAD, **self.variables, **variables})

    def for_script_in(self, folder: Path) -> "Launcher":
        """A script's own `tools` or `utils` comes before a package of that name in the checkout."""
        if self.repository and folder in self.repository.roots:
            return self
        own = (n for n in self.pinned if (folder / n).is_dir() or (folder / f"{n}.py").is_file())
        hidden = {name for name in own if name != self.package}
        return replace(self, pinned={n: at for n, at in self.pinned.items() if n not in hidden})

    def command(self, arguments: list[str]) -> list[str]:
        """Return the command line that runs a script. ``arguments`` starts with the script."""
        return [str(self.python), BOOTSTRAP, "launch", self.plan, *arguments]

    def environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = {**inherited, **self.variables, "DISPATCHBENCH_PACKAGE": self.package}
        environ["DISPATCHBENCH_CASES"] = str(self.cases_file or "")
        # Nothing may be written to the user's environment. `pinning.py` has a bytecode cache.
        environ["PYTHONDONTWRITEBYTECODE"] = "1"
        # PYTHONPATH was set for the current interpreter, so no other gets it. Relative entries are
        # dropped, because in a checkout they would shadow the installed torch.
        entries = environ.pop("PYTHONPATH", "").split(os.pathsep)
        kept = [entry for entry in entries if os.path.isabs(entry)]
        if kept and self.python == Path(sys.executable):
            environ["PYTHONPATH"] = os.pathsep.join(kept)
        return environ
