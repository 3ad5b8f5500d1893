"""Estimating the noise in a frame's change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from ..base.student import t_quantile

# The chance that sampling alone makes any frame of a profile stand out.
_ALPHA = 0.05


@dataclass(frozen=True)
class Sampling:
    """How one recording was sampled. ``total`` is in the unit of the comparison."""

    total: float
    samples: float
    rescaled: bool
    """Whether the recording was scaled to a fixed total, so that only its shares are random."""

    @property
    def step(self) -> float:
        """The weight of one sample."""
        return self.total / self.samples

    def variance(self, weight: float) -> float:
        rest = self.total - weight if self.rescaled else self.total
        return max(weight * rest, 0.0) / self.samples


def standard_errors(frames: int) -> float:
    """Return how many standard errors a change must exceed. Among many frames, some exceed 2."""
    return -NormalDist().inv_cdf(_ALPHA / 2 / max(frames, 1))


def sampling_error(
    weights: Sequence[Sequence[float]], runs: Sequence[Sequence[Sampling]], errors: float
) -> float:
    """Bound the change in a frame's mean weight. ``weights`` and ``runs`` are (base, head)."""
    sides = [list(zip(*side, strict=True)) for side in zip(weights, runs, strict=True)]
    both = [*sides[0], *sides[1]]
    # Pooling keeps a frame that a short recording happened to miss from having zero variance there.
    pooled = sum(weight / run.step for weight, run in both) / sum(1 / run.step for _, run in both)
    variance = sum(
        max(run.variance(weight), run.variance(pooled)) / len(side) ** 2
        for side in sides
        for weight, run in side
    )
    # Correct for discrete samples, and for skew if one side's samples weigh more (Cornish-Fisher).
    steps = [max(run.step for run in side) / len(side) for side in runs]
    skew = (errors**2 - 1) / 6 * abs(steps[0] - steps[1])
    return errors * math.sqrt(variance) + skew + max(steps) / 2


def spread_error(base: Sequence[float], head: Sequence[float]) -> float | None:
    """Return half of Welch's 95% interval. A side with one run takes the other's variance."""
    spreads = [(_variance(side), len(side) - 1) for side in (base, head) if len(side) > 1]
    if not spreads:
        return None
    if len(spreads) == 1:
        variance, freedom = spreads[0]
        error = math.sqrt(variance * (1 / len(base) + 1 / len(head)))
        return t_quantile(_ALPHA / 2, freedom) * error
    shares = [(variance / (freedom + 1), freedom) for variance, freedom in spreads]
    if not (total := sum(share for share, _ in shares)):
        return 0.0
    welch = 1 / sum((share / total) ** 2 / freedom for share, freedom in shares)
    return t_quantile(_ALPHA / 2, int(welch + 1e-9)) * math.sqrt(total)


def _variance(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
