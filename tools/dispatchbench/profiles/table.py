"""The report of ``dispatchbench diff``."""

from itertools import groupby

from ..base.text import code, count
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.names import shortened
from .difference import CallerPath, Difference, Measure, Row

_NOISE = "~"
_FIRST_CALLERS, _LAST_CALLERS = 2, 6


def plain_unit(words: str) -> str:
    """A unit comes from a file, so it is shown only if it consists of plain words."""
    return words if words.replace(" ", "").isalpha() and words.isascii() else "counts"


def unit_words(difference: Difference) -> str:
    if difference.unit == "ns":
        return "ns per call"
    words = plain_unit(difference.weights_in)
    return f"normalized {words}" if difference.unit == "normalized" else words


def frames_report(difference: Difference, measure: Measure, top: int) -> list[Block]:
    blocks: list[Block] = [Paragraph(_totals(difference)), *difference.notices]
    if not (ranked := difference.ranked(measure)):
        return [*blocks, Paragraph(f"No change in {count(len(difference.rows), 'frame')}.")]

    shown = ranked[:top]
    path = difference.caller_path(shown[0], measure) if shown[0].changes[measure] else None
    callers = _callers(path) if path else []
    names = shortened([*(row.frame.name for row in shown), *(name for name, _ in callers if name)])
    header = ("self change", "+/-", "base", "head", "inclusive change", "base", "head", "", "frame")
    cells = [_cells(row, names[row.frame.name]) for row in shown]
    blocks.append(Table(header, ">>>>>>><<", cells))
    if rest := len(difference.rows) - len(shown):
        change = numbers.weight(sum(row.changes["self"] for row in ranked[top:]), "+")
        blocks.append(Paragraph(f"{count(rest, 'other frame')}: {change} self change in total."))
    if shown[0].errors:
        blocks.append(Paragraph(_noise(difference)))
    if path and len(path.frames) > 1:
        total, part = (numbers.weight(c, "+") for c in (shown[0].changes[measure], path.change))
        text = f"The top frame's {measure} change is {total}. This call path accounts for {part}:"
        blocks += [Paragraph(text), _path_table(callers, names)]
    return blocks


def _totals(difference: Difference) -> str:
    base, head = difference.base.total, difference.head.total
    change = f"{numbers.weight(head - base, '+')}, {numbers.percent(head - base, base)}"
    text = (
        f"In {unit_words(difference)}: base {numbers.weight(base)}, head {numbers.weight(head)} "
        f"({change})."
    )
    if difference.unit == "normalized":
        text += (
            " These are shares: the base is scaled to the head's total, so an unchanged frame "
            "appears to shrink when another grows."
        )
    if difference.files != (1, 1):
        text += " These are the means of {} base and {} head files.".format(*difference.files)
    if difference.unfocused:
        base_rest, head_rest = map(numbers.weight, difference.unfocused)
        text += f" `--focus` excludes another {base_rest} in base and {head_rest} in head."
    return text


def _cells(row: Row, name: str) -> tuple[str, ...]:
    def change(measure: Measure) -> str:
        marked = row.changes[measure] and row.within_noise(measure)
        return numbers.weight(row.changes[measure], "+") + (f" {_NOISE}" if marked else "  ")

    return (
        change("self"),
        numbers.weight(row.errors["self"]) if row.errors else numbers.UNKNOWN,
        numbers.weight(row.frame.base_self),
        numbers.weight(row.frame.head_self),
        change("inclusive"),
        numbers.weight(row.frame.base_inclusive),
        numbers.weight(row.frame.head_inclusive),
        row.frame.status or "",
        Name(name),
    )


def _noise(difference: Difference) -> str:
    if difference.files != (1, 1):
        return f"{code(_NOISE)} marks a change within the noise, including that between files."
    return (
        f"{code(_NOISE)} marks a change within sampling noise. Two runs usually differ by more "
        "than that. Pass several files per side to see how much."
    )


def _callers(path: CallerPath) -> list[tuple[str, int]]:
    """Return each frame and its repeat count. An empty name represents the omitted frames."""
    callers = [(name, len(list(repeats))) for name, repeats in groupby(path.frames)]
    middle = callers[_FIRST_CALLERS:-_LAST_CALLERS]
    if len(middle) > 1:
        callers[_FIRST_CALLERS:-_LAST_CALLERS] = [("", sum(times for _, times in middle))]
    return callers


def _path_table(callers: list[tuple[str, int]], names: dict[str, str]) -> Table:
    rows = [
        (Name(names[name]), f"{times:,} times" if times > 1 else "")
        if name
        else (f"({count(times, 'more frame')})", "")
        for name, times in callers
    ]
    return Table(("from the root", ""), "<<", rows, header_in_text=False)
