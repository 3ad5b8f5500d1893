"""Describing the stored snapshots."""

import contextlib
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tqdm import tqdm

from ...base import notices
from ...base.notices import Notice
from ...base.text import code, count, some
from ...render.blocks import Block, Name, Paragraph, Table
from ..provenance import SKIPPED_REBUILD
from . import snapshots
from .snapshots import Snapshot
from .store import store_dir


@dataclass(frozen=True)
class Entry:
    """One snapshot. If its manifest is damaged, only the id and the sizes are known."""

    id: str
    bytes: int
    own_bytes: int
    """The size of the files that no other snapshot shares, which removing this one would free."""
    package: str | None = None
    commit: str | None = None
    edited: tuple[str, ...] = ()
    """The native sources that had uncommitted edits."""
    runs_on: str | None = None
    """The Python ABI that it needs, and for a library the version of torch."""
    command: str | None = None
    created: float | None = None
    """A Unix time."""


def entries() -> list[Entry]:
    sizes = {snapshot: _sizes(snapshot) for snapshot in snapshots.stored()}
    users = Counter(inode for files in sizes.values() for inode in files)
    found = []
    for snapshot, files in sizes.items():
        own = sum(size for inode, size in files.items() if users[inode] == 1)
        known = vars(snapshot.manifest) if snapshot.manifest else {}
        details = {name: value for name, value in known.items() if name in Entry.__annotations__}
        found.append(Entry(snapshot.id, sum(files.values()), own, **details))
    return found


def to_json(listed: list[Entry], warnings: Sequence[Notice] = ()) -> dict[str, Any]:
    return {**notices.to_json(warnings), "snapshots": list(map(asdict, listed))}


def identical(snapshot: Snapshot) -> list[Notice]:
    """Warn if other native sources gave the very same files."""
    files = snapshot.manifest and snapshot.manifest.files
    others = (other for other in snapshots.stored() if other.id != snapshot.id)
    if not (same := [o.id for o in others if o.manifest and o.manifest.files == files]):
        return []
    message = f"The files are identical to those of {some(same)}, which came from other sources."
    return [Notice("identical-binaries", message, SKIPPED_REBUILD)]


def kept(entry: Entry) -> Paragraph:
    edits = f" with your edits to {some(list(entry.edited))}" if entry.edited else ""
    return Paragraph(
        f"Kept the binaries of {code(entry.package)} as snapshot {code(entry.id)}, for the native "
        f"sources of commit {code((entry.commit or '')[:12])}{edits}. It has {_size(entry.bytes)}, "
        f"of which {_size(entry.bytes - entry.own_bytes)} is shared with other snapshots."
    )


def table(listed: list[Entry]) -> list[Block]:
    if not listed:
        return [Paragraph(f"There are no snapshots in {code(store_dir())}.")]
    header = ("id", "package", "commit", "made", "size", "not shared", "built for")
    on_disk = {i: size for each in snapshots.stored() for i, size in _sizes(each).items()}
    total = f"{count(len(listed), 'snapshot')}, {_size(sum(on_disk.values()))} in all"
    rows = list(map(_row, listed))
    return [Table(header, "<<<<>><", rows), Paragraph(f"{total}, in {code(store_dir())}.")]


def _row(entry: Entry) -> tuple[str, ...]:
    sizes = _size(entry.bytes), _size(entry.own_bytes)
    if entry.commit is None:
        return (Name(entry.id), "damaged", "", "", *sizes, "")
    commit = entry.commit[:12] + " with edits" * bool(entry.edited)
    made = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.created))
    return (Name(entry.id), Name(entry.package), Name(commit), made, *sizes, Name(entry.runs_on))


def _sizes(snapshot: Snapshot) -> dict[int, int]:
    """Return the size of each of the snapshot's files, by inode."""
    sizes = {}
    for file in snapshot.files().values():
        with contextlib.suppress(FileNotFoundError):  # Another run may be removing it.
            sizes[file.stat().st_ino] = file.stat().st_size
    return sizes


def _size(size: int) -> str:
    return f"{size} B" if size < 1000 else tqdm.format_sizeof(size, "B")
