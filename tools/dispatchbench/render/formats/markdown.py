"""Markdown for a pull-request comment."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...base.notices import Notice
from ...base.text import code, count, printable
from ..blocks import Block, Commands, Details, Heading, Name, Output, Paragraph, Table

COMMENT_LIMIT = 65_536
"""The most characters that GitHub allows in a pull-request comment."""
# Only the end of a program's output is shown. This much fits even if every character is escaped.
_MOST_OUTPUT = 5000


def render(blocks: Sequence[Block], data: dict[str, Any]) -> str:
    return to_markdown(blocks)


def to_markdown(blocks: Sequence[Block], limit: int = COMMENT_LIMIT) -> str:
    """Render the blocks. To fit ``limit``, omit the last table rows, which matter least."""

    def with_rows(most: int) -> str:
        return "\n\n".join(map(_markdown, _keep_rows(blocks, most)[0])) + "\n"

    # A row takes more than one character, so `limit` rows are more than can fit.
    if len(complete := with_rows(limit)) <= limit:
        return complete
    fits, too_many = 0, limit
    while too_many - fits > 1:
        middle = (fits + too_many) // 2
        fits, too_many = (middle, too_many) if len(with_rows(middle)) <= limit else (fits, middle)
    return with_rows(fits)


def _keep_rows(blocks: Sequence[Block], most: int) -> tuple[list[Block], int]:
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Table):
            rows = block.rows[:most]
            most -= len(rows)
            kept.append(replace(block, rows=rows, cut_rows=len(block.rows) - len(rows)))
        elif isinstance(block, Details):
            inner, most = _keep_rows(block.blocks, most)
            kept.append(replace(block, blocks=inner))
        else:
            kept.append(block)
    return kept, most


def _markdown(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {text}"
        case Paragraph(text):
            return text
        case Notice():
            return f"> **Warning:** {block}" if block.level == "warning" else f"Note: {block}"
        case Commands(lines):
            return _fenced(lines, "sh")
        case Output(text):
            return _fenced(text[-_MOST_OUTPUT:].splitlines(), "text")
        case Details(summary, blocks):
            inner = "\n\n".join(map(_markdown, blocks))
            return f"<details>\n<summary>{summary}</summary>\n\n{inner}\n\n</details>"
        case Table():
            return _markdown_table(block)


def _fenced(lines: Sequence[str], language: str) -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", body)))
    return f"{fence}{language}\n{body}\n{fence}"


def _markdown_table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        # An unescaped `|` ends the cell even inside a code span.
        spans = (code(cell) if isinstance(cell, Name) else cell for cell in cells)
        return "| " + " | ".join(span.replace("|", "\\|") for span in spans) + " |"

    rule = ("--:" if side == ">" else ":--" for side in table.align)
    parts = ["\n".join(map(line, [table.header, rule, *table.rows]))] if table.rows else []
    if table.cut_rows:
        omitted = count(table.cut_rows, "row")
        parts.append(f"({omitted} omitted to fit a comment. The JSON has them all.)")
    return "\n\n".join(parts)
