"""Run a script that imports the given packages from the given folders, whatever is installed.

    python bootstrap.py launch '{"folders": {"torch": "/folder/that/holds/it"}, ...}' SCRIPT [ARGS]

``sys.path`` cannot do this: an editable install is an import hook, which takes precedence.
"""

from __future__ import annotations

import atexit
import binascii
import gc
import json
import os
import runpy
import sys
from collections.abc import Container, Sequence
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder, SourceFileLoader
from types import FrameType
from typing import Any

from .errors import ForeignImport


class _PinnedFinder:
    """Serves the pinned packages, and keeps them from importing the repository's other modules."""

    def __init__(
        self, folders: dict[str, str], checkout: str | None, tracked: dict[str, str]
    ) -> None:
        self._folders, self._tracked = folders, tracked
        self._roots = [checkout, os.path.join(checkout, "src")] if checkout else []

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        if name in self._folders:
            return PathFinder.find_spec(name, [self._folders[name]])
        if name in self._tracked and self._importer().partition(".")[0] in self._folders:
            self._refuse_if_tracked(name)
        return None

    @staticmethod
    def _importer() -> str:
        frame: FrameType | None = sys._getframe(2)
        while frame and "importlib" in str(frame.f_globals.get("__name__")).partition(".")[0]:
            frame = frame.f_back
        name = str(frame and frame.f_globals.get("__name__"))
        return "" if name.startswith("asv_runner") else name

    def _refuse_if_tracked(self, name: str) -> None:
        others = (
            f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")
        )
        if (spec := next(filter(None, (f.find_spec(name, None) for f in others)), None)) is None:
            return
        folders = list(spec.submodule_search_locations or ())
        kind = "folder" if not spec.origin else "package" if folders else "module"
        for place in map(os.path.realpath, folders or filter(None, [spec.origin])):
            # An installed package may only share its name with a script, or a folder of scripts.
            is_copy = kind == self._tracked[name] and (kind != "folder" or self._overlaps(place))
            if is_copy or os.path.dirname(place) in self._roots:
                raise ForeignImport(name, place)

    def _overlaps(self, folder: str) -> bool:
        """Check whether a namespace package has an entry that the checkout's folder has too."""
        own = (os.path.join(root, os.path.basename(folder)) for root in self._roots)
        names = {name for each in own if os.path.isdir(each) for name in os.listdir(each)}
        return os.path.isdir(folder) and bool(names & set(os.listdir(folder)) - {"__pycache__"})


def _cache_bytecode_in(folder: str) -> None:
    """Give each cached file a checksum. Python compiles again what it cannot read."""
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


class _FilteredFinder:
    """Wraps an import hook to hide the pinned packages from it.

    Some hooks serve every submodule by name, so they would supply modules that a commit lacks.
    """

    def __init__(self, finder: Any, packages: Container[str]) -> None:
        self.wrapped = finder
        self._packages = packages

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        if name.partition(".")[0] in self._packages or not hasattr(self.wrapped, "find_spec"):
            return None
        return self.wrapped.find_spec(name, path, target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


def main() -> None:
    plan = json.loads(sys.argv[1])
    folders = plan["folders"]
    os.environ["DISPATCHBENCH_OWN_CASES"] = json.dumps(plan["own_cases"])
    _cache_bytecode_in(plan["bytecode"])
    standard = (BuiltinImporter, FrozenImporter, PathFinder)
    rest: list[Any] = [f if f in standard else _FilteredFinder(f, folders) for f in sys.meta_path]
    sys.meta_path[:] = [_PinnedFinder(folders, plan["checkout"], plan["tracked"]), *rest]

    # PYTHONPATH is already in `sys.path`, and asv's script would remove it if it saw the variable.
    os.environ.pop("PYTHONPATH", None)
    del sys.argv[:2]
    if sys.argv[1:2] in (["discover"], ["check"]):
        # These asv steps time nothing, and collecting torch's objects takes a third of their time.
        gc.disable()
        atexit.register(gc.freeze)
    runpy.run_path(sys.argv[0], run_name="__main__")
