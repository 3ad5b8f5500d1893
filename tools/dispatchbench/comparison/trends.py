"""Means across cases, commit by commit. ``render/history.js`` does the same for the page."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .timeline import Timeline, Values


@dataclass(frozen=True)
class Trend:
    """What a line is the mean of."""

    name: str
    formula: str
    kind: Literal["since_base", "ratio", "difference"]
    pairs: list[tuple[str, str, str]]
    """The two cases in the formula's order, and the one that a filter is put to."""


@dataclass(frozen=True)
class Line:
    trend: Trend
    values: Values
    cases: list[int]
    records: list[int]


def eager_id(case: str) -> str:
    return "/".join(case.split("/")[:3])


def speedups(cases: Collection[str], chosen: Collection[str]) -> list[Trend]:
    """The three are always there, though one may have no cases. Thunder is there if it ran."""
    eager = list(dict.fromkeys(eager_id(case) for case in cases if eager_id(case) in chosen))
    quantised = [case for case in eager if _operand(case) == "quantised"]
    trends = [
        ("eager", "eager at the base commit / eager now", [(c, c, c) for c in eager]),
        ("compiled", "eager / compiled, at the same commit", _under("compile", eager)),
        (
            "quantised",
            "plain compiled / quantised compiled, at the same commit",
            [(f"{_plain(case)}/compile", f"{case}/compile", case) for case in quantised],
        ),
        ("thunder", "eager / Thunder, at the same commit", _under("thunder", eager)),
    ]
    return [
        Trend(name, formula, "since_base" if name == "eager" else "ratio", present)
        for name, formula, pairs in trends
        if (present := [p for p in pairs if p[0] in cases and p[1] in cases]) or name != "thunder"
    ]


def overheads(cases: Collection[str], chosen: Collection[str]) -> Iterator[Trend]:
    """For each operand, in ns and as a ratio."""
    usable = [c for c in cases if c in chosen and c != _plain(c) and _plain(c) in cases]
    for operand in sorted(set(map(_operand, usable))):
        pairs = [(case, _plain(case), case) for case in usable if _operand(case) == operand]
        yield Trend(operand, f"{operand} - plain Tensor, in ns", "difference", pairs)
        yield Trend(operand, f"{operand} / plain Tensor", "ratio", pairs)


def _under(executor: str, eager: list[str]) -> list[tuple[str, str, str]]:
    return [(case, f"{case}/{executor}", case) for case in eager]


def _operand(case: str) -> str:
    return case.split("/")[1]


def _plain(case: str) -> str:
    call, _, device = case.split("/")
    return f"{call}/tensor/{device}"


def draw(trend: Trend, timeline: Timeline, base: int | None, length: int) -> Line:
    """``base`` is the base commit's place."""
    first, second = (
        np.array([timeline.ns[pair[side]] for pair in trend.pairs]).reshape(-1, length)
        for side in (0, 1)
    )
    if trend.kind == "difference":
        values = steady_mean(first - second)
    elif trend.kind == "ratio":
        values = np.exp(steady_mean(np.log(first / second)))
    elif base is None:
        values = np.full(length, np.nan)
    else:
        level = steady_mean(np.log(first), base)
        values = np.exp(level[base] - level)

    present = ~np.isnan(first + second + values)
    records = np.zeros(length, np.int64)
    for pair, row in zip(trend.pairs, present, strict=True):
        records += row * sum(timeline.records[case] for case in set(pair[:2]))
    return Line(trend, values, present.sum(axis=0).tolist(), records.tolist())


def steady_mean(rows: Values, anchor: int | None = None) -> Values:
    """The mean of each column, unmoved by rows that come and go.

    It is the plain mean at ``anchor``, by default the last of the fullest columns. From there on it
    moves as the rows that are present do, and an absent row is taken to move with it. So where no
    row is missing it is the plain mean. A column that has no row in common with those nearer the
    anchor is a gap.
    """
    present = ~np.isnan(rows)
    means = np.full(rows.shape[1], np.nan)
    if anchor is None:
        anchor = len(means) - 1 - int(np.argmax(present.sum(axis=0)[::-1]))
    if not present[:, anchor].any():
        return means
    for columns in (range(anchor, len(means)), range(anchor, -1, -1)):
        last = rows[:, anchor]
        level = np.nanmean(last)
        for column in columns:
            moves = rows[:, column] - last
            if (known := moves[~np.isnan(moves)]).size:
                level += known.mean()
                last = np.where(present[:, column], rows[:, column], last + known.mean())
                means[column] = level
    return means
