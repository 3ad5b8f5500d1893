"""Each case's time, and its overhead over the same call on a plain Tensor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..targets.side import CaseInfo
from .statistics import middle_mean


@dataclass(frozen=True)
class Overhead:
    id: str
    status: Literal["ok", "skipped", "failed"]
    reason: str | None = None
    ns: float | None = None
    spread_ns: float | None = None
    """Half the distance between the quartiles. One block has none."""
    min_ns: float | None = None
    overhead_ns: float | None = None
    overhead_ratio: float | None = None


def overhead(
    case: CaseInfo, times_ns: Mapping[str, Sequence[float]], failures: Mapping[str, str]
) -> Overhead:
    if case.skip_reason:
        return Overhead(case.id, "skipped", case.skip_reason)
    if case.id in failures:
        return Overhead(case.id, "failed", failures[case.id])
    times = times_ns[case.id]
    ns = middle_mean(times)
    plain_ns = middle_mean(times_ns[case.plain_id]) if case.plain_id in times_ns else None
    lower, upper = np.percentile(times, [25, 75])
    return Overhead(
        case.id,
        "ok",
        ns=ns,
        spread_ns=float(upper - lower) / 2 if len(times) > 1 else None,
        min_ns=min(times),
        overhead_ns=None if plain_ns is None else ns - plain_ns,
        overhead_ratio=ns / plain_ns if plain_ns else None,
    )
