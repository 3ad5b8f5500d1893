"""Choosing which of a commit's files outside its packages an overlay starts with.

Code may read any of them, by a path from `__file__`. Most libraries have so few that all are taken.
The rest are only listed, and ``measured/file_watch.py`` writes each one that the code asks for.
"""

import contextlib
import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..measured.file_watch import DEFERRED
from .git.checkout import SUBMODULE, Checkout, Tree, made_entry
from .packages import folders_above


class Room(NamedTuple):
    files: int
    total_bytes: int
    largest_bytes: int


# This adds a few percent to the time and the space that PyTorch's 2,500 package files take.
_ROOM = Room(300, 4_000_000, 500_000)


def outside_files(checkout: Checkout, tree: Tree, prefixes: Collection[str]) -> Tree:
    """Return the files to write now, the nearest to a package first, and the list of the others."""
    above = {folder for prefix in prefixes for folder in folders_above(prefix)}
    # With an `__init__.py` above a package, py-spy would name its files by the overlay's folder.
    unwanted, inside = {f"{folder}__init__.py" for folder in above}, tuple(prefixes)
    files = {
        path: entry
        for path, entry in tree.items()
        if not path.startswith(inside) and entry.mode != SUBMODULE and path not in unwanted
    }
    # Git has no copy of an uncommitted file, from which it could be written later.
    taken = {path: entry for path, entry in files.items() if entry.edited is not None}
    taken |= nearest_files(checkout, files, above, _ROOM)
    deferred = {path: entry[:2] for path, entry in files.items() if path not in taken}
    like = next(iter(tree.values())).object_id
    taken[DEFERRED] = made_entry(json.dumps(deferred).encode(), like)
    return taken


def nearest_files(checkout: Checkout, files: Tree, folders: Collection[str], room: Room) -> Tree:
    """Return the files that fit, those directly in the ``folders`` first. One of these is ""."""

    def distance(path: str) -> tuple[int, int, bool, str]:
        common = max(len(folder) for folder in folders if path.startswith(folder))
        return path.count("/", common), -common, path.startswith("."), path

    nearest, taken, left = sorted(files, key=distance)[: room.files], {}, room.total_bytes
    sizes = checkout.sizes(files[path].object_id for path in nearest if files[path].edited is None)
    for path in nearest:
        edited = files[path].edited
        size = sizes.get(files[path].object_id) if edited is None else len(edited)
        if size is not None and size <= min(left, room.largest_bytes):
            taken[path], left = files[path], left - size
    return taken


def small_new_files(checkout: Checkout, paths: Iterable[str]) -> list[str]:
    """Choose the untracked files that `WORKTREE` gets. People keep checkpoints in checkouts too.

    A larger new file that the code needs must be added with `git add`.
    """
    taken, room = [], _ROOM.total_bytes
    for path in sorted(paths, key=lambda path: (path.count("/"), path))[: _ROOM.files]:
        with contextlib.suppress(OSError):
            if (size := (checkout.root / path).lstat().st_size) <= min(room, _ROOM.largest_bytes):
                taken.append(path)
                room -= size
    return taken
