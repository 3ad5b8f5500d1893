"""The copies from which the user's tests and benchmarks run, so that they write nowhere else."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..base.errors import InputError
from ..base.storage import cache_dir
from ..base.text import code
from .git.checkout import EXECUTABLE, SUBMODULE, SYMLINK, Checkout, Tree
from .outside_files import Room, nearest_files
from .packages import folders_above

# This holds the tests of a large library with their data, and takes about a second to write.
_ROOM = Room(files=2_000, total_bytes=48_000_000, largest_bytes=8_000_000)
# A run that was killed leaves its copies behind, and no run lasts this long.
_STALE_S = 2 * 24 * 3600


class ScratchCopies:
    """The copies are removed once nothing refers to this object."""

    def __init__(self) -> None:
        self._folders: dict[object, Path] = {}
        self._filled: set[tuple[Path, str]] = set()

    @cached_property
    def _root(self) -> tempfile.TemporaryDirectory[str]:
        (parent := cache_dir().resolve() / "tests").mkdir(parents=True, exist_ok=True)
        for old in parent.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - _STALE_S:
                    shutil.rmtree(old, ignore_errors=True)
        return tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)

    def of_commit(self, checkout: Checkout, target_id: str, tree: Tree, file: str) -> Path:
        """Return the top of a copy that has this file of the commit, and the files nearest it."""
        with _writing():
            top = self._folder(target_id)
            if (top, folder := os.path.dirname(file)) not in self._filled:
                self._filled.add((top, folder))
                above = {*folders_above(f"{file}/")}
                beside = (e for path, e in tree.items() if os.path.dirname(path) == folder)
                checkout.fetch_missing(e.object_id for e in beside if e.edited is None)
                files = {path: entry for path, entry in tree.items() if entry.mode != SUBMODULE}
                _write(checkout, nearest_files(checkout, files, above, _ROOM), top)
            _write(checkout, {file: tree[file]}, top)
        return top

    def is_of_a_commit(self, top: str) -> bool:
        return any(str(folder) == top for folder, _ in self._filled)

    def of_file(self, file: Path) -> tuple[Path, str]:
        """Copy a file with those beside it, or with its package. Return the top, and its path."""
        folder = file.parent
        while (folder.parent / "__init__.py").exists() and (folder / "__init__.py").exists():
            folder = folder.parent
        is_package = (folder / "__init__.py").exists()
        start = folder.parent if is_package else folder
        with _writing():
            is_new, top, room = folder not in self._folders, self._folder(folder), _ROOM.total_bytes
            others = islice(folder.rglob("*") if is_package else folder.iterdir(), _ROOM.files)
            for each in [file, *filter(Path.is_file, others if is_new else ())]:
                if (size := each.stat().st_size) <= min(room, _ROOM.largest_bytes) or each == file:
                    (copy := top / each.relative_to(start)).parent.mkdir(
                        parents=True, exist_ok=True
                    )
                    with contextlib.suppress(PermissionError):
                        copy.write_bytes(each.read_bytes())
                    room -= size
        return top, str(file.relative_to(start))

    def _folder(self, key: object) -> Path:
        if key not in self._folders:
            self._folders[key] = Path(tempfile.mkdtemp(dir=self._root.name))
            # Without a configuration, pytest would take one from a folder above the copy.
            Path(self._root.name, "pytest.ini").touch()
        return self._folders[key]


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot copy the tests to {code(cache_dir())}: {error.strerror}. "
            "Set `DISPATCHBENCH_CACHE` to a writable folder with free space."
        ) from error


def _write(checkout: Checkout, files: Tree, top: Path) -> None:
    new = {path: entry for path, entry in files.items() if not os.path.lexists(top / path)}
    for path, content in checkout.contents(new):
        (file := top / path).parent.mkdir(parents=True, exist_ok=True)
        if new[path].mode != SYMLINK:
            file.write_bytes(content)
            file.chmod(0o755 if new[path].mode == EXECUTABLE else 0o644)
        elif (file.parent / os.fsdecode(content)).resolve().is_relative_to(top):
            # A test could write through a link that leaves the copy.
            file.symlink_to(os.fsdecode(content))
