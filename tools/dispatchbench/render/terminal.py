"""Reports for a terminal: tables that fit its width, in color."""

import re
from collections.abc import Sequence

from rich import box, table
from rich.console import Console
from rich.text import Text

from ..base.notices import Notice
from ..base.text import printable
from .blocks import Block, Bullets, Commands, Details, Heading, Name, Output, Paragraph, Table
from .formats.text import as_bullets, to_text

_CODE_OR_BOLD = re.compile(r"(`+)(.+?)\1(?!`)|\*\*")
_CODE_STYLE = "cyan"
_STYLES = {
    "slower": "bold red",
    "failed": "bold red",
    "faster": "bold green",
    "inconclusive": "yellow",
    "warning": "yellow",
    "note": "dim",
}


def print_blocks(blocks: Sequence[Block], console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    for number, block in enumerate(blocks):
        console.print(end="\n" * bool(number))
        match block:
            case Heading(text):
                console.print(_styled(text, "bold"))
            case Paragraph(text):
                console.print(_styled(text))
            case Bullets(items):
                console.print(_listed(items))
            case Table(has_sentences=True):
                console.print(_listed(as_bullets(block).items))
            case Notice():
                console.print(_styled(f"{block.level}: {block}", _STYLES[block.level]))
            case Commands() | Output():
                # A command is not wrapped, so that it can be copied.
                console.print(Text(to_text([block]).rstrip("\n")), soft_wrap=True)
            case Details(summary, inner):
                print_blocks([Heading(summary), *inner], console)
            case Table():
                console.print(_table(block))


def _styled(markdown: str, style: str = "") -> Text:
    text, at, bold = Text(style=style), 0, False
    for mark in _CODE_OR_BOLD.finditer(markdown):
        text.append(printable(markdown[at : mark.start()]), "bold" if bold else "")
        if mark[1]:
            text.append(printable(mark[2][1:-1] if len(mark[1]) > 1 else mark[2]), _CODE_STYLE)
        at, bold = mark.end(), bold != (mark[0] == "**")
    return text.append(printable(markdown[at:]))


def _listed(items: Sequence[str]) -> table.Table:
    grid = table.Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for item in items:
        grid.add_row("-", Text("\n").join(map(_styled, item.split("\n  "))))
    return grid


def _table(block: Table) -> table.Table:
    drawn = table.Table(
        box=box.SIMPLE_HEAD,
        show_header=block.header_in_text,
        show_edge=False,
        padding=(0, 0, 0, 1),
        pad_edge=False,
    )
    cells = [list(map(_cell, row)) for row in block.rows]
    for number, (title, side) in enumerate(zip(block.header, block.align, strict=True)):
        # Names fold to fit, but a number is never split.
        longest = max((len(word) for row in cells for word in row[number].plain.split()), default=0)
        has_names = any(row[number].spans or row[number].style == _CODE_STYLE for row in cells)
        drawn.add_column(
            Text(title),
            justify="right" if side == ">" else "left",
            overflow="fold",
            min_width=None if has_names else longest,
            no_wrap=not has_names
            and all(" " not in row[number].plain.strip() for row in cells)
            and " " not in title,
        )
    for row in cells:
        drawn.add_row(*row)
    return drawn


def _cell(cell: str) -> Text:
    if isinstance(cell, Name):
        return Text(printable(cell), _CODE_STYLE)
    return _styled(cell, _STYLES.get(cell, ""))
