"""The JSON of several comparisons, and the files that a run of them saves."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..base.json_files import SCHEMA, dump_json, field_of
from ..base.storage import write_text
from ..comparison.series import NotCompared, Series
from ..render.formats.markdown import to_markdown
from ..report.series_table import series_summary
from . import comparison_json


def to_json(series: Series) -> dict[str, Any]:
    return {
        "outcome": series.outcome,
        "is_stack": series.is_stack,
        "partial": series.partial,
        "subjects": dict(series.subjects),
        "not_compared": list(map(asdict, series.not_compared)),
        "comparisons": [
            {"schema": SCHEMA, **comparison_json.to_json(c)} for c in series.comparisons
        ],
    }


def from_json(document: dict[str, Any]) -> Series:
    documents = field_of(document, "comparisons", list[dict[str, Any]])
    series = Series(
        field_of(document, "is_stack", bool),
        tuple(map(comparison_json.from_json, documents)),
        field_of(document, "not_compared", tuple[NotCompared, ...]),
        field_of(document, "subjects", dict[str, str]),
        field_of(document, "partial", bool),
    )
    if not (series.comparisons or series.not_compared or series.partial):
        raise ValueError("Expected a comparison - at `$.comparisons`")
    return series


def save(out: Path, series: Series) -> None:
    write_text(out / "report.json", dump_json(to_json(series)))
    write_text(out / "summary.md", to_markdown(series_summary(series)))
