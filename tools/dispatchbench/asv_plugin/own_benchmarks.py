"""The user's own benchmarks in asv's folder. Those named `time_*` are timed in process pairs."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from asv.runner import BenchmarkResult

from ..base.case_id import case_of
from ..measured.programs.model import asv_entry
from ..targets.program_cases import asv_id
from ..verdicts.model import CaseChange


def entries_of(name: str, params: Sequence[Sequence[str]] | None) -> list[str]:
    return [asv_entry(name, values) for values in itertools.product(*params or ())]


def paired_cases(name: str, params: Sequence[Sequence[str]] | None) -> list[str]:
    """Return the ids that a benchmark has if it is timed in pairs, in the order of its results."""
    return [] if case_of(name) else list(map(asv_id, entries_of(name, params)))


def to_pair(folder: Path, benchmarks: Mapping[str, Any]) -> list[tuple[Path, list[str]]]:
    """Return the entries to time in pairs, by file. A `timeraw_*` starts a process of its own."""
    by_file: dict[Path, list[str]] = defaultdict(list)
    for name, benchmark in benchmarks.items():
        *parts, function = name.split(".")
        if benchmark["type"] == "time" and not function.lower().startswith("timeraw"):
            modules = (folder.joinpath(*parts[:end]) for end in (len(parts), len(parts) - 1))
            files = (f for m in modules for f in (Path(f"{m}.py"), m / "__init__.py"))
            if file := next(filter(Path.is_file, files), None):
                by_file[file.resolve()] += entries_of(name, benchmark["params"])
    return list(by_file.items())


def store(
    results: Any, benchmark: Any, side: str, cases: Sequence[CaseChange], append: bool
) -> None:
    """Store a paired benchmark under its own name too, with raw times, as `asv run` would."""
    seconds = [[trial.raw_ns(side) * 1e-9 for trial in case.cost.samples] for case in cases]
    values = [
        median(own) if own else None if side in case.cost.errors else math.nan
        for case, own in zip(cases, seconds, strict=True)
    ]
    samples, numbers = [own or None for own in seconds], [1 if own else None for own in seconds]
    result = BenchmarkResult(values, samples, numbers, int(None in values), "", None)
    results.add_result(benchmark, result, record_samples=True, append_samples=append)
