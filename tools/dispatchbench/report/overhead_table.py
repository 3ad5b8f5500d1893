"""The table that ``dispatchbench run`` prints."""

from collections import Counter
from collections.abc import Sequence

from ..base.notices import Notice
from ..base.text import code, count
from ..base.units import Unit
from ..comparison.overhead import Overhead
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.reasons import reasons_table
from ..targets.provenance import Provenance
from ..verdicts.sweeps import Sweep
from . import sweeps_table, types_table
from .details import describe_build

_SOURCE = {
    "ns": "Raw times, from",
    "instructions": "Instructions are not time. Each count is the minimum of up to",
}


def overhead_table(
    side: Provenance,
    rows: list[Overhead],
    calls: int,
    blocks: int,
    notices: list[Notice],
    unit: Unit = "ns",
    sweeps: Sequence[Sweep] = (),
) -> list[Block]:
    document: list[Block] = [
        build_line(side),
        *notices,
        *types_table.not_constructed(side.package, side.types or ()),
    ]
    if timed := [row for row in rows if row.status == "ok"]:
        header = ("case", f"{unit}/call", "spread", f"overhead {unit}", "ratio")
        caption = (
            f"{_SOURCE.get(unit, 'From')} {count(blocks, 'block')} of {count(calls, 'call')}. "
            "The spread is half the interquartile range. Overhead is relative to a plain Tensor."
        )
        document += [Table(header, "<>>>>", list(map(_cells, timed))), Paragraph(caption)]
    document += sweeps_table.of_one_side(sweeps, unit)
    if failed := [(row.id, row.reason) for row in rows if row.status == "failed"]:
        document.append(reasons_table("failed", failed))
    for reason, number in Counter(row.reason for row in rows if row.status == "skipped").items():
        document.append(Paragraph(f"Skipped {count(number, 'case')}: {reason}."))
    return document


def build_line(side: Provenance) -> Paragraph:
    target = "" if side.kind == "installed" else f"{code(side.name)} on "
    return Paragraph(f"{target}{describe_build(side)}")


def _cells(row: Overhead) -> tuple[str, ...]:
    return (
        Name(row.id),
        numbers.whole(row.cost),
        numbers.UNKNOWN if row.spread is None else f"+/-{numbers.whole(row.spread)}",
        numbers.signed(row.overhead),
        numbers.UNKNOWN if row.overhead_ratio is None else f"{row.overhead_ratio:.2f}x",
    )
