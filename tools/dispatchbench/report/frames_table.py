"""The summary's tables of the Python functions behind a change."""

from collections.abc import Iterator, Sequence

from ..base.text import code, function_and_place
from ..comparison.model import Comparison
from ..profiles.frames import FrameChange
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..verdicts.model import CaseChange
from .causes_table import frame_text

_MOST_FRAMES = 6
_STATUSES = {"new": "newly called", "removed": "no longer called"}


def details(comparison: Comparison) -> Iterator[Block]:
    """Give the functions of each profiled case, but only once for each cause."""
    repeats = {c for each in comparison.shared_frames for c in each.cases if c not in each.profiled}
    for case in (c for c in comparison.cases if not c.explanation and c.id not in repeats):
        if frames := [frame for frame in case.frames or () if frame.finding][:_MOST_FRAMES]:
            yield Paragraph(f"Each function's own cost in {code(case.id)}, without its callees:")
            yield _frames_table(case, frames, comparison.unit)
        elif rows := [
            (Name(each.name), _calls(each.base_calls, each.head_calls))
            for each in case.functions or ()
            if each.base_calls != each.head_calls
        ]:
            yield Paragraph(f"{code(case.id)} calls these functions more or less often:")
            yield Table(("function", "calls"), "<<", rows[:_MOST_FRAMES])


def calls_in_words(frame: FrameChange) -> str:
    if frame.status or frame.moved_from or frame.base_calls == frame.head_calls:
        return _STATUSES.get(frame.status or "", "")
    base, head = (numbers.weight(calls or 0) for calls in (frame.base_calls, frame.head_calls))
    return f"whose calls went from {base} to {head}"


def _frames_table(case: CaseChange, frames: Sequence[FrameChange], unit: str) -> Table:
    rows = [
        (
            " ".join(filter(None, [frame_text(frame.name), _note(frame, unit)])),
            _calls(frame.base_calls, frame.head_calls),
            *_costs(frame.base_self, frame.head_self),
        )
        for frame in frames
    ]
    # The rest is taken from the rounded numbers, so that the columns add up as they are printed.
    base = round(case.cost.base or 0) - sum(round(frame.base_self) for frame in frames)
    head = round(case.cost.head or 0) - sum(round(frame.head_self) for frame in frames)
    change = round(case.cost.delta or 0) - sum(round(frame.self_change) for frame in frames)
    rest = (
        "all other functions",
        "",
        *map(numbers.whole, (max(base, 0), max(head, 0))),
        numbers.signed(change),
    )
    return Table(("function", "calls", *_headings(unit)), "<<>>>", [*rows, rest])


def _note(frame: FrameChange, unit: str) -> str:
    if frame.moved_from:
        source = code(function_and_place(frame.moved_from)[0])
        return f"({numbers.whole(frame.moved)} {unit} moved from {source})"
    return f"({_STATUSES[frame.status]})" if frame.status else ""


def _headings(unit: str) -> list[str]:
    return [f"{name} {unit}" for name in ("base", "head", "change")]


def _costs(base: float, head: float) -> tuple[str, str, str]:
    return numbers.whole(base), numbers.whole(head), numbers.signed(head - base)


def _calls(base: float | None, head: float | None) -> str:
    if base is None or head is None:
        return ""
    return numbers.weight(head) + f", was {numbers.weight(base)}" * (base != head)
