"""The parts of the summary that only instruction counts have."""

from collections.abc import Iterator, Sequence

from ..base.text import count
from ..profiles.frames import FrameChange
from ..render import numbers
from ..render.blocks import Block, Details, Name, Paragraph, Table
from ..render.names import shortened
from ..verdicts.model import CaseChange, largest_first

NOT_TIME = (
    "Instructions are not time: `slower` means more instructions, and cache misses and waits are "
    "not counted."
)
_MOST_FRAMES = 4
_MOST_CASES = 3


def explanation(cases: Sequence[CaseChange]) -> list[Block]:
    """List the changed functions. The largest changes show their cause best, so are not folded."""
    ordered = largest_first(cases)
    blocks = _tables(ordered[:_MOST_CASES])
    if rest := ordered[_MOST_CASES:]:
        blocks.append(Details(f"Functions for {count(len(rest), 'more case')}", _tables(rest)))
    return blocks


def _tables(cases: Sequence[CaseChange]) -> list[Block]:
    rows = [row for case in cases for row in _rows(case.id, case.frames or ())]
    lead = "Native functions that changed, in self instructions per call:"
    return bytecode_table(cases) + _table(rows, "instructions", lead)


def bytecode_table(cases: Sequence[CaseChange]) -> list[Block]:
    rows = [row for case in cases for row in _rows(case.id, case.bytecodes or ())]
    return _table(rows, "bytecodes", "Python functions that changed, in self bytecodes per call:")


def _table(rows: list[tuple[str, ...]], unit: str, lead: str) -> list[Block]:
    header = ("case", "frame", f"base {unit}", f"head {unit}", "change")
    return [Paragraph(lead), Table(header, "<<>>>", rows)] if rows else []


def _rows(case: str, frames: Sequence[FrameChange]) -> Iterator[tuple[str, ...]]:
    """Yield rows for the top findings, and one for the rest so that the changes add up."""
    shown = [frame for frame in frames if frame.finding][:_MOST_FRAMES]
    names = shortened(frame.name for frame in shown)
    rows: list[tuple[str, float, float]] = [
        (Name(names[frame.name]), frame.base_self, frame.head_self) for frame in shown
    ]
    if others := [frame for frame in frames if frame not in shown and frame.self_change]:
        base, head = sum(f.base_self for f in others), sum(f.head_self for f in others)
        rows.append((count(len(others), "other changed function"), base, head))
    for number, (name, base, head) in enumerate(rows):
        costs = numbers.whole(base), numbers.whole(head), numbers.signed(head - base)
        yield ("" if number else Name(case), name, *costs)
