"""What every report is made of, and its two spellings: Markdown and plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..notices import Notice
from ..text import code, count, printable

COMMENT_LIMIT = 65_536
"""The characters that a pull-request comment holds."""
# Its end says the most, and this much still fits a comment with every character spelt out.
_MOST_OUTPUT = 5000


class Name(str):
    """A table cell that holds the user's text."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """The user's text in it is already inside ``text.code``."""

    text: str


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    align: str
    """A ``<`` or a ``>`` for each column."""
    rows: Sequence[tuple[str, ...]]
    header_in_text: bool = True
    cut_rows: int = 0


@dataclass(frozen=True)
class Commands:
    lines: Sequence[str]


@dataclass(frozen=True)
class Output:
    """What a program printed."""

    text: str


@dataclass(frozen=True)
class Details:
    summary: str
    blocks: Sequence[Block]


Block = Heading | Paragraph | Table | Commands | Output | Details | Notice


def to_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_text, blocks)) + "\n"


def to_markdown(blocks: Sequence[Block], limit: int = COMMENT_LIMIT) -> str:
    """If it is too long, rows go from the end, where the least important ones are."""

    def with_rows(most: int) -> str:
        return "\n\n".join(map(_markdown, _keep_rows(blocks, most)[0])) + "\n"

    # A row takes more than one character, so `limit` rows are more than can fit.
    if len(whole := with_rows(limit)) <= limit:
        return whole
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
        # A bar ends the cell even inside a code span.
        spans = (code(cell) if isinstance(cell, Name) else cell for cell in cells)
        return "| " + " | ".join(span.replace("|", "\\|") for span in spans) + " |"

    rule = ("--:" if side == ">" else ":--" for side in table.align)
    parts = ["\n".join(map(line, [table.header, rule, *table.rows]))] if table.rows else []
    if table.cut_rows:
        parts.append(
            f"({count(table.cut_rows, 'row')} cut to fit a comment. The JSON has them all.)"
        )
    return "\n\n".join(parts)


def _text(block: Block) -> str:
    match block:
        case Heading(text) | Paragraph(text):
            return text
        case Notice():
            return f"{block.level}: {block}"
        case Commands(lines):
            return "\n".join(f"    {printable(line)}" for line in lines)
        case Output(text):
            return _text(Commands(text.splitlines()))
        case Details(summary, blocks):
            return "\n\n".join([f"{summary}:", *map(_text, blocks)])
        case Table():
            return _text_table(block)


def _text_table(table: Table) -> str:
    header = [table.header] if table.header_in_text else []
    rows = [list(map(printable, row)) for row in (*header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(table.align, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
