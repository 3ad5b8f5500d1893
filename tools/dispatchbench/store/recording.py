"""A profile's time per call, kept in a `.timing` file so the profile stays in py-spy's format."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..base.json_files import Positive, dump_json, field_of, load_json
from ..base.notices import Notice
from ..base.storage import write_text
from ..targets.provenance import Provenance

T = TypeVar("T")

COMPARISON = "comparison"
"""The ``reference`` of a profile whose time is that of a comparison's row."""


@dataclass(frozen=True)
class Timing:
    case: str
    raw_ns: Positive
    """A call's time without the profiler. In a saved run, it is the side's time in the summary."""
    ratio: Positive
    """That time as a multiple of the ``reference`` workload's, which corrects for drift."""
    reference: str
    provenance: Provenance
    moved: dict[str, str] = field(default_factory=dict)
    """New names for the frames, with their lines, whose work the summary showed as moved."""


def save(profile_file: Path, folded_text: str, timing: Timing) -> None:
    _save(profile_file, folded_text, asdict(timing))


def save_unit(profile_file: Path, folded_text: str, unit: str) -> None:
    """Save a profile whose weights are exact costs per call, and not samples."""
    _save(profile_file, folded_text, {"unit": unit})


def _save(profile_file: Path, folded_text: str, fields: dict[str, Any]) -> None:
    write_text(profile_file, folded_text)
    if profile_file.is_file():
        document = {"sha256": _hash(profile_file), **fields}
        write_text(_timing_file(profile_file), dump_json(document))


def load(profile_file: Path) -> Timing | None:
    """Return the timing, or None unless we wrote the profile and it is unchanged since."""
    return _load(profile_file, lambda d: None if "unit" in d else msgspec.convert(d, Timing))


def unit_of(profile_file: Path) -> str | None:
    return _load(profile_file, lambda d: field_of(d, "unit", str) if "unit" in d else None)


def _load(profile_file: Path, build: Callable[[dict[str, Any]], T | None]) -> T | None:
    def if_current(document: dict[str, Any]) -> T | None:
        return build(document) if field_of(document, "sha256", str) == _hash(profile_file) else None

    path = _timing_file(profile_file)
    return load_json(path, "a profile's timing", if_current) if path.exists() else None


def times_ns(files: Sequence[Path]) -> tuple[list[float] | None, list[Notice]]:
    """Return each file's time per call at the first file's machine speed, if all are known."""
    timings = [timing for timing in map(load, files) if timing]
    remedy = "Pass `--base-ns` and `--head-ns` from one run that timed both."
    if len(timings) < len(files):
        message = "Not every file has a `.timing` file from `record`, so the figures are samples."
        return None, [Notice("one-timing", message, remedy)] if timings else []
    if all(timing.reference == COMPARISON for timing in timings):
        return [timing.raw_ns for timing in timings], []
    if len({(timing.provenance.python_build, timing.reference) for timing in timings}) > 1:
        message = "The times cannot be corrected for the machine's drift between the recordings."
        return [t.raw_ns for t in timings], [Notice("uncorrected-times", message, remedy)]
    message = "Each side comes from one process, so a few percent of the total is noise."
    notes = [Notice("single-process", message, remedy, "note")] if len(files) == 2 else []
    return [timings[0].raw_ns * timing.ratio / timings[0].ratio for timing in timings], notes


def _timing_file(profile_file: Path) -> Path:
    real = profile_file.resolve()
    return real.with_name(real.name + ".timing")


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
