"""The short report that ``dispatchbench history`` prints."""

import math

from ..base.case_id import american
from ..base.text import code, count
from ..render import numbers
from ..render.blocks import Block, Commands, Heading, Name, Paragraph, Table
from .model import History, View
from .steps import LEAST_COMMITS
from .trends import Line

_MOST_COMMITS = 12
_MOST_STEPS = 20
_MOST_CHARACTERS = 50


def history_table(history: History) -> list[Block]:
    blocks: list[Block] = list(history.notices)
    for view in history.views:
        indexes = sorted({index for points in view.timeline.points.values() for index in points})
        machine, python, package, device = map(code, view.timeline.setting)
        setting = f"{package} on {machine}, {device}, Python {python}"
        blocks.append(Heading(f"{setting}: {count(len(indexes), 'commit')}"))
        blocks += _speedups(history, view, indexes) + _overheads(history, view, indexes)
        blocks += _steps(history, view, indexes)
    return blocks


def _speedups(history: History, view: View, indexes: list[int]) -> list[Block]:
    # Commits without results are listed only if the whole range fits in the table.
    every = list(range(indexes[0], indexes[-1] + 1))
    every = every if len(every) <= _MOST_COMMITS else indexes
    shown = sorted({*every[-_MOST_COMMITS:], *([] if view.base is None else [view.base])})
    rows = [
        (
            Name(history.commits[index].label),
            Name(subject[:_MOST_CHARACTERS]) if (subject := history.commits[index].subject) else "",
            *(_ratio(line, index) for line in view.speedups),
            f"{sum(view.timeline.records[case][index] for case in view.chosen):,}",
        )
        for index in shown
    ]
    columns = [f"({number})" for number, _ in enumerate(view.speedups, 1)]
    key = [f"({n}) {american(line.trend.formula)}" for n, line in enumerate(view.speedups, 1)]
    legend = f"Speedups, as geometric means over cases (above 1 is faster): {'; '.join(key)}."
    if view.base is not None:
        legend += f" The base is {code(history.commits[view.base].label)}."
    if left_out := len(set(every) - set(shown)):
        legend += f" The HTML page and the JSON have {count(left_out, 'more commit')}."
    header = ("commit", "subject", *columns, "records")
    return [Paragraph(legend), Table(header, "<<" + ">" * (len(columns) + 1), rows)]


def _overheads(history: History, view: View, indexes: list[int]) -> list[Block]:
    ends = list(dict.fromkeys([indexes[0] if view.base is None else view.base, indexes[-1]]))
    rows = [
        (
            Name(american(ns.trend.name)),
            *(cell for index in ends for cell in (_signed(ns, index), _ratio(ratio, index))),
        )
        for ns, ratio in zip(view.overheads[::2], view.overheads[1::2], strict=True)
    ]
    labels = [code(history.commits[index].label) for index in ends]
    header = ("operand", *("ns then", "ratio then") * (len(ends) - 1), "ns", "ratio")
    legend = f"Overhead over a plain Tensor, at {' and at '.join(labels)}:"
    return [Paragraph(legend), Table(header, "<" + ">>" * len(ends), rows)] if rows else []


def _steps(history: History, view: View, indexes: list[int]) -> list[Block]:
    if len(indexes) < LEAST_COMMITS:
        text = f"Finding steps takes {LEAST_COMMITS} commits. For a verdict on two, use `compare`."
        return [Paragraph(text)]
    if not (steps := view.steps):
        return [Paragraph("No lasting steps were found.")]
    largest = sorted(steps, key=lambda step: -abs(step.share))[:_MOST_STEPS]
    rows = [
        (
            Name(history.commits[step.place].label),
            Name(history.commits[step.previous].label),
            Name(step.case),
            numbers.whole(step.before_ns),
            numbers.whole(step.after_ns),
            numbers.percent(step.after_ns - step.before_ns, step.before_ns),
        )
        for step in sorted(largest, key=lambda step: step.place)
    ]
    more = f" (showing the largest {len(largest)})" * (len(steps) > len(largest))
    command = Commands([history.command(view, largest[0])])
    explain: list[Block] = [Paragraph("To confirm and explain the largest:"), command]
    table = Table(("step at", "since", "case", "before", "after", "%"), "<<<>>>", rows)
    return [
        Paragraph(f"{count(len(steps), 'step')}{more}, in normalized ns:"),
        table,
        *explain,
    ]


def _ratio(line: Line, index: int) -> str:
    return numbers.UNKNOWN if math.isnan(value := line.values[index]) else f"{value:.2f}x"


def _signed(line: Line, index: int) -> str:
    return numbers.signed(None if math.isnan(value := float(line.values[index])) else value)
