"""Reading the results that asv stored."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from asv.results import Results
from asv.util import UserError

from .. import asv_config
from ..errors import InputError
from ..text import code, some
from .notes import SUFFIX, CaseNote, Notes

BENCHMARK_PREFIX = "normalised.track_"


@dataclass(frozen=True)
class Stored:
    """One target's results on one machine, in one environment."""

    notes: Notes
    machine: str
    environment: str
    started_at: float
    cases: dict[str, CaseNote]


def results_dir(config: Path | None) -> Path:
    """Where the asv configuration, by default the nearest, keeps its results."""
    if (file := config or asv_config.nearest()) is None:
        raise InputError(
            "Cannot tell where asv keeps its results. Run this where `asv.conf.json` is, or pass "
            "`--config FILE` or `--results DIR`."
        )
    return file.parent / asv_config.expand(asv_config.load(file).results_dir, file.parent)


def newest_notes(folder: Path) -> Iterator[Notes]:
    """Every readable notes file, the latest first."""
    for path in sorted(folder.glob(f"*/*{SUFFIX}"), key=lambda p: p.stat().st_mtime, reverse=True):
        try:
            if notes := Notes.load(path):
                yield notes
        except InputError:
            continue


def load(folder: Path, target_id: str, machine: str | None) -> list[Stored]:
    """A target's results, from each machine and environment that has some."""
    paths = sorted(folder.glob(f"*/{target_id[:8]}-dispatchbench-*.json"))
    found = [_load(path) for path in paths if machine in (None, path.parent.name)]
    return [stored for stored in found if stored.notes.provenance.id == target_id]


def best_pair(base: list[Stored], head: list[Stored]) -> tuple[Stored, Stored]:
    """The latest two that can be compared, and full runs before quick ones."""
    pairs = [
        (ours, theirs)
        for ours in base
        for theirs in head
        if (ours.machine, ours.environment) == (theirs.machine, theirs.environment)
    ]
    if not pairs:
        ours, theirs = (
            some([f"{s.machine}/{s.environment}" for s in side]) for side in (base, head)
        )
        raise InputError(
            f"The two sides were never measured on one machine and build: the base has {ours}, "
            f"and the head has {theirs}. Run `asv continuous` on the two."
        )
    return max(pairs, key=lambda pair: (not pair[1].notes.quick, pair[1].started_at))


def _load(path: Path) -> Stored:
    notes = Notes.load(path)
    if notes is None:
        raise InputError(
            f"{code(path)} has no {code(SUFFIX)} file beside it. Either that commit could not be "
            "imported, or the results were copied without it. Run `asv continuous` again."
        )
    try:
        results = Results.load(str(path))
        cases = {
            name.removeprefix(BENCHMARK_PREFIX): _case(results, name, notes)
            for name in results.get_all_result_keys()
            if name.startswith(BENCHMARK_PREFIX)
        }
        started_at = max(filter(None, results.started_at.values()), default=0)
    except (UserError, OSError, ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{code(path)} is damaged: {code(error)}. Delete it, and run `asv continuous` again."
        ) from error
    return Stored(notes, path.parent.name, results.env_name, started_at, cases)


def _case(results: Results, name: str, notes: Notes) -> CaseNote:
    """The case's note, with asv's own file deciding its outcome and its values."""
    (value,) = results.get_result_value(name, [])
    (seconds,) = results.get_result_samples(name, [])
    note = notes.cases.get(name.removeprefix(BENCHMARK_PREFIX), CaseNote())
    if value is None:
        return CaseNote(failed=note.failed or "asv stored a failure, and no cause")
    if math.isnan(value):
        return CaseNote(skipped=note.skipped or "asv stored a skip, and no reason")
    if not seconds or len(seconds) != len(note.rounds):
        return CaseNote(skipped="its samples and its notes disagree; measure it again")
    rounds = tuple(
        replace(noted, ratio=sample * 1e9 / noted.reference_ns)
        for sample, noted in zip(seconds, note.rounds, strict=True)
    )
    if not all(0 < noted.ratio < math.inf for noted in rounds):
        raise ValueError(f"a sample of {name} is not a time")
    return CaseNote(results.benchmark_version[name], rounds, note.earlier)
