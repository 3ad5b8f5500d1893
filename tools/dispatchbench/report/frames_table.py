"""The summary's tables of the Python functions and lines behind a change."""

from collections.abc import Iterator, Sequence

from ..base.text import code, count, function_and_place, some
from ..comparison.model import Comparison
from ..profiles.frames import FrameChange, LineChange
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.names import shortened
from ..verdicts.model import CaseChange
from .causes_table import frame_cell

_MOST_FRAMES, _MOST_LINES, _MOST_FUNCTIONS, _MOST_CHARACTERS = 6, 6, 8, 90
# Moved work is listed if it is this share of the change, although it explains none of it.
_MOVED_SHARE = 0.25
# An edited function is named for what it calls if this share of the change lies within it.
_WITHIN_SHARE = 0.5


def split(comparison: Comparison, changed: Sequence[CaseChange]) -> tuple[list[Block], list[Block]]:
    """Return the blocks that explain each cause once, and those of the other profiled cases."""
    repeats = {c for each in comparison.shared_frames for c in each.cases if c not in each.profiled}
    shown, folded = list[Block](), list[Block]()
    for case in changed:
        if not case.explanation and (case.frames is not None or case.functions is not None):
            (folded if case.id in repeats else shown).extend(_case(case, comparison))
    return shown, folded


def _case(case: CaseChange, comparison: Comparison) -> Iterator[Block]:
    unit, change = comparison.unit, abs(case.cost.delta or 0)
    call = f" ({code(case.expression)})" if case.expression not in (None, case.id) else ""
    what = f"{code(case.id)}{call} is {numbers.whole(change)} {unit} {case.verdict}"
    if not any(frame.finding for frame in case.frames or ()):
        why = "no function stands out in its profile" if case.frames else "it has no profile"
        yield Paragraph(f"**{what}, and the cause is not known:** {why}.")
        yield from _traced(case)
        return
    frames = [f for f in case.frames or () if f.finding or (f.moved or 0) >= _MOVED_SHARE * change]
    frames = frames[:_MOST_FRAMES]
    yield Paragraph(f"**Why {what}.** Each function's own cost per call, without its callees:")
    yield _frames_table(case, frames, unit)
    lines = [(f, line) for f in frames if f.finding for line in f.lines if line.finding]
    if lines := sorted(lines, key=lambda each: -abs(each[1].self_change))[:_MOST_LINES]:
        rows = [
            (*_line_cells(f.name, line), *_costs(line.base_self, line.head_self))
            for f, line in lines
        ]
        yield Paragraph("Within those functions, the cost of these lines changed most:")
        yield Table(("line", "in the diff", "source", *_headings(unit)), "<<<>>>", rows)
    if not any(line.status for _, line in lines):
        yield from _edited_caller(case, unit)
    for shared in (each for each in comparison.shared_frames if case.id in each.profiled):
        others = [each for each in shared.cases if each not in shared.profiled]
        yield Paragraph(
            f"{count(len(others), f'other {case.verdict} case')} probably "
            f"{'has' if len(others) == 1 else 'have'} the same cause, through "
            f"{code(function_and_place(shared.name)[0])}: {some(others)}."
        )


def _edited_caller(case: CaseChange, unit: str) -> Iterator[Block]:
    """Lead the reader from time that changed in unedited lines to the edit that runs them."""
    edited = {function.name: function.lines for function in case.functions or () if function.lines}
    callers = [
        frame
        for frame in case.frames or ()
        if frame.name in edited and frame.inclusive_change / (case.cost.delta or 1) >= _WITHIN_SHARE
    ]
    if not callers:
        return
    innermost = min(callers, key=lambda frame: frame.base_inclusive + frame.head_inclusive)
    yield Paragraph(
        f"With its callees, {code(function_and_place(innermost.name)[0])} changed by "
        f"{numbers.signed(innermost.inclusive_change)} {unit}. The case runs these of its "
        "changed lines:"
    )
    lines = [_line_cells(innermost.name, line) for line in edited[innermost.name]]
    yield Table(("line", "in the diff", "source"), "<<<", lines[:_MOST_FUNCTIONS])


def _frames_table(case: CaseChange, frames: Sequence[FrameChange], unit: str) -> Table:
    names = shortened(frame.name for frame in frames)
    rows = [
        (
            " ".join(filter(None, [_quoted(frame.name, names[frame.name]), _note(frame, unit)])),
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


def _quoted(name: str, short: str) -> str:
    cell = frame_cell(name, short)
    return code(cell) if isinstance(cell, Name) else cell


def _note(frame: FrameChange, unit: str) -> str:
    if frame.moved_from:
        source = code(function_and_place(frame.moved_from)[0])
        return f"({numbers.whole(frame.moved)} {unit} moved from {source})"
    return f"({frame.status})" if frame.status else ""


def _headings(unit: str) -> list[str]:
    return [f"{name} {unit}" for name in ("base", "head", "change")]


def _costs(base: float, head: float) -> tuple[str, str, str]:
    return numbers.whole(base), numbers.whole(head), numbers.signed(head - base)


def _calls(base: float | None, head: float | None) -> str:
    if base is None or head is None:
        return ""
    return numbers.weight(head) + f", was {numbers.weight(base)}" * (base != head)


def _line_cells(frame: str, line: LineChange) -> tuple[str, str, str]:
    file = function_and_place(frame)[1].replace("<dispatchbench>", "<statement>")
    text = line.text if len(line.text) <= _MOST_CHARACTERS else f"{line.text[:_MOST_CHARACTERS]}..."
    return Name(f"{file}:{line.head_line or line.base_line}"), line.status or "", Name(text)


def _traced(case: CaseChange) -> Iterator[Block]:
    functions = case.functions or ()
    if differing := [each for each in functions if each.base_calls != each.head_calls]:
        rows = [(Name(f.name), _calls(f.base_calls, f.head_calls)) for f in differing]
        yield Paragraph("It calls these functions more or less often, which may not be the cause:")
        yield Table(("function", "calls"), "<<", rows[:_MOST_FUNCTIONS])
    if lines := [_line_cells(each.name, line) for each in functions for line in each.lines]:
        yield Paragraph("It runs these changed lines:")
        yield Table(("line", "in the diff", "source"), "<<<", lines[:_MOST_FUNCTIONS])
