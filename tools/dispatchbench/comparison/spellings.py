"""Comparing statements with each other on one side, in the same pairs that compare two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..base.case_id import CaseId
from ..base.text import code
from ..base.units import Unit, with_unit
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.reasons import reasons_table
from ..targets.side import Side, sized_alike
from ..verdicts.model import CaseChange
from ..verdicts.verdict import Margin
from .metrics.cost import Instrument, Measurement, Watch


@dataclass(frozen=True)
class Spelling:
    statement: str
    change: CaseChange
    """Its base is the first statement."""

    @property
    def ratios(self) -> list[float | None]:
        """Its cost as a multiple of the first statement's, and the ends of that interval."""
        change = self.change
        differences = (change.delta, change.low, change.high)
        return [None if d is None or not change.base else 1 + d / change.base for d in differences]

    def to_json(self, unit: Unit) -> dict[str, Any]:
        fields = {name: getattr(self.change, name) for name in ("id", "verdict", "reason")}
        costs = {name: getattr(self.change, name) for name in ("base", "head", "delta")}
        return {
            **fields,
            "statement": self.statement,
            **dict(zip(("ratio", "ratio_low", "ratio_high"), self.ratios, strict=True)),
            **with_unit(costs, {name: f"{name}_{{}}" for name in costs}, unit),
        }


def measure(
    side: Side, ids: Sequence[str], instrument: Instrument, watch: Watch
) -> tuple[list[Spelling], Measurement]:
    """Compare each later statement with the first, which the base runs under the later one's id."""
    first, *others = ids
    given = {each["name"]: each for each in side.launcher.own_cases["statements"]}
    baseline, infos = given[CaseId.parse(first).call], side.cases
    renamed = [{**baseline, "name": c.call, "device": c.device} for c in map(CaseId.parse, others)]
    base = replace(
        side,
        launcher=replace(side.launcher, own_cases={"statements": renamed}),
        cases={**infos, **{i: replace(infos[i], call_ns=infos[first].call_ns) for i in others}},
    )
    measured = instrument.measure(*sized_alike(base, side), others, watch)
    return [Spelling(infos[i].expression, measured.changes[i]) for i in others], measured


def blocks(first: str, spellings: Sequence[Spelling], margin: Margin, unit: Unit) -> list[Block]:
    document: list[Block] = []
    if timed := [each for each in spellings if each.change.base is not None]:
        base = timed[0].change.base
        rows: list[tuple[str, ...]] = [(Name(first), numbers.whole(base), "1.000x", "", "baseline")]
        header = ("statement", f"{unit}/call", "ratio", "interval", "verdict")
        within = " or ".join(margin.widest([base]).parts(unit))
        caption = (
            f"Each statement took turns with {code(first)}, in pairs of new processes. A ratio "
            f"above 1 is slower, and `unchanged` means surely within {within}."
        )
        rows += (_cells(each, base or 0) for each in timed)
        document += [Table(header, "<>>><", rows), Paragraph(caption)]
    failed = [(s.statement, s.change.reason) for s in spellings if s.change.verdict == "failed"]
    return document + [reasons_table("failed", failed)] * bool(failed)


def _cells(spelling: Spelling, base: float) -> tuple[str, ...]:
    ratio, low, high = spelling.ratios
    assert ratio is not None
    interval = numbers.UNKNOWN if low is None or high is None else f"{low:.3f} to {high:.3f}"
    cost = numbers.whole(base * ratio)
    return Name(spelling.statement), cost, f"{ratio:.3f}x", interval, spelling.change.verdict
