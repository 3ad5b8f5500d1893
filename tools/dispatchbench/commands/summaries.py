"""Printing a comparison, for `compare` and `report`."""

from ..comparison.model import Comparison
from ..comparison.series import Series
from ..render.blocks import Details, Paragraph
from ..report.series_table import series_summary
from ..report.summary import print_on_terminal, summary
from ..store import series_json
from ..store.comparison_json import to_json
from . import flags


def show(output_format: str, comparison: Comparison, markdown_at: str) -> None:
    """``markdown_at`` tells a reader on a terminal where the whole summary is."""
    if flags.is_for_terminal(output_format):
        print_on_terminal(comparison, markdown_at)
    else:
        flags.show(output_format, summary(comparison), to_json(comparison))


def show_series(output_format: str, series: Series, markdown_at: str) -> None:
    blocks = series_summary(series, public=not flags.is_for_terminal(output_format))
    if flags.is_for_terminal(output_format):
        blocks = [block for block in blocks if not isinstance(block, Details)]
        blocks.append(Paragraph(f"The whole summary, as Markdown to paste: {markdown_at}"))
    flags.show(output_format, blocks, series_json.to_json(series))
