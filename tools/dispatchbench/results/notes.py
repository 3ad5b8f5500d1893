"""What asv does not store about a result: its origin, raw times, and why a case has no time.

They lie beside asv's file, under a suffix that asv passes over.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..storage import dump_json, load_json, write_text
from ..targets.provenance import Provenance

SUFFIX = ".notes"


@dataclass(frozen=True)
class RoundNote:
    run: str
    """Shared by the rounds of commits that took turns in one asv command."""
    raw_ns: float
    reference_ns: float
    """The calibration figure that the round's sample was scaled by."""


@dataclass(frozen=True)
class CaseNote:
    rounds: tuple[RoundNote, ...] = ()
    skipped: str | None = None
    failed: str | None = None


@dataclass
class Notes:
    provenance: Provenance
    quick: bool
    filters: list[str]
    cases: dict[str, CaseNote] = field(default_factory=dict)

    def save(self, results_file: Path) -> None:
        write_text(results_file.with_suffix(SUFFIX), dump_json(asdict(self)))

    @classmethod
    def load(cls, results_file: Path) -> Notes | None:
        path = results_file.with_suffix(SUFFIX)
        return load_json(path, "a notes file", cls._from_json) if path.exists() else None

    @classmethod
    def _from_json(cls, document: dict[str, Any]) -> Notes:
        cases = {
            case_id: CaseNote(**{**note, "rounds": tuple(RoundNote(**r) for r in note["rounds"])})
            for case_id, note in document["cases"].items()
        }
        provenance = Provenance.from_json(document["provenance"])
        return cls(provenance, document["quick"], document["filters"], cases)
