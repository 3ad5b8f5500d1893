"""What one pair of processes measured of one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...base.json_files import dump_json, load_record
from ...base.storage import write_text
from ...stats.statistics import middle_mean, variance_of_middle_mean

# A coarse clock can read a block as taking no time, and nothing divides by that.
_LEAST_NS = 0.01


@dataclass(frozen=True)
class Estimate:
    """One pair's evidence. A change is a share of the base time, which the machine's speed is
    not in."""

    base_ns: float
    typical: float
    """From medians, which interrupts and other processes do not move."""
    mean: float
    """From totals, which alone hold a cost that comes once in many calls."""
    typical_variance: float = 0.0
    mean_variance: float = 0.0
    """What the noise among the pair's repeats adds to the variance of each logarithm."""
    same_code: bool = False


@dataclass(frozen=True)
class Trial:
    case: str
    pair: int
    core: int | None
    seed: int
    """The pair's: its hash seed and every order in it follow from this."""
    calls: int
    """In one block."""
    order: str
    """For each round, `b` if base took its turn first and `h` if head did."""
    base_ns: list[list[float]]
    """For each round, the time of a call in each of its blocks."""
    head_ns: list[list[float]]
    totals_ns: list[list[float]] | None = None
    """For each repeat, which has an equal part of the rounds: base's and head's total time."""
    forks: int = 0
    """How many of the repeats ran in a new fork."""
    same_code: bool = False
    """Whether a call ran the same bytecode on the same binaries, on both sides."""
    reference: str | None = None
    reference_ns: float | None = None
    """The kind of reference work, and its time at the machine speed that results are given at."""
    base_ratio: float | None = None
    """The base's time as a multiple of the reference work's."""
    head_ratio: float | None = None
    """The same for the head, if it runs another Python."""

    def raw_ns(self, side: str) -> float:
        """The typical call of "base" or "head", at whatever speed the machine then had."""
        blocks = np.maximum(self.base_ns if side == "base" else self.head_ns, _LEAST_NS)
        return float(np.median(np.median(blocks, axis=1)))

    @cached_property
    def estimate(self) -> Estimate:
        base, head = (np.maximum(side, _LEAST_NS) for side in (self.base_ns, self.head_ns))
        totals = np.maximum(self.totals_ns or [[base.sum(), head.sum()]], _LEAST_NS)
        repeats = (np.split(side, len(totals)) for side in (base, head))
        typical = list(map(typical_log, *repeats))
        by_totals = list(np.log(totals[:, 1] / totals[:, 0]))
        normalised_ns = (self.base_ratio or 0) * (self.reference_ns or 0)
        return Estimate(
            base_ns=normalised_ns or self.raw_ns("base"),
            typical=float(np.expm1(middle_mean(typical))),
            mean=float(totals[:, 1].sum() / totals[:, 0].sum() - 1),
            typical_variance=variance_of_middle_mean(typical),
            mean_variance=variance_of_middle_mean(by_totals),
            same_code=self.same_code,
        )


def typical_log(base_ns: ArrayLike, head_ns: ArrayLike) -> float:
    """From each round's blocks: the median over the rounds of log(head / base)."""
    base, head = (np.median(np.maximum(side, _LEAST_NS), axis=1) for side in (base_ns, head_ns))
    return float(np.median(np.log(head / base)))


def save(path: Path, trials: Sequence[Trial]) -> None:
    rows = [{k: v for k, v in vars(trial).items() if k != "estimate"} for trial in trials]
    write_text(path, dump_json({"trials": rows}, indent=None))


@dataclass
class _SamplesFile:
    trials: list[Trial]


def load(path: Path) -> list[Trial]:
    return load_record(path, "the samples of a comparison", _SamplesFile).trials
