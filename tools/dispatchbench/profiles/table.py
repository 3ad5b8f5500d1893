"""The text of ``dispatchbench diff``."""

from itertools import groupby

from ..base.text import code, count
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.names import shortened
from .difference import CallerPath, Difference, Measure, Row

_NOISE = "~"
_FIRST_CALLERS, _LAST_CALLERS = 2, 6


def unit_words(difference: Difference) -> str:
    if difference.unit == "ns":
        return "ns per call"
    # A file can name any unit at all.
    words = difference.weights_in
    words = words if words.replace(" ", "").isalpha() and words.isascii() else "counts"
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
        blocks.append(Paragraph(f"{count(rest, 'other frame')}: {change} self change in all."))
    if shown[0].errors:
        blocks.append(Paragraph(_noise(difference)))
    if path and len(path.frames) > 1:
        blocks += _path(shown[0], measure, path, callers, names)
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
            " These are shares, with the base scaled to the head's total, so a frame that did not "
            "change falls when another grows."
        )
    if difference.files != (1, 1):
        text += " Each is a mean, of {} base and {} head files.".format(*difference.files)
    if difference.unfocused:
        left_out = " and ".join(map(numbers.weight, difference.unfocused))
        text += f" The focus leaves out another {left_out}."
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
        return f"{code(_NOISE)} marks a change within the noise, that between the files included."
    return (
        f"{code(_NOISE)} marks a change within sampling noise. Two runs differ by more than that: "
        "several files a side show how much."
    )


def _callers(path: CallerPath) -> list[tuple[str, int]]:
    """Each frame and how often it repeats. No name stands for so many frames left out."""
    callers = [(name, len(list(repeats))) for name, repeats in groupby(path.frames)]
    middle = callers[_FIRST_CALLERS:-_LAST_CALLERS]
    if len(middle) > 1:
        callers[_FIRST_CALLERS:-_LAST_CALLERS] = [("", sum(times for _, times in middle))]
    return callers


def _path(
    row: Row,
    measure: Measure,
    path: CallerPath,
    callers: list[tuple[str, int]],
    names: dict[str, str],
) -> list[Block]:
    part, whole = (numbers.weight(change, "+") for change in (path.change, row.changes[measure]))
    rows = [
        (Name(names[name]), f"{times:,} times" if times > 1 else "")
        if name
        else (f"({count(times, 'frame')} more)", "")
        for name, times in callers
    ]
    return [
        Paragraph(f"The first frame's {measure} change is {whole}, and by this path {part}:"),
        Table(("from the root", ""), "<<", rows, header_in_text=False),
    ]
