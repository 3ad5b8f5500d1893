"""Locating dispatchbench's folders, and writing files atomically."""

import contextlib
import fcntl
import importlib.util
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import platformdirs

from .errors import InputError
from .text import code

# A full disk still accepts an empty file, so the check writes about a summary and its JSON.
_FREE_BYTES = 65_536


def cache_dir() -> Path:
    """Return the cache folder, which holds only files that can be recreated."""
    chosen = os.environ.get("DISPATCHBENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("dispatchbench")


def data_dir() -> Path:
    return platformdirs.user_data_path("dispatchbench")


def new_run_dir(chosen: Path | None) -> Path:
    """Return an empty folder for one run's files, so that no earlier run is overwritten."""
    if chosen is not None:
        check_writable(chosen / "run.json")
        if _claim(chosen.resolve()) and not any(chosen.iterdir()):
            return chosen
    parent = chosen or data_dir() / "runs"
    check_writable(parent / "run.json")
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


@cache
def _claim(folder: Path) -> bool:
    """Lock the folder until this process ends. Return False if another process has locked it."""
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True


def check_writable(path: Path, room_bytes: int = _FREE_BYTES) -> None:
    """Raise an error if ``path`` cannot be written, so that a command fails before it measures."""
    if path.is_dir():
        raise InputError(f"Cannot write {code(path)}: it is a folder. Name a file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _is_stream(path):
            with tempfile.TemporaryFile(dir=path.parent) as probe:
                probe.write(bytes(room_bytes))
    except OSError as error:
        raise InputError(f"Cannot write {code(path)}: {error.strerror}.") from error


def write_text(path: Path, text: str, overwrite: bool = True) -> None:
    with replacing(path, overwrite) as partial:
        partial.write_bytes(text.encode("utf-8", "backslashreplace"))


@contextlib.contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary file to write, and then atomically replace ``path`` with it."""
    check_writable(path, room_bytes=0)
    final = path.resolve()
    partial = final.with_name(f".{final.name}.{os.getpid()}-{threading.get_ident()}.partial")
    try:
        if _is_stream(path):
            yield path
            return
        yield partial
        if not overwrite:
            final.touch(exist_ok=False)
        partial.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {code(path)}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _is_stream(path: Path) -> bool:
    """Detect a pipe or a device, such as /dev/null, which must be written to and not replaced."""
    return path.exists() and not path.is_file()


def package_dir(name: str) -> Path:
    """Return the folder of a package in the controlling environment, without importing it."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(f"{code(name)} is missing from this environment. Reinstall dispatchbench.")
    return Path(spec.origin).parent
