"""Reading asv's result files, for both `report` and `history`."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from ...base.case_id import CaseId, case_of, cases_of
from ...base.errors import DamagedFileError
from ...base.json_files import Finite, Positive, field_of, reading
from .notes import Notes


class Row(msgspec.Struct, frozen=True):
    """One case's result. asv has a list for each column, and these hold only this case's item."""

    result: tuple[float | None] | None = None
    version: str | None = None
    started_at: Finite | None = None
    samples: tuple[list[Positive] | None] | None = None

    @property
    def seconds(self) -> float | None:
        """Return the stored time, which is None for a failure and NaN for a skip."""
        return self.result[0] if self.result else None

    @property
    def sample_seconds(self) -> list[float]:
        return (self.samples and self.samples[0]) or []


class _Sweep(msgspec.Struct):
    params: tuple[list[str]]
    result: list[Any] | None = None
    samples: list[Any] | None = None


class _Params(msgspec.Struct):
    machine: str
    python: str
    arch: str = "unknown"


class Header(msgspec.Struct):
    version: Literal[2]
    commit_hash: str
    env_name: str
    date: Finite
    params: _Params
    result_columns: list[str]

    def __post_init__(self) -> None:
        if "result" not in self.result_columns:
            raise ValueError("result_columns lacks the column result")


@dataclass(frozen=True)
class AsvResults:
    header: Header
    rows: dict[str, Row]
    """The results by case id, without the user's own asv benchmarks."""
    notes: Notes | None


def read(path: Path) -> AsvResults:
    """Read a result file, and the notes file beside it."""
    try:
        return _read(path, Notes.load(path))
    except DamagedFileError as error:
        raise DamagedFileError(f"{error} Repair it, or delete it and measure again.") from error


def _read(path: Path, notes: Notes | None) -> AsvResults:
    with reading(path, "an asv result file"):
        # asv writes NaN, which msgspec's own parser refuses.
        document = json.loads(path.read_bytes())
        header = msgspec.convert(document, Header)
        rows = {
            case: _row(case, own)
            for name, values in field_of(document, "results", dict[str, list[Any] | None]).items()
            if case_of(name)
            for case, own in _by_case(
                name, dict(zip(header.result_columns, values or (), strict=False))
            )
        }
    return AsvResults(header, rows, notes)


def _by_case(name: str, columns: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if not columns.get("params"):
        yield from ((case, columns) for case in cases_of(name, None))
        return
    try:
        sweep = msgspec.convert(columns, _Sweep)
        cases = cases_of(name, sweep.params)
        lists = (each or [None] * len(cases) for each in (sweep.result, sweep.samples))
        for case, result, samples in zip(cases, *lists, strict=True):
            yield case, {**columns, "result": [result], "samples": [samples]}
    except (msgspec.ValidationError, ValueError) as error:
        raise ValueError(f"in the results of {case_of(name)}: {error}") from error


def _row(case: str, columns: dict[str, Any]) -> Row:
    CaseId.parse(case)
    try:
        row = msgspec.convert(columns, Row)
    except msgspec.ValidationError as error:
        raise ValueError(f"in the results of {case}: {error}") from error
    if row.seconds is not None and (row.seconds <= 0 or math.isinf(row.seconds)):
        raise ValueError(f"the result of {case} is not a time")
    return row
