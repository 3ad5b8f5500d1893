"""Trials. A trial holds the measurements of one case by one process pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...base.json_files import dump_json, field_of, load_json
from ...base.storage import write_text
from ...verdicts.statistics import middle_mean, variance_of_middle_mean

# A coarse clock can time a block as zero, so times are raised to this before any division.
_LEAST_NS = 0.01
# A statement that does next to nothing is still taken to cost this share of the loop around it.
_LEAST_SHARE_OF_STATEMENT = 0.25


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


@dataclass(frozen=True)
class Trial:
    case: str
    pair: int
    core: int | None
    seed: int
    """The pair's seed, which determines its hash seed and all of its random orders."""
    calls: int
    """The number of calls in a block."""
    order: str
    """Each round has one letter: `b` if base went first, and `h` if head did."""
    base_ns: list[list[float]]
    """The time per call, by round and then by block."""
    head_ns: list[list[float]]
    totals_ns: list[list[float]] | None = None
    """The total times of base and head in each repeat. All repeats have equally many rounds."""
    forks: int = 0
    """How many of the repeats ran in a new fork."""
    same_code: bool = False
    """Whether a call ran the same bytecode on the same binaries, on both sides."""
    reference: str | None = None
    reference_ns: float | None = None
    """The reference workload's name, and its calibrated time."""
    base_ratio: float | None = None
    """The base's time as a multiple of the reference workload's."""
    head_ratio: float | None = None
    """The head's multiple, which is measured only if it runs a different Python."""
    loop_share: float = 0.0
    """The share of the base's time that the loop itself takes. Estimates leave that time out."""

    @property
    def statement_share(self) -> float:
        return max(1 - self.loop_share, _LEAST_SHARE_OF_STATEMENT)

    def raw_ns(self, side: str) -> float:
        """Return the typical time per call of "base" or "head", without normalization."""
        blocks = np.maximum(self.base_ns if side == "base" else self.head_ns, _LEAST_NS)
        return float(np.median(np.median(blocks, axis=1)))

    @cached_property
    def estimate(self) -> Estimate:
        base, head = (np.maximum(side, _LEAST_NS) for side in (self.base_ns, self.head_ns))
        totals = np.maximum(self.totals_ns or [[base.sum(), head.sum()]], _LEAST_NS)
        repeats = (np.split(side, len(totals)) for side in (base, head))
        typical = list(map(typical_log, *repeats))
        by_totals = list(np.log(totals[:, 1] / totals[:, 0]))
        normalized_ns = (self.base_ratio or 0) * (self.reference_ns or 0)
        share = self.statement_share

        def without_loop(change: float) -> float:
            return max(change / share, _LEAST_NS - 1) if share < 1 else change

        return Estimate(
            base_ns=share * (normalized_ns or self.raw_ns("base")),
            typical=without_loop(float(np.expm1(middle_mean(typical)))),
            mean=without_loop(float(totals[:, 1].sum() / totals[:, 0].sum() - 1)),
            typical_variance=variance_of_middle_mean(typical) / share**2,
            mean_variance=variance_of_middle_mean(by_totals) / share**2,
            same_code=self.same_code,
        )


def typical_log(base_ns: ArrayLike, head_ns: ArrayLike) -> float:
    """Return the median over the rounds of log(head / base), using each round's median block."""
    base, head = (np.median(np.maximum(side, _LEAST_NS), axis=1) for side in (base_ns, head_ns))
    return float(np.median(np.log(head / base)))


def save(path: Path, trials: Sequence[Trial]) -> None:
    rows = [{k: v for k, v in vars(trial).items() if k != "estimate"} for trial in trials]
    write_text(path, dump_json({"trials": rows}, indent=None))


def load(path: Path) -> list[Trial]:
    return load_json(path, "a samples file", lambda data: field_of(data, "trials", list[Trial]))
