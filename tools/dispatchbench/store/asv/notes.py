"""Notes files, which hold what asv does not: provenance, raw times, and why a case has no time."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from ...base.json_files import Finite, Positive, dump_json, field_of, load_json
from ...base.storage import write_text
from ...targets.provenance import Provenance

SUFFIX = ".notes"  # asv ignores files with this suffix, so they can sit beside its results.
# One base can be compared with ten heads, and each comparison can still be reported.
_KEPT_RUNS = 10


@dataclass(frozen=True)
class RoundNote:
    run: str
    """The id shared by the rounds of all commits that one asv command interleaved."""
    raw_ns: Finite
    ratio: Positive
    reference_ns: Positive
    """The reference workload's calibrated time. asv's sample is ``ratio`` times this."""


@dataclass(frozen=True)
class CaseNote:
    version: str = ""
    rounds: tuple[RoundNote, ...] = ()
    """One round for each sample in asv's file."""
    earlier: tuple[RoundNote, ...] = ()
    """The rounds of earlier runs, which asv has since replaced. Oldest first."""
    skipped: str | None = None
    failed: str | None = None
    reference: str | None = None
    """The reference workload: `narrow`, `medium` or `wide`."""

    @property
    def runs(self) -> set[str]:
        return {note.run for note in self.rounds}

    def followed_by(self, new: CaseNote, samples_in_asv: int) -> CaseNote:
        rounds = (self.earlier + self.rounds if self.version == new.version else ()) + new.rounds
        replaced = max(len(rounds) - samples_in_asv, 0)
        kept = list(dict.fromkeys(note.run for note in rounds[:replaced]))[-_KEPT_RUNS:]
        earlier = tuple(note for note in rounds[:replaced] if note.run in kept)
        return replace(new, rounds=rounds[replaced:], earlier=earlier)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> CaseNote:
        return msgspec.convert(fields, cls)


@dataclass
class Notes:
    provenance: Provenance
    quick: bool
    flags: list[str]
    """The flags of the last asv command that determined what was measured."""
    cases: dict[str, CaseNote] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    """The environment variables that chose that command's cases."""

    def save(self, results_file: Path) -> None:
        write_text(results_file.with_suffix(SUFFIX), dump_json(asdict(self), indent=None))

    @classmethod
    def load(cls, results_file: Path) -> Notes | None:
        path = results_file.with_suffix(SUFFIX)
        return load_json(path, "a notes file", cls._from_json) if path.exists() else None

    @classmethod
    def _from_json(cls, document: dict[str, Any]) -> Notes:
        field_of(document, "cases", dict[str, _RequiredInCase])
        return msgspec.convert(document, cls)


class _RequiredInCase(msgspec.Struct):
    """These fields have defaults in ``CaseNote``, but a file that lacks one has lost samples."""

    rounds: object
    earlier: object
