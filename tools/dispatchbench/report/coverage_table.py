"""The summary's parts on which changed code the cases ran."""

from collections.abc import Iterator, Sequence

from ..base.text import some
from ..changes.coverage import Change
from ..comparison.model import Comparison
from ..render.blocks import Block, Name, Paragraph, Table

_MOST_ROWS, _MOST_FILES, _MOST_LINES = 12, 8, 6


def _not_run_table(changes: Sequence[Change]) -> Table:
    rows = [
        (Name(c.function), Name(c.file), "runs at import; no case is known to use it" * c.at_import)
        for c in changes
    ]
    columns = 3 if any(change.at_import for change in changes) else 2
    header = ("changed code", "file", "note")[:columns]
    return Table(header, "<" * columns, [row[:columns] for row in rows])


def details(comparison: Comparison) -> Iterator[Block]:
    if not_run := comparison.changes_not_run:
        yield Paragraph("No measured case ran these changes, so their cost is unknown:")
        yield _not_run_table(not_run).cut_to(_MOST_ROWS)
    if used := [each.file for each in comparison.whole_files if each.cases and each.native]:
        yield Paragraph(f"Cases run changed native code in {some(used, _MOST_FILES)}.")
    if read := [each.file for each in comparison.changed_files if each.cases and not each.native]:
        yield Paragraph(f"Cases read the changed data files {some(read, _MOST_FILES)}.")
    if run := [change for change in comparison.changes or () if change.cases]:
        yield Paragraph("Changes that cases ran:")
        rows = [(Name(c.function), Name(c.file), some(list(c.cases), 1), _lines(c)) for c in run]
        yield Table(
            ("changed code", "file", "cases", "changed lines not run"), "<<<<", rows
        ).cut_to(_MOST_ROWS)
    if comparison.added_cases:
        added = list(comparison.added_cases)
        yield Paragraph(
            f"The change affects cases outside the default set, so these were added: {some(added)}."
        )


def _lines(change: Change) -> str:
    lines = [str(line) for line in change.lines_not_run]
    return ", ".join(lines[:_MOST_LINES] + ["..."] * (len(lines) > _MOST_LINES))
