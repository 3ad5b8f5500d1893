"""Our folders, and writing files without ever leaving half of one."""

import contextlib
import fcntl
import importlib.util
import os
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import platformdirs

from .errors import InputError
from .text import code

# A full disk still takes an empty file. A summary and its JSON need about this much.
_ROOM_BYTES = 65_536


def cache_dir() -> Path:
    """Holds only what can be made again."""
    chosen = os.environ.get("DISPATCHBENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("dispatchbench")


def data_dir() -> Path:
    return platformdirs.user_data_path("dispatchbench")


def new_run_dir(chosen: Path | None) -> Path:
    """An empty folder for one run's files. An earlier run is never overwritten."""
    if chosen is not None:
        check_writable(chosen / "run.json")
        if _claim(chosen.resolve()) and not any(chosen.iterdir()):
            return chosen
    parent = chosen or data_dir() / "runs"
    check_writable(parent / "run.json")
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


@cache
def _claim(folder: Path) -> bool:
    """Whether no other process is about to fill it. The claim lasts until this one ends."""
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True


def check_writable(path: Path, room_bytes: int = _ROOM_BYTES) -> None:
    """Fail now, and not after the measuring."""
    if path.is_dir():
        raise InputError(f"Cannot write {code(path)}: it is a folder. Name a file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _is_stream(path):
            with tempfile.TemporaryFile(dir=path.parent) as trial:
                trial.write(bytes(room_bytes))
    except OSError as error:
        raise InputError(f"Cannot write {code(path)}: {error.strerror}.") from error


def write_text(path: Path, text: str, overwrite: bool = True) -> None:
    with replacing(path, overwrite) as partial:
        partial.write_bytes(text.encode("utf-8", "backslashreplace"))


@contextlib.contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Gives a file to fill, which then takes the place of ``path`` whole or not at all."""
    check_writable(path, room_bytes=0)
    final = path.resolve()
    partial = final.with_name(f".{final.name}.{os.getpid()}.partial")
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
    """A pipe or a device, such as /dev/null, which must be written to and not replaced."""
    return path.exists() and not path.is_file()


def package_dir(name: str) -> Path:
    """Return the folder of a package in the controlling environment, without importing it."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(f"{code(name)} is missing from this environment. Reinstall dispatchbench.")
    return Path(spec.origin).parent
