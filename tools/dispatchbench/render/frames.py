"""The table of ``dispatchbench diff``."""

from ..notices import Notice
from ..profiles.diff import FrameChange
from ..text import count
from . import numbers
from .document import Block, Name, Paragraph, Table


def frames_table(
    frames: list[FrameChange],
    totals: tuple[float, float],
    unit: str,
    top: int,
    notices: list[Notice],
) -> list[Block]:
    base, head = totals
    change = f"{numbers.weight(head - base, '+')}, {numbers.percent(head - base, base)}"
    blocks: list[Block] = [
        Paragraph(
            f"In {unit}: base {numbers.weight(base)}, head {numbers.weight(head)} ({change})."
        ),
        *notices,
    ]
    changed = [frame for frame in frames if frame.self_change or frame.inclusive_change]
    if not changed:
        return [*blocks, Paragraph(f"No change in {count(len(frames), 'frame')}.")]
    shown = changed[:top]
    header = ("self change", "base", "head", "inclusive change", "base", "head", "", "frame")
    blocks.append(Table(header, ">>>>>><<", list(map(_cells, shown))))
    if rest := len(frames) - len(shown):
        rest_change = numbers.weight(sum(frame.self_change for frame in changed[top:]), "+")
        blocks.append(Paragraph(f"{count(rest, 'other frame')}: {rest_change} self change in all."))
    return blocks


def _cells(frame: FrameChange) -> tuple[str, ...]:
    return (
        numbers.weight(frame.self_change, "+"),
        numbers.weight(frame.base_self),
        numbers.weight(frame.head_self),
        numbers.weight(frame.inclusive_change, "+"),
        numbers.weight(frame.base_inclusive),
        numbers.weight(frame.head_inclusive),
        "new" if not frame.base_inclusive else "" if frame.head_inclusive else "removed",
        Name(frame.name),
    )
