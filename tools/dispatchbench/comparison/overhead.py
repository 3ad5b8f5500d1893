"""Each case's cost, and its overhead over the same call on a plain Tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from ..base.units import Unit, with_unit
from ..targets.side import CaseInfo
from ..verdicts.statistics import middle_mean

_COSTS = {"cost": "{}", "spread": "spread_{}", "least": "min_{}", "overhead": "overhead_{}"}


@dataclass(frozen=True)
class Overhead:
    id: str
    status: Literal["ok", "skipped", "failed"]
    reason: str | None = None
    cost: float | None = None
    spread: float | None = None
    """Half the interquartile range, or None if there is only one block."""
    least: float | None = None
    overhead: float | None = None
    overhead_ratio: float | None = None

    def to_json(self, unit: Unit) -> dict[str, Any]:
        return with_unit(asdict(self), _COSTS, unit)


def overhead(
    case: CaseInfo,
    blocks: Mapping[str, Sequence[float]],
    failures: Mapping[str, str],
    estimate: Callable[[Sequence[float]], float] = middle_mean,
) -> Overhead:
    """Summarize one case. ``blocks`` maps each case to its cost per call in each block."""
    if case.skip_reason:
        return Overhead(case.id, "skipped", case.skip_reason)
    if case.id in failures:
        return Overhead(case.id, "failed", failures[case.id])
    costs = blocks[case.id]
    cost = estimate(costs)
    plain = estimate(blocks[case.plain_id]) if case.plain_id in blocks else None
    lower, upper = np.percentile(costs, [25, 75])
    return Overhead(
        case.id,
        "ok",
        cost=cost,
        spread=float(upper - lower) / 2 if len(costs) > 1 else None,
        least=min(costs),
        overhead=None if plain is None else cost - plain,
        overhead_ratio=cost / plain if plain else None,
    )
