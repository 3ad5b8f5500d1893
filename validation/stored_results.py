"""Writing chosen times in the form in which asv and the plugin store measured ones."""

from __future__ import annotations

import json
import math
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from dispatchbench.base.case_id import BENCHMARK_PREFIX
from dispatchbench.base.json_files import dump_json
from dispatchbench.store.asv.notes import SUFFIX, CaseNote, RoundNote
from dispatchbench.targets.provenance import Provenance

SIDE = Provenance(
    name="commit",
    id="0" * 40,
    kind="commit",
    package="torch",
    repo="/src/pytorch",
    executable="/env/bin/python",
    python="3.11.7",
    python_build="3.11.7 (main)",
    platform="Linux",
    torch="2.13.0",
    torch_commit="c" * 40,
    cuda=None,
    build_id="b1",
    native_mismatch=(),
)

Runs = Sequence[Sequence[float]]
"""The ns of each round of each run, oldest first. With no run, the case failed."""


def store(
    results: Path,
    side: Provenance,
    cases: Mapping[str, Runs | None],
    *,
    machine: str = "box",
    quick: bool = False,
    version: str = "1",
    reference_ns: float = 1000.0,
    at_ms: int = 0,
) -> Path:
    """A case that maps to None was skipped. Returns the path of asv's file."""
    environment = f"dispatchbench-{side.python}-{side.build_id}{'-QUICK1' * quick}"
    rows: dict[str, list[Any]] = {}
    notes, name = {}, uuid.uuid4().hex[:10]
    for case, runs in cases.items():
        rounds = [
            [vars(RoundNote(f"{name}{n}", ns, ns / reference_ns, reference_ns)) for ns in run]
            for n, run in enumerate(runs or [[]])
        ]
        seconds = [ns / 1e9 for ns in runs[-1]] if runs else None
        value = math.nan if runs is None else seconds and median(seconds)
        rows[BENCHMARK_PREFIX + case] = [[value], [], version, at_ms, [seconds]]
        earlier = [each for run in rounds[:-1] for each in run]
        notes[case] = {
            **vars(CaseNote(version, reference="wide")),
            "rounds": rounds[-1],
            "earlier": earlier,
        }
    document = {
        "commit_hash": side.id,
        "env_name": environment,
        "date": at_ms,
        "params": {"machine": machine, "arch": "x86_64", "python": side.python.rpartition(".")[0]},
        "result_columns": ["result", "params", "version", "started_at", "samples"],
        "results": rows,
        "version": 2,
    }
    file = results / machine / f"{side.id[:8]}-{environment}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(document))
    beside = {"provenance": vars(side), "quick": quick, "flags": [], "cases": notes}
    file.with_suffix(SUFFIX).write_text(dump_json(beside, indent=None))
    return file
