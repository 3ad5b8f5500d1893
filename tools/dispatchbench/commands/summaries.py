"""Printing a comparison, for `compare` and `report`."""

from ..comparison.model import Comparison
from ..report.summary import print_on_terminal, summary
from ..store.comparison_json import to_json
from . import flags


def show(output_format: str, comparison: Comparison, markdown_at: str) -> None:
    """``markdown_at`` tells a reader on a terminal where the whole summary is."""
    if flags.is_for_terminal(output_format):
        print_on_terminal(comparison, markdown_at)
    else:
        flags.show(output_format, summary(comparison), to_json(comparison))
