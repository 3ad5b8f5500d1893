"""The table of ``dispatchbench run``."""

from collections import Counter

from ..comparison.overhead import Overhead
from ..notices import Notice
from ..targets.provenance import Provenance
from ..text import code, count
from . import numbers
from .document import Block, Name, Paragraph, Table
from .reasons import reasons_table
from .summary import describe_build


def overhead_table(
    side: Provenance, rows: list[Overhead], calls: int, blocks: int, notices: list[Notice]
) -> list[Block]:
    what = "" if side.kind == "installed" else f"{code(side.name)} on "
    document: list[Block] = [Paragraph(f"{what}{describe_build(side)}"), *notices]
    if timed := [row for row in rows if row.status == "ok"]:
        header = ("case", "ns/call", "spread", "overhead ns", "ratio")
        document.append(Table(header, "<>>>>", list(map(_cells, timed))))
        document.append(
            Paragraph(
                f"Raw times, from {count(blocks, 'block')} of {count(calls, 'call')}. "
                "The spread is half the interquartile range. Overhead is over a plain Tensor."
            )
        )
    if failed := [(row.id, row.reason) for row in rows if row.status == "failed"]:
        document.append(reasons_table("failed", failed))
    for reason, number in Counter(row.reason for row in rows if row.status == "skipped").items():
        document.append(Paragraph(f"Skipped {count(number, 'case')}: {reason}."))
    return document


def _cells(row: Overhead) -> tuple[str, ...]:
    return (
        Name(row.id),
        numbers.ns(row.ns),
        numbers.UNKNOWN if row.spread_ns is None else f"+/-{numbers.ns(row.spread_ns)}",
        numbers.signed_ns(row.overhead_ns),
        numbers.UNKNOWN if row.overhead_ratio is None else f"{row.overhead_ratio:.2f}x",
    )
