"""The cache of overlays: which ones are kept, and the bytecode that they inherit."""

import contextlib
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from ..base.threads import in_background
from ..workers.launcher import bytecode_dir
from .installation import files_in

PARTIAL = "partial-"
# One overlay of torch takes about 70 MB with its bytecode.
_KEPT_OVERLAYS, _MOST_OVERLAYS = 10, 30
# A run touches its overlays in every round, so an overlay that is idle for this long is unused.
_IN_USE_S = 3600
# Each overlay inherits its bytecode, so the last few have nearly all that was ever compiled.
_BYTECODE_CANDIDATES = 3
_DISCARDED = "discarded"
# This keeps one side from dropping an old overlay that the other side has begun to use.
_CHOOSING = threading.Lock()
_DELETING = threading.Lock()


def mark_used(overlay: Path) -> None:
    with _CHOOSING, contextlib.suppress(FileNotFoundError):
        os.utime(overlay)


def holding(overlays: Path, prefix: str) -> list[Path]:
    """Return the overlays that have this package folder, the most recently used first."""
    return [each for each in _last_used(overlays) if os.path.isdir(each / prefix)]


def recycle(overlays: Path, prefix: str, destination: Path) -> None:
    """Move away an overlay of this package that a new one would push out, if there is one."""
    with _CHOOSING:
        for overlay in reversed(_surplus(overlays, arriving=1)):
            if os.path.isdir(overlay / prefix) and not overlay.is_symlink():
                with contextlib.suppress(OSError):  # Another run may have taken it.
                    overlay.rename(destination)
                discard(overlay)
                return


def prune(overlays: Path) -> None:
    """Drop the surplus overlays. Deleting one can take seconds, so the run does not wait for it."""
    with _CHOOSING:
        for overlay in _surplus(overlays):
            discard(overlay)
    in_background(partial(_delete_contents, overlays.with_name(_DISCARDED)))


def discard(overlay: Path) -> None:
    """Move an overlay and its bytecode to where ``prune`` deletes them, in this run or a later."""
    (discarded := overlay.parent.with_name(_DISCARDED)).mkdir(exist_ok=True)
    if not overlay.is_dir() or overlay.is_symlink():
        overlay.unlink(missing_ok=True)
    for folder in (overlay, bytecode_of(overlay)):
        try:
            folder.rename(discarded / uuid.uuid4().hex)
        except OSError:  # It is gone, or is on another file system.
            shutil.rmtree(folder, ignore_errors=True)


def share_bytecode(overlay: Path, prefix: str, earlier: list[Path]) -> None:
    """Link a recent overlay's bytecode, so that only changed files are compiled."""
    folders = (bytecode_of(other) / prefix for other in earlier)
    recent = islice(filter(os.path.isdir, folders), _BYTECODE_CANDIDATES)
    if listings := {folder: files_in(folder) for folder in recent}:
        source, own = max(listings, key=lambda f: len(listings[f])), bytecode_of(overlay) / prefix
        with contextlib.suppress(OSError):
            make_folders(own, listings[source])
        for name in listings[source]:
            with contextlib.suppress(OSError):
                os.link(f"{source}/{name}", f"{own}/{name}")


def bytecode_of(overlay: Path) -> Path:
    return bytecode_dir() / overlay.relative_to(overlay.anchor)


def make_folders(top: Path, files: Iterable[str]) -> None:
    for folder in {name.rpartition("/")[0] for name in files}:
        os.makedirs(f"{top}/{folder}", exist_ok=True)


def _last_used(overlays: Path) -> dict[Path, float]:
    """Return when each overlay was last used, the most recent first."""
    times = {}
    for overlay in overlays.iterdir():
        with contextlib.suppress(FileNotFoundError):
            times[overlay] = overlay.stat().st_mtime
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def _surplus(overlays: Path, arriving: int = 0) -> list[Path]:
    """Return what has no room beside the ``arriving`` overlays, and what killed runs have left."""
    last_used, idle_since = _last_used(overlays), time.time() - _IN_USE_S
    scratch = [each for each in last_used if each.name.startswith(PARTIAL)]
    whole = [each for each in last_used if each not in scratch]
    too_many = whole[_MOST_OVERLAYS - arriving :]
    spare = (*scratch, *whole[_KEPT_OVERLAYS - arriving :])
    return [each for each in spare if last_used[each] < idle_since or each in too_many]


def _delete_contents(folder: Path) -> None:
    with _DELETING, contextlib.suppress(OSError):
        for each in folder.iterdir():
            shutil.rmtree(each, ignore_errors=True)
