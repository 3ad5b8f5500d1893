"""The blocks that every report is made of. Each output format turns them into text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..base.notices import Notice


class Name(str):
    """A table cell that holds text from the user, which the output format must quote."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Any text from the user must already be quoted with ``text.code``."""

    text: str


@dataclass(frozen=True)
class Bullets:
    """A list whose items are like paragraphs."""

    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    align: str
    """A ``<`` or a ``>`` for each column."""
    rows: Sequence[tuple[str, ...]]
    header_in_text: bool = True
    cut_rows: int = 0
    has_sentences: bool = False
    """Whether its cells are too long for columns anywhere but in Markdown."""

    def cut_to(self, most: int) -> Table:
        cut_rows = self.cut_rows + len(self.rows[most:])
        return replace(self, rows=self.rows[:most], cut_rows=cut_rows)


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


Block = Heading | Paragraph | Bullets | Table | Commands | Output | Details | Notice
