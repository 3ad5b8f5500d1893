"""Reducing a trial's blocks to one estimate of the change."""

from dataclasses import dataclass

import numpy as np

from ..instruments.timing.trials import LEAST_NS, Trial, typical_log
from .statistics import middle_mean, variance_of_middle_mean


@dataclass(frozen=True)
class Estimate:
    """A trial's result. Changes are shares of the base time, so the machine's speed cancels out."""

    base_ns: float
    typical: float
    """The change in the medians, which interrupts and other processes do not affect."""
    mean: float
    """The change in the totals, which also include costs that only some calls pay."""
    typical_variance: float = 0.0
    mean_variance: float = 0.0
    """Both variances are of the log ratio, and come from the noise among the pair's repeats."""
    same_code: bool = False
    imported: int | None = None
    """The import that its pair has in common with others, if any."""


def estimate_of(trial: Trial) -> Estimate:
    base, head = (np.maximum(side, LEAST_NS) for side in (trial.base_ns, trial.head_ns))
    totals = np.maximum(trial.totals_ns or [[base.sum(), head.sum()]], LEAST_NS)
    repeats = (np.split(side, len(totals)) for side in (base, head))
    typical = list(map(typical_log, *repeats))
    by_totals = list(np.log(totals[:, 1] / totals[:, 0]))
    normalized_ns = (trial.base_ratio or 0) * (trial.reference_ns or 0)
    share = trial.statement_share

    def without_loop(change: float) -> float:
        return max(change / share, LEAST_NS - 1) if share < 1 else change

    return Estimate(
        base_ns=share * (normalized_ns or trial.raw_ns("base")),
        typical=without_loop(float(np.expm1(middle_mean(typical)))),
        mean=without_loop(float(totals[:, 1].sum() / totals[:, 0].sum() - 1)),
        typical_variance=variance_of_middle_mean(typical) / share**2,
        mean_variance=variance_of_middle_mean(by_totals) / share**2,
        same_code=trial.same_code,
        imported=trial.imported,
    )
