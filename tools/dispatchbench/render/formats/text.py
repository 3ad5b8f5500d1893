"""Plain text with aligned tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...base.notices import Notice
from ...base.text import printable, printable_lines
from ..blocks import Block, Commands, Details, Heading, Output, Paragraph, Table


def render(blocks: Sequence[Block], data: dict[str, Any]) -> str:
    return to_text(blocks)


def to_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_text, blocks)) + "\n"


def _text(block: Block) -> str:
    match block:
        case Heading(text) | Paragraph(text):
            return text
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


def _text_table(table: Table) -> str:
    header = [table.header] if table.header_in_text else []
    rows = [list(map(printable, row)) for row in (*header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(table.align, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
