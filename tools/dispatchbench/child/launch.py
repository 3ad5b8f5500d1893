"""Run a script that imports the given packages from the given folders, whatever is installed.

    python launch.py '{"torch": "/folder/that/holds/it"}' SCRIPT [ARGS]

``sys.path`` cannot do this: an editable install is an import hook, which takes precedence.
"""

from __future__ import annotations

import atexit
import gc
import json
import os
import runpy
import sys
from collections.abc import Container, Sequence
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from typing import Any


class _PinnedFinder:
    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        folder = self._folders.get(name)
        return None if folder is None else PathFinder.find_spec(name, [folder])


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
    folders = json.loads(sys.argv[1])
    standard = (BuiltinImporter, FrozenImporter, PathFinder)
    rest: list[Any] = [f if f in standard else _FilteredFinder(f, folders) for f in sys.meta_path]
    sys.meta_path[:] = [_PinnedFinder(folders), *rest]

    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # PYTHONPATH is already in `sys.path`, and asv's script would remove it if it saw the variable.
    os.environ.pop("PYTHONPATH", None)
    del sys.argv[:2]
    if sys.argv[1:2] in (["discover"], ["check"]):
        # These asv steps time nothing, and collecting torch's objects takes a third of their time.
        gc.disable()
        atexit.register(gc.freeze)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
