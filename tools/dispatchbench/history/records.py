"""Reading asv's stored results, and reducing them to one record for each run of a case."""

import gc
import math
import multiprocessing
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ..base.errors import InputError
from ..store.asv.notes import CaseNote
from ..store.asv.reading import Row, read
from ..targets.provenance import Provenance

_NOT_RESULTS = ("machine.json", "benchmarks.json")
# Starting a process pool takes as long as reading this many bytes of results, with their notes.
_BYTES_FOR_A_POOL = 5_000_000
_MOST_READERS = 4
# For n normal values, the median's standard error is this times their median deviation / sqrt(n).
_BY_DEVIATION = 1.86


class Record(NamedTuple):
    case: str
    run: str
    ns: float
    """The median of the run's rounds."""
    version: str
    measured_ms: float
    reference: str | None = None
    reference_ns: float | None = None
    """The calibrated time of the reference workload ``reference``, used to normalize ``ns``."""
    noise: float = 0
    """The standard error of ``ns`` as a share of it, going by the spread of the rounds."""


@dataclass(frozen=True)
class ResultsFile:
    commit: str | None
    """The commit is None for uncommitted edits, and for a build that does not name its commit."""
    date_ms: float
    measured_ms: float
    machine: str
    python: str
    arch: str
    records: list[Record]
    package: str = "torch"
    python_build: str | None = None
    borrowed_build: str | None = None
    """The id of the installed binaries that the commit ran on, or None if it had its own."""
    gpu: str | None = None
    repo: str | None = None
    quick: bool = False


def find(folders: Iterable[Path]) -> list[Path]:
    """List the result files. A folder can be asv's results folder, or one machine's within it."""
    paths: list[Path] = []
    for folder in filter(Path.is_dir, folders):
        paths += sorted(folder.glob("*.json")) if (folder / "machine.json").exists() else []
        paths += sorted(folder.glob("*/*.json"))
    return [path for path in dict.fromkeys(paths) if path.name not in _NOT_RESULTS]


def read_all(paths: Sequence[Path]) -> list[ResultsFile | str]:
    """Read the files. An unreadable file gives its error message instead of its contents."""
    if sum(path.lstat().st_size for path in paths) < _BYTES_FOR_A_POOL:
        return list(map(_read_or_explain, paths))
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(_MOST_READERS, context, gc.disable) as pool:
        return list(pool.map(_read_or_explain, paths, chunksize=16))


def _read_or_explain(path: Path) -> ResultsFile | str:
    try:
        results = read(path)
    except InputError as error:
        return str(error)
    header, notes = results.header, results.notes
    records = [
        record
        for case, row in results.rows.items()
        for record in _records(case, row, notes.cases.get(case) if notes else None)
    ]
    file = ResultsFile(
        commit=header.commit_hash,
        date_ms=header.date,
        measured_ms=max((record.measured_ms for record in records), default=0.0),
        machine=header.params.machine,
        python=header.params.python,
        arch=header.params.arch,
        records=records,
        quick="QUICK" in header.env_name,
    )
    if notes is None:
        return file
    side = notes.provenance
    return replace(
        file,
        commit=_commit(header.commit_hash, side),
        python=side.python,
        package=side.package,
        python_build=side.python_build,
        borrowed_build=side.build_id if side.kind == "commit" else None,
        gpu=side.gpu,
        repo=side.repo,
        quick=notes.quick,
    )


def _commit(stored_under: str, side: Provenance) -> str | None:
    # The two ids differ when `--set-commit-hash` named the commit.
    if side.kind == "commit" or side.id != stored_under:
        return stored_under
    is_a_build = side.kind != "worktree" and side.package == "torch"
    return side.torch_commit if is_a_build and len(side.torch_commit or "") >= 40 else None


def _records(case: str, row: Row, note: CaseNote | None) -> list[Record]:
    """Split a case's samples by run. asv's row has the values, and the note has each one's run."""
    if row.seconds is None or math.isnan(row.seconds):
        return []
    version, at_ms = str(row.version), row.started_at or 0.0
    if not note or not note.rounds or len(row.sample_seconds) != len(note.rounds):
        return [Record(case, str(at_ms), row.seconds * 1e9, version, at_ms)]
    earlier = [each.ratio * each.reference_ns / 1e9 for each in note.earlier]
    times, records = iter(earlier + row.sample_seconds), []
    runs = map(attrgetter("run", "reference_ns"), note.earlier + note.rounds)
    for (run, reference_ns), rounds in groupby(runs):
        seconds = list(islice(times, len(list(rounds))))
        middle = median(seconds)
        deviation = median([abs(each / middle - 1) for each in seconds])
        noise = _BY_DEVIATION * deviation / math.sqrt(len(seconds))
        reference = note.reference, reference_ns
        records.append(Record(case, run, 1e9 * middle, version, at_ms, *reference, noise))
    return records
