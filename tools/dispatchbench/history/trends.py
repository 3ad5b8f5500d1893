"""Means across cases at each commit. ``history.js`` computes the same means for the page."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..base.case_id import CaseId
from .timeline import Timeline, Values


@dataclass(frozen=True)
class Trend:
    """The definition of one line in a chart. Scripts may rely on ``name`` and ``formula``."""

    name: str
    formula: str
    kind: Literal["since_base", "ratio", "difference"]
    pairs: list[tuple[str, str, str]]
    """Each item has the formula's two cases, and then the case that filters are applied to."""


@dataclass(frozen=True)
class Line:
    trend: Trend
    values: Values
    cases: list[int]
    records: list[int]


def eager_id(case: str) -> str:
    return _run_by("eager", case)


def speedups(cases: Collection[str], chosen: Collection[str]) -> list[Trend]:
    """Return the three standard speedups, even if empty, and Thunder's if it ran."""
    eager = list(dict.fromkeys(eager_id(case) for case in cases if eager_id(case) in chosen))
    quantized = [case for case in eager if _operand(case) == "quantised"]
    by_compiling = [(c, _run_by("compile", c), c) for c in eager]
    by_quantizing = [(_run_by("compile", _plain(c)), _run_by("compile", c), c) for c in quantized]
    by_thunder = [(c, _run_by("thunder", c), c) for c in eager]
    trends = [
        ("eager", "eager at the base commit / eager now", [(c, c, c) for c in eager]),
        ("compiled", "eager / compiled, at the same commit", by_compiling),
        ("quantised", "plain compiled / quantised compiled, at the same commit", by_quantizing),
        ("thunder", "eager / Thunder, at the same commit", by_thunder),
    ]
    return [
        Trend(name, formula, "since_base" if name == "eager" else "ratio", present)
        for name, formula, pairs in trends
        if (present := [p for p in pairs if p[0] in cases and p[1] in cases]) or name != "thunder"
    ]


def overheads(cases: Collection[str], chosen: Collection[str]) -> Iterator[Trend]:
    """Yield each operand's overhead over a plain Tensor, first in ns and then as a ratio."""
    usable = [c for c in cases if c in chosen and c != _plain(c) and _plain(c) in cases]
    for operand in sorted(set(map(_operand, usable))):
        pairs = [(case, _plain(case), case) for case in usable if _operand(case) == operand]
        yield Trend(operand, f"{operand} - plain Tensor, in ns", "difference", pairs)
        yield Trend(operand, f"{operand} / plain Tensor", "ratio", pairs)


def _operand(case: str) -> str:
    return CaseId.parse(case).operand


def _plain(case: str) -> str:
    return CaseId.parse(case).changed(operand="tensor")


def _run_by(executor: str, case: str) -> str:
    return CaseId.parse(case).changed(executor=executor)


def draw(trend: Trend, timeline: Timeline, base: int | None, length: int) -> Line:
    """Compute a trend's value at each commit. ``base`` is the base commit's index."""
    first, second = (
        np.array([timeline.ns[pair[side]] for pair in trend.pairs]).reshape(-1, length)
        for side in (0, 1)
    )
    if trend.kind == "difference":
        values = steady_mean(first - second)
    elif trend.kind == "ratio":
        values = np.exp(steady_mean(np.log(first / second)))
    else:
        # A case that has no time at the base has no such ratio.
        first = first / (np.nan if base is None else first[:, [base]])
        values = np.exp(-steady_mean(np.log(first)))

    present = ~np.isnan(first + second)
    records = np.zeros(length, np.int64)
    for pair, row in zip(trend.pairs, present, strict=True):
        records += row * sum(timeline.records[case] for case in set(pair[:2]))
    return Line(trend, values, present.sum(axis=0).tolist(), records.tolist())


def steady_mean(rows: Values) -> Values:
    """Average each column over the same rows, so that only a change in a row moves the mean.

    A missing value takes the row's previous value, or else its first. An empty column gives NaN.
    """
    rows = rows[~np.isnan(rows).all(axis=1)]
    present = ~np.isnan(rows)
    columns = np.where(present, np.arange(rows.shape[1]), present.argmax(axis=1, keepdims=True))
    filled = np.take_along_axis(rows, np.maximum.accumulate(columns, axis=1), axis=1)
    return np.where(present.any(axis=0), filled.sum(axis=0) / max(len(rows), 1), np.nan)
