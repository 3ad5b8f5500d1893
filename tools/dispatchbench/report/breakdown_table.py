"""The report of ``dispatchbench profile``."""

import math
from collections.abc import Iterator

from ..base.text import code, count, function_and_place
from ..explain.breakdown import STATEMENT, Breakdown, FrameCost, LineCost
from ..profiles.difference import Measure
from ..profiles.table import plain_unit
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.names import shortened

_MOST_CHARACTERS = 70
_COSTS = ("self", "%", "inclusive", "%")


def unit_words(breakdown: Breakdown) -> str:
    return plain_unit(breakdown.unit) + " per call" * breakdown.per_call


def breakdown_report(breakdown: Breakdown, measure: Measure, top: int) -> list[Block]:
    total = breakdown.profile.total
    frames = sorted(breakdown.frames, key=lambda frame: -getattr(frame, measure))
    lines = [(frame.name, line) for frame in frames for line in frame.lines]
    lines.sort(key=lambda each: -getattr(each[1], measure))
    names = shortened([*(frame.name for frame in frames[:top]), *(name for name, _ in lines[:top])])

    blocks: list[Block] = [Paragraph(_totals(breakdown)), *breakdown.notices]
    rows = [(*_cells(frame, total), Name(names[frame.name])) for frame in frames[:top]]
    blocks.append(Table((*_COSTS, "function"), ">>>><", rows))
    if rest := frames[top:]:
        blocks.append(Paragraph(_hidden(len(rest), "other function", sum(f.self for f in rest))))
    if STATEMENT in names:
        text = "is the timed code itself. Native code counts as the self cost of its caller"
        blocks.append(Paragraph(f"{code(STATEMENT)} {text}, unless `--native` recorded it."))
    if lines:
        blocks += _lines(breakdown, lines, names, top)
    return blocks


def _totals(breakdown: Breakdown) -> str:
    total = f"{numbers.weight(breakdown.profile.total)} {unit_words(breakdown)}"
    text = f"{code(breakdown.label)}: {total}."
    if not breakdown.per_call:
        text += " That is the whole recording, because it has no `.timing` file from `record`."
    if samples := breakdown.samples:
        # This is the half-width of a binomial 95% interval at its widest, for a share of one half.
        error = min(98 / math.sqrt(samples), 100)
        text += (
            f" With {count(round(samples), 'sample')}, the sampling error of a share is up to "
            f"{error:.1f} percentage points."
        )
    return text


def _lines(
    breakdown: Breakdown, lines: list[tuple[str, LineCost]], names: dict[str, str], top: int
) -> Iterator[Block]:
    total = breakdown.profile.total
    rows = [(*_cells(line, total), *_line_cells(names[name], line)) for name, line in lines[:top]]
    yield Table((*_COSTS, "line", "code"), ">>>><<", rows)
    parts = []
    if rest := lines[top:]:
        parts.append(_hidden(len(rest), "other line", sum(line.self for _, line in rest)))
    if not math.isclose(placed := sum(line.self for _, line in lines), total):
        parts.append(f"A self cost of {numbers.weight(total - placed)} has no line number.")
    if parts:
        yield Paragraph(" ".join(parts))


def _cells(cost: FrameCost | LineCost, total: float) -> Iterator[str]:
    for weight in (cost.self, cost.inclusive):
        yield from (numbers.weight(weight), f"{weight / total:.1%}")


def _line_cells(name: str, line: LineCost) -> tuple[Name, Name]:
    """Return a line's place, and its source or else the name of its function."""
    function, place = function_and_place(name)
    text = line.text or function
    text = text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 3] + "..."
    return Name(f"{place or function}:{line.line}"), Name(text)


def _hidden(number: int, noun: str, cost: float) -> str:
    return f"{count(number, noun)}: {numbers.weight(cost)} self cost in total."
