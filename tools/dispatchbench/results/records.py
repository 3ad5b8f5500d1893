"""Every result that asv stored, boiled down to one record for each run of a case.

A history has millions of rounds, so this reads the JSON itself and builds nothing for a round.
"""

from __future__ import annotations

import gc
import json
import math
import multiprocessing
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ..errors import InputError
from ..storage import load_json, reading
from .asv_store import BENCHMARK_PREFIX
from .notes import SUFFIX

_NO_RESULTS = ("machine.json", "benchmarks.json")
_ASV_FORMAT = 2
# Starting the processes takes as long as reading this much, with its notes.
_BYTES_FOR_A_POOL = 5_000_000
_MOST_READERS = 4


class Record(NamedTuple):
    case: str
    run: str
    ns: float
    """The median of its rounds."""
    version: str
    measured_ms: float
    reference: str | None = None
    reference_ns: float | None = None
    """The width of reference work, and the stored time for it that made ``ns``."""


@dataclass(frozen=True)
class ResultsFile:
    commit: str | None
    """None for uncommitted edits, and for a build that does not say what it was built from."""
    date_ms: float
    measured_ms: float
    machine: str
    python: str
    arch: str
    records: list[Record]
    package: str = "torch"
    python_build: str | None = None
    borrowed_build: str | None = None
    """The binaries that the commit was laid over, unless it had its own."""
    gpu: str | None = None
    repo: str | None = None
    quick: bool = False


def find(folders: Iterable[Path]) -> list[Path]:
    """A folder may be asv's whole results, or one machine's."""
    paths: list[Path] = []
    for folder in folders:
        if not folder.is_dir():
            continue
        paths += sorted(folder.glob("*.json")) if (folder / "machine.json").exists() else []
        paths += sorted(folder.glob("*/*.json"))
    return [path for path in dict.fromkeys(paths) if path.name not in _NO_RESULTS]


def read_all(paths: Sequence[Path]) -> list[ResultsFile | str]:
    """For a file that cannot be read, the reason."""
    if sum(path.lstat().st_size for path in paths) < _BYTES_FOR_A_POOL:
        return list(map(_read_or_explain, paths))
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(_MOST_READERS, context, gc.disable) as pool:
        return list(pool.map(_read_or_explain, paths, chunksize=16))


def _read_or_explain(path: Path) -> ResultsFile | str:
    try:
        notes = None
        if (notes_path := path.with_suffix(SUFFIX)).exists():
            # Converting its fractions would be much of the work, and few are needed.
            notes = load_json(notes_path, "a notes file", dict, parse_float=str)
        with reading(path, "one of asv's results"):
            return _read(json.loads(path.read_bytes()), notes)
    except InputError as error:
        return str(error)


def _read(stored: dict[str, Any], notes: dict[str, Any] | None) -> ResultsFile:
    if stored["version"] != _ASV_FORMAT:
        raise ValueError(f"its format is {stored['version']}, and not {_ASV_FORMAT}")
    records = []
    for name, values in stored["results"].items():
        if name.startswith(BENCHMARK_PREFIX):
            case = name.removeprefix(BENCHMARK_PREFIX)
            row = dict(zip(stored["result_columns"], values or (), strict=False))
            records += _records(case, row, notes["cases"].get(case) if notes else None)
    params, side = stored["params"], notes["provenance"] if notes else {}
    return ResultsFile(
        commit=_commit(str(stored["commit_hash"]), side),
        date_ms=float(stored["date"]),
        measured_ms=max((record.measured_ms for record in records), default=0.0),
        machine=str(params["machine"]),
        python=str(side.get("python") or params["python"]),
        arch=str(params.get("arch", "unknown")),
        records=records,
        package=str(side.get("package", "torch")),
        python_build=str(side["python_build"]) if side else None,
        borrowed_build=str(side["build_id"]) if side.get("kind") == "commit" else None,
        gpu=str(side["gpu"]) if side.get("gpu") else None,
        repo=str(side["repo"]) if side.get("repo") else None,
        quick=bool(notes["quick"]) if notes else "QUICK" in stored["env_name"],
    )


def _commit(filed_under: str, side: dict[str, Any]) -> str | None:
    # The two differ when `--set-commit-hash` named the commit.
    if not side or side["kind"] == "commit" or side["id"] != filed_under:
        return filed_under
    is_a_build = side["kind"] != "worktree" and side["package"] == "torch"
    built_from = str(side["torch_commit"])
    return built_from if is_a_build and len(built_from) >= 40 else None


def _records(case: str, row: dict[str, Any], note: dict[str, Any] | None) -> list[Record]:
    """asv's file decides the outcome and the values. The note tells its runs apart."""
    if case.count("/") not in (2, 3):
        raise ValueError(f"{case} is no case's id")
    (seconds,) = row.get("result") or [None]
    if seconds is None or math.isnan(seconds):
        return []
    version, (samples,) = str(row.get("version")), row.get("samples") or [None]
    at_ms = float(row.get("started_at") or 0)
    if not note or len(samples or ()) != len(note["rounds"]) or not samples:
        records = [Record(case, str(at_ms), seconds * 1e9, version, at_ms)]
    else:
        earlier = [float(r["ratio"]) * float(r["reference_ns"]) / 1e9 for r in note["earlier"]]
        times, records = iter(earlier + samples), []
        runs = map(itemgetter("run", "reference_ns"), note["earlier"] + note["rounds"])
        for (run, reference_ns), rounds in groupby(runs):
            ns = 1e9 * median(islice(times, len(list(rounds))))
            records.append(
                Record(case, run, ns, version, at_ms, note.get("reference"), float(reference_ns))
            )
    if not all(0 < record.ns < math.inf for record in records):
        raise ValueError(f"a value of {case} is not a time")
    return records
