"""Finding an interpreter's installed packages without importing them."""

import contextlib
import filecmp
import hashlib
import os
import re
import threading
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code
from ..measured import requests
from ..workers.launcher import Launcher
from ..workers.worker import Worker, WorkerError

# A shared library's build id and section sizes are in its first pages.
_HEADER_BYTES = 65_536
_BINARY = re.compile(r"\.(so(\.\d+)*|dylib)$")


def is_binary(name: str) -> bool:
    return bool(_BINARY.search(name))


def same_content(first: Path, second: Path) -> bool:
    """``filecmp`` remembers the answer for as long as neither file changes."""
    with contextlib.suppress(OSError):
        return first.samefile(second) or filecmp.cmp(first, second, shallow=False)
    return False


def bundled_libraries(package: str, folder: Path) -> Path:
    """Return where auditwheel puts the libraries that it bundles with the package in ``folder``."""
    return folder.parents[package.count(".")] / f"{package.replace('.', '_')}.libs"


@dataclass(frozen=True)
class Installation:
    package: str
    version: str | None
    folders: tuple[Path, ...]
    """Empty if not installed. An editable install may have two folders: sources, then binaries."""
    built_in: Path | None = None
    """The folder that pip built the package from, if it recorded one."""
    shadowed: tuple[Path, ...] = ()
    """The package's other folders on ``sys.path``, which Python does not import."""
    with_binaries: bool = True

    @cached_property
    def files(self) -> dict[str, Path]:
        """Map each installed file's path inside the package to the folder that provides it."""
        listings = {folder: files_in(folder) for folder in self.folders}
        if not listings:
            return {}
        sources = next(filter(checkout_around, listings), self.folders[0])
        built = {n: f for f in reversed(listings) if f != sources for n in listings[f]}
        # scikit-build-core installs the binaries apart from the sources. Any binary among the
        # sources is then left over from an older build, and so is the rest of its folder.
        replaced = {name.partition("/")[0] for name in built if is_binary(name)}
        files: dict[str, Path] = {}
        for name in listings[sources]:
            leftover = is_binary(name) or name in built or name.partition("/")[0] in replaced
            if not (replaced and leftover) or (name.endswith(".py") and name not in built):
                files[name] = sources
        found = {**built, **files}
        return {name: f for name, f in found.items() if self.with_binaries or not is_binary(name)}

    @property
    def binaries(self) -> dict[str, Path]:
        """Map each shared library's path inside the package to its file."""
        files = {name: folder / name for name, folder in self.files.items() if is_binary(name)}
        return {name: file for name, file in files.items() if file.exists()}

    def version_field(self, name: str) -> str | None:
        """Read a string from the `version.py` that the build generated, such as `git_version`."""
        if (folder := self.files.get("version.py")) is None:
            return None
        text = (folder / "version.py").read_text(encoding="utf-8", errors="replace")
        values = re.findall(rf"""(?m)^{name} *= *['"](.+)['"]""", text)
        return values[-1] if values else None

    @cached_property
    def build_id(self) -> str:
        """Hash the binaries, to distinguish two builds that have the same version number."""
        digest = hashlib.sha256(str(self.version).encode())
        names = (n for n in self.files if n.endswith((".so", ".dylib")) or n == "version.py")
        for name in sorted(names):
            if (file := self.files[name] / name).exists():
                with file.open("rb") as binary:
                    digest.update(b"%d %s" % (file.stat().st_size, binary.read(_HEADER_BYTES)))
        return digest.hexdigest()[:8]

    def source_times(self) -> list[int]:
        """Return each Python file's mtime, since an editable install can change at any time."""
        sources = (folder / name for name, folder in self.files.items() if name.endswith(".py"))
        return [file.lstat().st_mtime_ns for file in sorted(sources)]


def files_in(folder: Path) -> list[str]:
    found: list[str] = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if child != "__pycache__"]
        # torch has 12,000 files, and pathlib would take ten times as long as listing them.
        inside = f"{parent}/".removeprefix(f"{folder}/")
        found += (inside + name for name in names)
    return found


def checkout_around(package_folder: Path) -> Path | None:
    # An environment may be kept in a checkout.
    parents = takewhile(
        lambda folder: not folder.name.endswith("-packages"), package_folder.parents
    )
    return next((parent for parent in parents if (parent / ".git").exists()), None)


class _Locator:
    """Finds each package once, however many threads ask for it."""

    def __init__(self) -> None:
        self._known: dict[tuple[Path, str], Installation] = {}
        self._lock = threading.Lock()

    def __call__(self, python: Path, package: str) -> Installation:
        return self.all(python, [package])[package]

    def all(self, python: Path, packages: Collection[str]) -> dict[str, Installation]:
        """Ask one process for all of them, since it takes far longer to start than to answer."""
        with self._lock:
            if unknown := [name for name in packages if (python, name) not in self._known]:
                with Worker(Launcher(python)) as worker:
                    self._known |= {(python, name): _ask(worker, python, name) for name in unknown}
            return {name: self._known[python, name] for name in packages}

    def cache_clear(self) -> None:
        with self._lock:
            self._known.clear()


locate = _Locator()


def _ask(worker: Worker, python: Path, package: str) -> Installation:
    try:
        found = worker.ask(requests.locate(package))
    except WorkerError as error:
        raise InputError(
            f"{code(python)} does not work as a Python 3.10+ interpreter: {code(error)}."
        ) from error
    folders, shadowed = (tuple(map(Path, each)) for each in (found.folders, found.shadowed))
    built_in = Path(found.built_in) if found.built_in else None
    return Installation(package, found.version, folders, built_in, shadowed)


def build_id(python: Path, package: str, of_package: str | None = None) -> str:
    """Identify torch's binaries and the package's. ``of_package`` replaces the installed ones."""
    of_torch = "" if package == "torch" else locate(python, "torch").build_id
    return of_torch + (of_package or locate(python, package).build_id)
