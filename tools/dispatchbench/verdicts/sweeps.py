"""The cost per added item in each size sweep, on one side or on two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..base.case_id import split_size
from .growth import change_per_item, per_item
from .model import CaseChange, Metric
from .statistics import Interval

Finding = Literal["steeper", "flatter", "costlier", "cheaper"]


@dataclass(frozen=True)
class Sweep:
    id: str
    sizes: list[int]
    per_item: list[float]
    """The cost of one more item, from each size to the next."""


@dataclass(frozen=True)
class SweepChange:
    id: str
    sizes: list[int]
    base_per_item: list[float]
    head_per_item: list[float]
    finding: Finding | None
    """`steeper` and `flatter` are changes in growth. The others change every item's cost alike."""

    @property
    def growth_changed(self) -> bool:
        return self.finding in ("steeper", "flatter")


def _grouped(ids: Iterable[str]) -> Iterator[tuple[str, list[int], list[str]]]:
    """Yield each sweep that has at least two sizes, with those sizes and their cases."""
    sweeps: dict[str, dict[int, str]] = defaultdict(dict)
    for case in ids:
        sweep, size = split_size(case)
        if size is not None:
            sweeps[sweep][size] = case
    for sweep, cases in sweeps.items():
        if len(cases) > 1:
            yield sweep, sorted(cases), [cases[size] for size in sorted(cases)]


def on_one_side(costs: Mapping[str, float]) -> list[Sweep]:
    return [
        Sweep(sweep, sizes, per_item(sizes, [costs[case] for case in cases]))
        for sweep, sizes, cases in _grouped(costs)
    ]


def sweep_changes(cases: Sequence[CaseChange]) -> list[SweepChange]:
    measured = {case.id: case.cost for case in cases if case.is_measured}
    found = []
    for sweep, sizes, ids in _grouped(measured):
        own = [measured[case] for case in ids]
        base, head = [c.base or 0 for c in own], [c.head or 0 for c in own]
        finding = _finding(sizes, own)
        found.append(
            SweepChange(sweep, sizes, per_item(sizes, base), per_item(sizes, head), finding)
        )
    return found


def _finding(sizes: Sequence[int], cases: Sequence[Metric]) -> Finding | None:
    """A finding needs one at the largest size, so it adds nothing to a report's error rate."""
    intervals = [Interval(c.low, c.high) for c in cases if c.low is not None and c.high is not None]
    if len(intervals) < len(cases):
        return None
    slopes = change_per_item(sizes, intervals)
    first, last = slopes[0], slopes[-1]
    if cases[-1].verdict == "slower" and last.low > 0:
        return "steeper" if last.low > first.high else "costlier"
    if cases[-1].verdict == "faster" and last.high < 0:
        return "flatter" if last.high < first.low else "cheaper"
    return None
