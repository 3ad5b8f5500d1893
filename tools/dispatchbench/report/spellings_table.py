"""The table and the JSON of statements that were compared with the first, on one side."""

from typing import Any

from ..base.text import code
from ..base.units import with_unit
from ..comparison.model import Comparison
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..render.reasons import reasons_table
from ..verdicts.model import Metric

_COSTS = {name: f"{name}_{{}}" for name in ("base", "head", "delta")}


def _ratios(cost: Metric) -> list[float | None]:
    """Return the cost as a multiple of the first statement's, and the ends of that interval."""
    differences = (cost.delta, cost.low, cost.high)
    return [None if d is None or not cost.base else 1 + d / cost.base for d in differences]


def to_json(compared: Comparison) -> list[dict[str, Any]]:
    return [
        {
            "id": case.id,
            "verdict": case.verdict,
            "reason": case.cost.why,
            "statement": compared.head.label(case.id),
            **dict(zip(("ratio", "ratio_low", "ratio_high"), _ratios(case.cost), strict=True)),
            **with_unit({name: getattr(case.cost, name) for name in _COSTS}, _COSTS, compared.unit),
        }
        for case in compared.cases
    ]


def blocks(first: str, compared: Comparison) -> list[Block]:
    document: list[Block] = []
    label, unit = compared.head.label, compared.unit
    if timed := [case for case in compared.cases if case.is_measured]:
        base = timed[0].cost.base
        rows: list[tuple[str, ...]] = [(Name(first), numbers.whole(base), "1.000x", "", "baseline")]
        header = ("statement", f"{unit}/call", "ratio", "interval", "verdict")
        within = " or ".join(compared.margin.widest([base]).parts(unit))
        caption = (
            f"Each statement took turns with {code(first)}, in pairs of new processes. A ratio "
            f"above 1 is slower, and `unchanged` means surely within {within}."
        )
        rows += (_cells(label(case.id), case.cost, base or 0) for case in timed)
        document += [Table(header, "<>>><", rows), Paragraph(caption)]
    failed = [(label(case.id), case.cost.why) for case in compared.having("failed")]
    return document + [reasons_table("failed", failed)] * bool(failed)


def _cells(statement: str, cost: Metric, base: float) -> tuple[str, ...]:
    ratio, low, high = _ratios(cost)
    assert ratio is not None
    interval = numbers.UNKNOWN if low is None or high is None else f"{low:.3f} to {high:.3f}"
    return Name(statement), numbers.whole(base * ratio), f"{ratio:.3f}x", interval, cost.verdict
