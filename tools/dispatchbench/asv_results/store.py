"""Finding the results that asv stored for a target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code, some
from .notes import SUFFIX, CaseNote, Notes
from .reading import Row, read


@dataclass(frozen=True)
class Stored:
    """One target's results on one machine, in one environment."""

    notes: Notes
    machine: str
    environment: str
    started_at: float
    cases: dict[str, CaseNote]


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
    try:
        results = read(path)
    except InputError as error:
        raise InputError(f"{error} Delete it, and run `asv continuous` again.") from error
    if results.notes is None:
        raise InputError(
            f"{code(path)} has no {code(SUFFIX)} file beside it. Either that commit could not be "
            "imported, or the results were copied without it. Run `asv continuous` again."
        )
    notes = results.notes
    cases = {i: _case(row, notes.cases.get(i, CaseNote())) for i, row in results.rows.items()}
    started_at = max((row.started_at or 0 for row in results.rows.values()), default=0)
    return Stored(notes, path.parent.name, results.header.env_name, started_at, cases)


def _case(row: Row, note: CaseNote) -> CaseNote:
    """Return the case's note, with its outcome and its values taken from asv's own file."""
    if row.seconds is None:
        return CaseNote(failed=note.failed or "asv stored a failure, and no cause")
    if math.isnan(row.seconds):
        return CaseNote(skipped=note.skipped or "asv stored a skip, and no reason")
    if not note.rounds or len(row.sample_seconds) != len(note.rounds):
        return CaseNote(skipped="its samples and its notes disagree; measure it again")
    rounds = tuple(
        replace(noted, ratio=sample * 1e9 / noted.reference_ns)
        for sample, noted in zip(row.sample_seconds, note.rounds, strict=True)
    )
    return CaseNote(row.version or "", rounds, note.earlier)
