"""Showing and keeping a comparison."""

from __future__ import annotations

from pathlib import Path

from ..comparison.model import Comparison
from ..render.document import to_markdown
from ..render.summary import summary
from ..storage import dump_json, write_text
from .shared import show


def show_summary(output_format: str, comparison: Comparison) -> None:
    show(output_format, summary(comparison), comparison.to_json())


def save_summary(out: Path, comparison: Comparison) -> None:
    write_text(out / "report.json", dump_json(comparison.to_json()))
    write_text(out / "summary.md", to_markdown(summary(comparison)))
