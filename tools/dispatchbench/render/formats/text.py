"""Plain text with aligned tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...base.notices import Notice
from ...base.text import code, count, printable, printable_lines
from ..blocks import Block, Bullets, Commands, Details, Heading, Name, Output, Paragraph, Table


def render(blocks: Sequence[Block], data: dict[str, Any]) -> str:
    return to_text(blocks)


def to_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_text, blocks)) + "\n"


def _text(block: Block) -> str:
    match block:
        case Heading(text) | Paragraph(text):
            return text
        case Bullets(items):
            return "\n".join(f"- {item}" for item in items)
        case Table(has_sentences=True):
            return _text(as_bullets(block))
        case Notice():
            return f"{block.level}: {block}"
        case Commands(lines):
            # Indenting the later lines of a command would change the statement that it quotes.
            return "\n".join("    " + "\n".join(printable_lines(line)) for line in lines)
        case Output(text):
            return _text(Commands(text.splitlines()))
        case Details(summary, blocks):
            return "\n\n".join([f"{summary}:", *map(_text, blocks)])
        case Table():
            return _text_table(block)


def as_bullets(table: Table) -> Bullets:
    """Give each row as an item, with a labeled line for each cell after the first."""
    rows = ([code(c) if isinstance(c, Name) else c for c in row] for row in table.rows)
    labeled = (
        [
            row[0],
            *(
                f"{title}: {cell}"
                for title, cell in zip(table.header[1:], row[1:], strict=True)
                if cell
            ),
        ]
        for row in rows
    )
    return Bullets(["\n  ".join(lines) for lines in labeled])


def _text_table(table: Table) -> str:
    header = [table.header] if table.header_in_text else []
    rows = [list(map(printable, row)) for row in (*header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(table.align, widths, strict=True)]
    lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
    return "\n".join(lines + [f"({count(table.cut_rows, 'row')} omitted.)"] * bool(table.cut_rows))
