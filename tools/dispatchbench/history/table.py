"""The short table of ``dispatchbench history``."""

import math

from ..base.text import code, count
from ..render import numbers
from ..render.blocks import Block, Heading, Name, Paragraph, Table
from .model import History, View
from .steps import Step
from .timeline import Setting
from .trends import Line

_MOST_COMMITS = 12
_MOST_STEPS = 20
_MOST_CHARACTERS = 50


def history_table(history: History) -> list[Block]:
    blocks: list[Block] = list(history.notices)
    for view in history.views:
        places = sorted({place for points in view.timeline.points.values() for place in points})
        blocks.append(Heading(f"{_setting(view.timeline.setting)}: {count(len(places), 'commit')}"))
        blocks += _speedups(history, view, places) + _overheads(history, view, places)
        blocks += _steps(history, view.steps)
    return blocks


def _setting(setting: Setting) -> str:
    machine, python, package, device = map(code, setting)
    return f"{package} on {machine}, {device}, Python {python}"


def _speedups(history: History, view: View, places: list[int]) -> list[Block]:
    # Its gaps are shown only if there is room for them all.
    every = list(range(places[0], places[-1] + 1))
    every = every if len(every) <= _MOST_COMMITS else places
    shown = sorted({*every[-_MOST_COMMITS:], *([] if view.base is None else [view.base])})
    rows = [
        (
            Name(history.commits[place].label),
            Name(subject[:_MOST_CHARACTERS]) if (subject := history.commits[place].subject) else "",
            *(_ratio(line, place) for line in view.speedups),
            f"{sum(view.timeline.records[case][place] for case in view.chosen):,}",
        )
        for place in shown
    ]
    columns = [f"({number})" for number, _ in enumerate(view.speedups, 1)]
    key = [f"{n} {line.trend.formula}" for n, line in zip(columns, view.speedups, strict=True)]
    legend = f"Geometric means over cases; above 1 is faster. {'; '.join(key)}."
    if view.base is not None:
        legend += f" The base is {code(history.commits[view.base].label)}."
    if left_out := len(set(every) - set(shown)):
        legend += f" The page and the JSON have {count(left_out, 'more commit')}."
    header = ("commit", "subject", *columns, "records")
    return [Paragraph(legend), Table(header, "<<" + ">" * (len(columns) + 1), rows)]


def _overheads(history: History, view: View, places: list[int]) -> list[Block]:
    ends = list(dict.fromkeys([places[0] if view.base is None else view.base, places[-1]]))
    rows = [
        (
            Name(ns.trend.name),
            *(cell for place in ends for cell in (_signed(ns, place), _ratio(ratio, place))),
        )
        for ns, ratio in zip(view.overheads[::2], view.overheads[1::2], strict=True)
    ]
    labels = [code(history.commits[place].label) for place in ends]
    header = ("operand", *("ns then", "ratio then") * (len(ends) - 1), "ns", "ratio")
    legend = f"Overhead over a plain Tensor, at {' and at '.join(labels)}:"
    return [Paragraph(legend), Table(header, "<" + ">>" * len(ends), rows)] if rows else []


def _steps(history: History, steps: list[Step]) -> list[Block]:
    if not steps:
        return [Paragraph("No lasting step.")]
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
    more = f", of which these {len(largest)} are the largest" * (len(steps) > len(largest))
    table = Table(("step at", "since", "case", "before", "after", "%"), "<<<>>>", rows)
    return [Paragraph(f"{count(len(steps), 'lasting step')}{more}, in normalised ns:"), table]


def _ratio(line: Line, place: int) -> str:
    return numbers.UNKNOWN if math.isnan(value := line.values[place]) else f"{value:.2f}x"


def _signed(line: Line, place: int) -> str:
    return numbers.signed(None if math.isnan(value := float(line.values[place])) else value)
