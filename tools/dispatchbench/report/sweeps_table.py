"""The tables of size sweeps, in a summary and in the output of `run`."""

from collections.abc import Sequence

from ..base.units import Unit
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..verdicts.sweeps import Finding, Sweep, SweepChange

_WORDS: dict[Finding | None, str] = {
    "steeper": "cost grows faster with size",
    "flatter": "cost grows more slowly with size",
    "costlier": "each item costs more",
    "cheaper": "each item costs less",
    None: "none",
}


def _caption(unit: Unit) -> Paragraph:
    return Paragraph(
        f"The cost of one more item in {unit}, from each size to the next. A cost that is linear "
        "in the size gives equal figures."
    )


def _listed(values: Sequence[float]) -> str:
    return ", then ".join(map(numbers.whole, values))


def _sizes(sizes: Sequence[int]) -> str:
    return " to ".join(map(str, sizes))


def of_one_side(sweeps: Sequence[Sweep], unit: Unit) -> list[Block]:
    rows = [(Name(s.id), _sizes(s.sizes), _listed(s.per_item)) for s in sweeps]
    return [_caption(unit), Table(("sweep", "sizes", "per item"), "<<>", rows)] if rows else []


def of_changes(sweeps: Sequence[SweepChange], unit: Unit) -> list[Block]:
    rows = [
        (
            Name(sweep.id),
            _WORDS[sweep.finding],
            _sizes(sweep.sizes),
            _listed(sweep.base_per_item),
            _listed(sweep.head_per_item),
        )
        for sweep in sweeps
    ]
    header = ("sweep", "finding", "sizes", "base per item", "head per item")
    return [_caption(unit), Table(header, "<<<>>", rows)] if rows else []
