"""What an unfinished bisection has measured, so that the same command can go on from there."""

import contextlib
import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from ..base.errors import InputError
from ..base.json_files import dump_json, load_json
from ..base.storage import cache_dir, write_text
from .search import Level


@dataclass
class Journal:
    case: str
    label: str
    """The statement's text, or else the case's id."""
    total: Level
    by_totals: bool = False
    """Whether only some calls pay the change, so that the typical call does not show it."""
    breaks: bool = False
    """Whether the case fails at the end of the range, so that the search is for that failure."""
    levels: dict[str, Level] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of these commits cannot be measured."""

    def save(self, file: Path) -> None:
        write_text(file, dump_json(asdict(self)))


def file_for(*inputs: object) -> Path:
    """Name the journal after everything that its measurements depend on."""
    return (
        cache_dir() / "bisect" / f"{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]}.json"
    )


def load(file: Path) -> Journal | None:
    """Return None if there is no journal. A damaged one costs only the time to measure again."""
    with contextlib.suppress(InputError):
        return load_json(file, "a journal", lambda document: msgspec.convert(document, Journal))
    return None
