"""Making this process and its children import packages from given folders, whatever is installed.

``sys.path`` cannot do this: an editable install is an import hook, which takes precedence.
"""

from __future__ import annotations

import binascii
import json
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.machinery import (
    BuiltinImporter,
    FrozenImporter,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.util import spec_from_file_location
from types import FrameType
from typing import Any

from . import file_watch
from .errors import ForeignImport

PLAN_VARIABLE, PREFIX_VARIABLE = "DISPATCHBENCH_PINS", "DISPATCHBENCH_PINS_FOR"
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def pin(plan: Mapping[str, Any]) -> None:
    """Follow a plan that ``Launcher.command`` made."""
    cache_bytecode_in(plan["bytecode"])
    folders = {name: os.path.join(root, *name.split(".")) for name, root in plan["folders"].items()}
    standard = (BuiltinImporter, FrozenImporter, PathFinder)
    rest: list[Any] = [f if f in standard else _FilteredFinder(f, folders) for f in sys.meta_path]
    repository = plan["repository"] or {}
    first = _PinnedFinder(folders, repository)
    sys.meta_path[:] = [first, *rest, _DeclaredMetadata(repository.get("distributions", {}))]
    if os.environ.get(file_watch.VARIABLE):
        watch_files()


def watch_files() -> None:
    """Start the file watch, for the rest of this process's life and in its children."""
    os.environ[file_watch.VARIABLE] = "1"
    for finder in sys.meta_path:
        if isinstance(finder, _PinnedFinder) and (watch := finder.unstarted_watch):
            finder.unstarted_watch = None
            watch.start()


def pinned_folders(relative: bool = False) -> dict[str, str]:
    """Map each package of the commit to its folder, which may be ``relative`` to the repository."""
    finders = [finder for finder in sys.meta_path if isinstance(finder, _PinnedFinder)]
    top, folders = (f"{finders[0].overlay}/", finders[0].folders) if finders else ("", {})
    return {n: f.removeprefix(top * relative) for n, f in folders.items() if f.startswith(top)}


def pass_on(plan: Mapping[str, Any]) -> None:
    """Make each Python that this process starts follow the plan too.

    A child gets the installed package if it is started with `-I`, `-E` or `-S`, without these
    variables, or from another environment.
    """
    # asv's script removes PYTHONPATH's entries from `sys.path`, so the user's go into the plan.
    path = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ[PLAN_VARIABLE] = json.dumps({**plan, "path": path})
    os.environ[PREFIX_VARIABLE] = os.path.realpath(sys.prefix)
    os.environ["PYTHONPATH"] = STARTUP_FOLDER
    # Some programs, such as Inductor, give a child their `sys.path` as its PYTHONPATH.
    sys.path.insert(0, STARTUP_FOLDER)


def inherit() -> None:
    plan = json.loads(os.environ[PLAN_VARIABLE])
    sys.path[:0] = map(os.path.abspath, plan["path"])
    pin(plan)


def is_within(module: str, packages: Collection[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


class _PinnedFinder:
    """Serves the pinned packages, and keeps them from importing the repository's other modules."""

    def __init__(self, folders: dict[str, str], repository: Mapping[str, Any]) -> None:
        self.folders, self.overlay = folders, repository.get("overlay")
        self._roots, self._tracked = repository.get("roots", []), repository.get("tracked", {})
        self.unstarted_watch: file_watch.FileWatch | None = None
        if self.overlay:
            checkout, log = repository["checkout"], repository["read_log"]
            watch = file_watch.FileWatch(self.overlay, checkout, [*folders.values()], log)
            self.unstarted_watch = watch
        self._namespaces: dict[str, list[str]] = {}
        for name, folder in folders.items():
            while "." in name:
                name, folder = name.rpartition(".")[0], os.path.dirname(folder)
                self._namespaces.setdefault(name, []).append(folder)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        if name in self.folders:
            return spec_from_file_location(name, os.path.join(self.folders[name], "__init__.py"))
        if name in self._namespaces:
            return self._namespace(name, path)
        if name in self._tracked and is_within(self._importer(), self.folders):
            self._refuse_if_tracked(name)
        return None

    def _installed(self, name: str, path: Sequence[str] | None) -> Any:
        others = (
            f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")
        )
        return next(filter(None, (f.find_spec(name, path) for f in others)), None)

    def _namespace(self, name: str, path: Sequence[str] | None) -> Any:
        """Join the commit's part of a namespace to the parts that other distributions provide."""
        spec = self._installed(name, path)
        if spec is None or spec.submodule_search_locations is None:
            spec = ModuleSpec(name, None, is_package=True)
        in_checkout = {os.path.join(root, *name.split(".")) for root in self._roots}
        places = [*self._namespaces[name], *(spec.submodule_search_locations or ())]
        if spec.origin is None:
            spec = ModuleSpec(name, None, is_package=True)
        kept = (place for place in places if os.path.realpath(place) not in in_checkout)
        spec.submodule_search_locations = list(dict.fromkeys(kept))
        return spec

    @staticmethod
    def _importer() -> str:
        frame: FrameType | None = sys._getframe(2)
        while frame and "importlib" in str(frame.f_globals.get("__name__")).partition(".")[0]:
            frame = frame.f_back
        name = str(frame and frame.f_globals.get("__name__"))
        return "" if name.startswith("asv_runner") else name

    def _refuse_if_tracked(self, name: str) -> None:
        if (spec := self._installed(name, None)) is None:
            return
        folders = list(spec.submodule_search_locations or ())
        kind = "folder" if not spec.origin else "package" if folders else "module"
        for place in map(os.path.realpath, folders or filter(None, [spec.origin])):
            if place.startswith(f"{self.overlay}/"):
                return  # The package has put a folder of its own commit on `sys.path`.
            # An installed package may only share its name with a script, or a folder of scripts.
            is_copy = kind == self._tracked[name] and (kind != "folder" or self._overlaps(place))
            if is_copy or os.path.dirname(place) in self._roots:
                raise ForeignImport(name, place)

    def _overlaps(self, folder: str) -> bool:
        """Check whether a namespace package has an entry that the checkout's folder has too."""
        own = (os.path.join(root, os.path.basename(folder)) for root in self._roots)
        names = {name for each in own if os.path.isdir(each) for name in os.listdir(each)}
        return os.path.isdir(folder) and bool(names & set(os.listdir(folder)) - {"__pycache__"})


class _FilteredFinder:
    """Wraps an import hook to hide the pinned packages from it.

    Some hooks serve every submodule by name, so they would supply modules that a commit lacks.
    """

    def __init__(self, finder: Any, packages: Collection[str]) -> None:
        self.wrapped = finder
        self._packages = packages

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        if is_within(name, self._packages) or not hasattr(self.wrapped, "find_spec"):
            return None
        return self.wrapped.find_spec(name, path, target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


class _DeclaredMetadata:
    """Answers ``importlib.metadata`` for a library that is not installed. It is asked last."""

    def __init__(self, versions: Mapping[str, str]) -> None:
        self._versions = {self._normalized(name): number for name, number in versions.items()}

    @staticmethod
    def _normalized(name: str) -> str:
        return re.sub(r"[-_.]+", "-", name).lower()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        name = self._normalized(getattr(context, "name", None) or "")
        if name not in self._versions:
            return
        from importlib.metadata import Distribution
        from pathlib import Path

        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {self._versions[name]}\n"

        class Declared(Distribution):
            def read_text(self, filename: str) -> str | None:
                return metadata if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return Path(path)

        yield Declared()


def cache_bytecode_in(folder: str) -> None:
    """Give each cached file a checksum. Python compiles again what it cannot read."""
    if sys.pycache_prefix == folder:
        return
    read, write = SourceFileLoader.get_data, SourceFileLoader.set_data

    def checksum(data: bytes) -> bytes:
        return binascii.crc32(data).to_bytes(4, "big")

    def get_data(loader: SourceFileLoader, path: str) -> bytes:
        data = read(loader, path)
        if not str(path).startswith(folder):
            return data
        if checksum(data[:-4]) != data[-4:]:
            raise OSError(f"{path} is damaged")
        return data[:-4]

    def set_data(loader: SourceFileLoader, path: str, data: Any, **options: Any) -> None:
        write(loader, path, data + checksum(data) if path.startswith(folder) else data, **options)

    SourceFileLoader.get_data = get_data  # type: ignore[assignment, method-assign]
    SourceFileLoader.set_data = set_data  # type: ignore[assignment, method-assign]
    sys.pycache_prefix, sys.dont_write_bytecode = folder, False
