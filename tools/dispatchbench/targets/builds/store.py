"""The folder that holds the snapshots, and the locks that let several runs share it.

The folder must therefore be on a file system that has locks.
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import InputError
from ...base.storage import data_dir
from ...base.text import code
from ...render.progress import progress


def store_dir() -> Path:
    """A snapshot can take hours to build again, so it is not kept in the cache."""
    chosen = os.environ.get("DISPATCHBENCH_SNAPSHOTS")
    return (Path(chosen) if chosen else data_dir() / "snapshots").resolve()


@contextlib.contextmanager
def writing(what: str) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into an error that says what to do."""
    try:
        yield
    except OSError as error:
        file = f" ({code(error.filename)})" if error.filename else ""
        raise InputError(
            f"Cannot {what} in {code(store_dir())}: {error.strerror or error}{file}. No snapshot "
            "was kept. Free some space with `dispatchbench snapshot --list` and `--remove`, or set "
            "`DISPATCHBENCH_SNAPSHOTS` to a writable folder on another disk."
        ) from error


@contextlib.contextmanager
def scratch(name: str, waiting: str) -> Iterator[tuple[Path, int]]:
    """Yield an empty folder that no other run is using, and the descriptor of its lock.

    Whatever a killed run left in the folder is removed first. ``waiting`` is printed if another
    run has the folder.
    """
    folder = store_dir() / "scratch" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("a") as lock:
        if not try_lock(lock.fileno()):
            progress(waiting)
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            yield folder, lock.fileno()
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            # Closing is not enough, because a daemon that a build started may share the descriptor.
            fcntl.flock(lock, fcntl.LOCK_UN)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
