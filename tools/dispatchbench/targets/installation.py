"""Finding an interpreter's installed packages without importing them."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
from ..workers.launcher import Launcher
from ..workers.worker import Worker, WorkerError

# A shared library's build id and section sizes are in its first pages.
_HEADER_BYTES = 65_536


@dataclass(frozen=True)
class Installation:
    package: str
    version: str | None
    folders: tuple[Path, ...]
    """Empty if not installed. An editable install may have two folders: sources, then binaries."""

    @cached_property
    def files(self) -> dict[str, Path]:
        """Map each installed file's path inside the package to the folder that provides it."""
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
        """Hash the binaries, to distinguish two builds that have the same version number."""
        digest = hashlib.sha256(str(self.version).encode())
        for name, folder in sorted(self.files.items()):
            file = folder / name
            if (name.endswith((".so", ".dylib")) or name == "version.py") and file.exists():
                with file.open("rb") as binary:
                    digest.update(b"%d %s" % (file.stat().st_size, binary.read(_HEADER_BYTES)))
        return digest.hexdigest()[:8]

    def source_times(self) -> list[int]:
        """Return each Python file's mtime, since an editable install can change at any time."""
        sources = (folder / name for name, folder in self.files.items() if name.endswith(".py"))
        return [file.lstat().st_mtime_ns for file in sorted(sources)]


@cache
def locate(python: Path, package: str) -> Installation:
    with Worker(Launcher(python)) as worker:
        try:
            found = worker.ask("locate", package=package)
        except WorkerError as error:
            raise InputError(
                f"{code(python)} does not work as a Python 3.10+ interpreter: {code(error)}."
            ) from error
    return Installation(package, found["version"], tuple(map(Path, found["folders"])))


def python_build(python: Path) -> str:
    """Return the ``sys.version`` of an interpreter that ``locate`` has already checked."""
    with Worker(Launcher(python)) as worker:
        return str(worker.ask("python_build"))


def build_id(python: Path, package: str) -> str:
    """Identify all the binaries that a measurement runs: torch's and the package's."""
    return "".join(locate(python, name).build_id for name in dict.fromkeys(["torch", package]))
