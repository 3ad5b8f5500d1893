"""Markdown for a pull-request comment."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...base.notices import Notice
from ...base.text import code, count, printable_lines
from ..blocks import Block, Bullets, Commands, Details, Heading, Name, Output, Paragraph, Table

COMMENT_LIMIT = 65_536
"""The most characters that GitHub allows in a pull-request comment."""
# A person or a workflow may add a few lines to the comment.
_ROOM_TO_ADD = 600
# Only the end of a program's output is shown. This much fits even if every character is escaped.
_MOST_OUTPUT = 5000


def render(blocks: Sequence[Block], data: dict[str, Any]) -> str:
    return to_markdown(blocks)


def to_markdown(blocks: Sequence[Block]) -> str:
    return _joined(fitted(blocks, COMMENT_LIMIT - _ROOM_TO_ADD))


def fitted(blocks: Sequence[Block], limit: int) -> list[Block]:
    """To fit ``limit`` characters of Markdown, omit the last table rows, which matter least."""
    if _size(_joined(blocks)) <= limit:
        return list(blocks)
    blocks = _without_longest(blocks, limit)
    # A row takes more than one character, so `limit` rows are more than can fit.
    fits, too_many = 0, limit
    while too_many - fits > 1:
        middle = (fits + too_many) // 2
        fitting = _size(_joined(_keep_rows(blocks, middle)[0])) <= limit
        fits, too_many = (middle, too_many) if fitting else (fits, middle)
    return _keep_rows(blocks, fits)[0]


def _joined(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def _size(text: str) -> int:
    """Count the characters as an ASCII terminal prints them, which is at least their bytes."""
    return len(text.encode("ascii", "backslashreplace"))


def _without_longest(blocks: Sequence[Block], limit: int) -> list[Block]:
    """Omit the longest blocks, until a quarter of ``limit`` is left for the rows of tables."""
    leaves = [leaf for b in blocks for leaf in (b.blocks if isinstance(b, Details) else [b])]
    # A table's rows are cut later, and the longest notice of a cut is the one for all of them.
    sizes = {id(leaf): _size(_joined(_keep_rows([leaf], 0)[0])) + 1 for leaf in leaves}
    excess, omitted = _size(_joined(_keep_rows(blocks, 0)[0])) - 3 * limit // 4, set()
    for leaf in sorted(leaves, key=lambda leaf: sizes[id(leaf)])[::-1]:
        if excess > 0:
            omitted.add(id(leaf))
            excess -= sizes[id(leaf)]

    def kept(among: Sequence[Block]) -> Iterator[Block]:
        for block in among:
            if isinstance(block, Details):
                yield replace(block, blocks=list(kept(block.blocks)))
            elif isinstance(block, Table) and id(block) not in omitted:
                # One huge row must not cost all the rows after it their place.
                rows = [row for row in block.rows if _size("".join(row)) <= limit // 4]
                yield replace(
                    block, rows=rows, cut_rows=block.cut_rows + len(block.rows) - len(rows)
                )
            elif id(block) not in omitted:
                yield block

    said = f"({count(len(omitted), 'long passage')} omitted to fit a comment. The JSON has it all.)"
    return [*kept(blocks), *[Paragraph(said)] * bool(omitted)]


def _keep_rows(blocks: Sequence[Block], most: int) -> tuple[list[Block], int]:
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Table):
            kept.append(cut := block.cut_to(most))
            most -= len(cut.rows)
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
        case Bullets(items):
            return "\n".join(f"- {item}" for item in items)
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
    body = "\n".join(part for line in lines for part in printable_lines(line))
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
