"""Snapshots: copies of a package's build products, found by the native sources that they came from.

A snapshot is a folder named ID-CONTENT, which appears by one rename and never changes afterward.
It holds a manifest, and read-only files that it shares with other snapshots through hard links.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec

from ...base.errors import InputError
from ...base.json_files import Positive, dump_json, load_json
from ...base.storage import write_text
from ...base.text import code, some
from ..installation import Installation, bundled_libraries
from ..native import Sources, native_id
from ..packages import package_path
from . import store

_MANIFEST = "manifest.json"
_ID_LENGTH = 12
_CHUNK_BYTES = 1 << 20
# The descriptors of the locks on the snapshots that this process is using.
_held: dict[Path, int] = {}


class DamagedSnapshotError(InputError):
    pass


@dataclass(frozen=True)
class Manifest:
    package: str
    runs_on: str
    """The Python, the platform and, for a library, the torch that the binaries were built for."""
    sources: Sources
    commit: str
    edited: tuple[str, ...]
    """The native sources that had uncommitted edits."""
    build_id: str
    command: str | None = None
    """The `--build` command, or None for the user's own build."""
    stamp: str | None = None
    """Identifies the user's binaries as they lay on disk, to recognize them until a rebuild."""
    created: Positive = field(default_factory=time.time)
    files: dict[str, str] = field(default_factory=dict)
    """Each file's SHA-256 hash."""
    options: dict[str, str] = field(default_factory=dict)
    """The build's options, as far as its records show them."""

    @property
    def id(self) -> str:
        return snapshot_id(self.package, self.runs_on, self.sources)


def snapshot_id(package: str, runs_on: str, sources: Sources) -> str:
    return _hash_of([package, runs_on, native_id(sources)])[:_ID_LENGTH]


@dataclass(frozen=True)
class Snapshot:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name[:_ID_LENGTH]

    @cached_property
    def manifest(self) -> Manifest | None:
        """None if the manifest is missing or damaged."""
        file = self.folder / _MANIFEST
        with contextlib.suppress(InputError):
            manifest = load_json(file, "a manifest", lambda data: msgspec.convert(data, Manifest))
            return manifest if _folder_name(manifest) == self.folder.name else None
        return None

    @property
    def installation(self) -> Installation:
        assert self.manifest is not None
        package = self.manifest.package
        return Installation(package, None, (self.folder / package_path(package),))

    def files(self) -> dict[str, Path]:
        found = (Path(parent, name) for parent, _, names in os.walk(self.folder) for name in names)
        return {file.relative_to(self.folder).as_posix(): file for file in found}

    def use(self) -> None:
        """Check every file, and keep other runs from removing the snapshot while this one lasts."""
        if self.folder not in _held:
            with contextlib.suppress(FileNotFoundError):
                _held[self.folder] = os.open(self.folder, os.O_RDONLY)
                fcntl.flock(_held[self.folder], fcntl.LOCK_SH)
        if damaged := self.damaged_files():
            self._release()
            raise DamagedSnapshotError(
                f"The snapshot {code(self.id)} is damaged: {some(damaged)} changed or went missing "
                f"after it was made. Remove it with `dispatchbench snapshot --remove {self.id}`."
            )

    def damaged_files(self) -> list[str]:
        if self.manifest is None:
            return [_MANIFEST]
        found = {name: _hash(file) for name, file in self.files().items() if name != _MANIFEST}
        return sorted({name for name, _ in found.items() ^ self.manifest.files.items()})

    def remove(self) -> bool:
        """Remove the snapshot as a whole, unless a run is using it."""
        self._release()
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(self.folder, os.O_RDONLY))
            if not store.try_lock(descriptor):
                return False
            with store.scratch("removed", "Waiting for another removal") as (trash, _):
                self.folder.rename(trash / self.folder.name)
        return True

    def _release(self) -> None:
        if self.folder in _held:
            os.close(_held.pop(self.folder))


def log_file(snapshot: str) -> Path:
    return store.store_dir() / "logs" / f"{snapshot}.log"


def stored(start_of_id: str = "") -> list[Snapshot]:
    """Return the snapshots whose ids have this start, newest first."""
    folders = store.store_dir().glob(f"{'[0-9a-f]' * _ID_LENGTH}-*")
    found = [Snapshot(folder) for folder in folders if folder.name.startswith(start_of_id)]
    return sorted(found, key=lambda each: -each.manifest.created if each.manifest else 0)


def keep(
    manifest: Manifest, products: Mapping[str, Path], unchanged: Callable[[], None] = lambda: None
) -> Snapshot:
    """Copy a package's ``products``, and replace any other snapshot of the same sources.

    ``unchanged`` raises an error if the products have changed while they were being copied.
    """
    own = package_path(manifest.package)
    files = {f"{own}/{name}": file for name, file in products.items() if file.exists()}
    for folder in {file.parents[name.count("/")] for name, file in products.items()}:
        beside = bundled_libraries(manifest.package, folder)
        files.update({f"{beside.name}/{file.name}": file for file in beside.glob("*")})
    waiting = "Waiting for another run to finish its snapshot"
    with store.writing("keep a snapshot"), store.scratch("snapshot", waiting) as (scratch, _):
        new = scratch / "new"
        manifest = replace(manifest, files=_copy_all(files, new))
        unchanged()
        write_text(new / _MANIFEST, dump_json(asdict(manifest), indent=None))
        snapshot = Snapshot(store.store_dir() / _folder_name(manifest))
        if snapshot.folder.exists() and not snapshot.damaged_files():
            (new / _MANIFEST).replace(snapshot.folder / _MANIFEST)
        else:
            with contextlib.suppress(FileNotFoundError):
                snapshot.folder.rename(scratch / "damaged")
            new.rename(snapshot.folder)
        for older in stored(manifest.id):
            if older != snapshot:
                older.remove()
    return Snapshot(snapshot.folder)


def _copy_all(files: Mapping[str, Path], folder: Path) -> dict[str, str]:
    """Copy the files, but link those that a snapshot already has. Return their hashes.

    No link ever goes to the user's own file, because a linker may overwrite that in place.
    """
    known = {
        digest: snapshot.folder / name
        for snapshot in stored()
        for name, digest in (snapshot.manifest.files if snapshot.manifest else {}).items()
    }
    hashes = {}
    for name, source in sorted(files.items()):
        (copy := folder / name).parent.mkdir(parents=True, exist_ok=True)
        digest, mode = _hash(source), 0o555 if os.access(source, os.X_OK) else 0o444
        with contextlib.suppress(KeyError, OSError):
            if known[digest].stat().st_mode & 0o777 == mode and _hash(known[digest]) == digest:
                os.link(known[digest], copy)
        if not copy.exists():
            shutil.copyfile(source, copy)
            copy.chmod(mode)
        hashes[name], known[digest] = digest, copy
    return hashes


def _folder_name(manifest: Manifest) -> str:
    return f"{manifest.id}-{_hash_of(sorted(manifest.files.items()))[:8]}"


def _hash_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _hash(file: Path) -> str:
    """Return the file's SHA-256 hash, or "" if it cannot be read."""
    digest = hashlib.sha256()
    try:
        with file.open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
    except OSError:
        return ""
    return digest.hexdigest()
