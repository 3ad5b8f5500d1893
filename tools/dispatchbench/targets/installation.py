"""What an interpreter has installed, found without importing it."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
from ..workers.launcher import Launcher
from ..workers.worker import Worker, WorkerError

# A shared library's build id and section sizes lie in its first pages.
_HEADER_BYTES = 65_536


@dataclass(frozen=True)
class Installation:
    package: str
    version: str | None
    folders: tuple[Path, ...]
    """Empty if it is not installed. An editable install may have two: sources, then binaries."""

    @cached_property
    def files(self) -> dict[str, Path]:
        """Every installed file's path inside the package, and which of the folders has it."""
        files: dict[str, Path] = {}
        for folder in self.folders:
            for parent, children, names in os.walk(folder, followlinks=True):
                children[:] = [child for child in children if child != "__pycache__"]
                inside = Path(parent).relative_to(folder)
                for name in names:
                    files.setdefault((inside / name).as_posix(), folder)
        return files

    @cached_property
    def build_id(self) -> str:
        """Tells two builds apart even when they carry one version number."""
        digest = hashlib.sha256(str(self.version).encode())
        for name, folder in sorted(self.files.items()):
            file = folder / name
            if (name.endswith((".so", ".dylib")) or name == "version.py") and file.exists():
                with file.open("rb") as binary:
                    digest.update(b"%d %s" % (file.stat().st_size, binary.read(_HEADER_BYTES)))
        return digest.hexdigest()[:8]

    def source_times(self) -> list[int]:
        """When each Python file last changed, which an editable install's can at any time."""
        sources = (folder / name for name, folder in self.files.items() if name.endswith(".py"))
        return [file.lstat().st_mtime_ns for file in sorted(sources)]


@cache
def locate(python: Path, package: str) -> Installation:
    with Worker(Launcher(python)) as worker:
        try:
            found = worker.ask("locate", package=package)
        except WorkerError as error:
            raise InputError(
                f"{code(python)} does not work as a Python 3.10 or later: {code(error)}."
            ) from error
    return Installation(package, found["version"], tuple(map(Path, found["folders"])))


def python_build(python: Path) -> str:
    """The ``sys.version`` of an interpreter that ``locate`` has found to work."""
    with Worker(Launcher(python)) as worker:
        return str(worker.ask("python_build"))


def build_id(python: Path, package: str) -> str:
    """Identifies all the binaries that a measurement of the package runs."""
    return "".join(locate(python, name).build_id for name in dict.fromkeys(["torch", package]))
