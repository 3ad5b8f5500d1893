"""Finding the results that asv stored for a target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import InputError
from ...base.text import code, some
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
    """Yield every readable notes file, newest first."""
    for path in sorted(folder.glob(f"*/*{SUFFIX}"), key=lambda p: p.stat().st_mtime, reverse=True):
        try:
            if notes := Notes.load(path):
                yield notes
        except InputError:
            continue


def load(folder: Path, target_id: str, machine: str | None) -> list[Stored]:
    """Load a target's results from every environment, on one machine or on all of them."""
    paths = sorted(folder.glob(f"*/{target_id[:8]}-dispatchbench-*.json"))
    found = [_load(path) for path in paths if machine in (None, path.parent.name)]
    return [stored for stored in found if stored.notes.provenance.id == target_id]


def best_pair(base: list[Stored], head: list[Stored]) -> tuple[Stored, Stored]:
    """Return the latest results from the same machine and environment, preferring full runs."""
    pairs = [(old, new) for old in base for new in head if _origin(old) == _origin(new)]
    if not pairs:
        on_base, on_head = (some(list(map(_origin, side))) for side in (base, head))
        raise InputError(
            "The two sides were never measured on the same machine and build: the base has "
            f"{on_base}, and the head has {on_head}. Run `asv continuous` on the two sides."
        )
    return max(pairs, key=lambda pair: (not pair[1].notes.quick, pair[1].started_at))


def _origin(stored: Stored) -> str:
    return f"{stored.machine}/{stored.environment}"


def _load(path: Path) -> Stored:
    results = read(path)
    if (notes := results.notes) is None:
        raise InputError(
            f"{code(path)} has no {code(SUFFIX)} file beside it. Either that commit could not be "
            "imported, or the results were copied without it. Run `asv continuous` again."
        )
    cases = {i: _case(row, notes.cases.get(i, CaseNote())) for i, row in results.rows.items()}
    started_at = max((row.started_at or 0 for row in results.rows.values()), default=0)
    return Stored(notes, path.parent.name, results.header.env_name, started_at, cases)


def _case(row: Row, note: CaseNote) -> CaseNote:
    """Return the case's note, with its outcome and its values taken from asv's own file."""
    if row.seconds is None:
        return CaseNote(failed=note.failed or "asv stored a failure without a cause")
    if math.isnan(row.seconds):
        return CaseNote(skipped=note.skipped or "asv stored a skip without a reason")
    if not note.rounds or len(row.sample_seconds) != len(note.rounds):
        return CaseNote(skipped="asv's samples do not match the notes file; measure it again")
    rounds = tuple(
        replace(noted, ratio=sample * 1e9 / noted.reference_ns)
        for sample, noted in zip(row.sample_seconds, note.rounds, strict=True)
    )
    return CaseNote(row.version or "", rounds, note.earlier)
