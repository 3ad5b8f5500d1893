"""Trials. A trial holds the measurements of one case by one process pair."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...base.json_files import field_of, load_json

# A coarse clock can time a block as zero, so times are raised to this before any division.
LEAST_NS = 0.01
# A statement that does next to nothing is still taken to cost this share of the loop around it.
_LEAST_SHARE_OF_STATEMENT = 0.25


@dataclass(frozen=True)
class Trial:
    case: str
    pair: int
    core: int | None
    """None if the pair was not pinned to a core."""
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
    imported: int | None = None
    """The number of the import that the pair was forked from, if other pairs were too."""

    @property
    def statement_share(self) -> float:
        return max(1 - self.loop_share, _LEAST_SHARE_OF_STATEMENT)

    def raw_ns(self, side: str) -> float:
        """Return the typical time per call of "base" or "head", without normalization."""
        blocks = np.maximum(self.base_ns if side == "base" else self.head_ns, LEAST_NS)
        return float(np.median(np.median(blocks, axis=1)))


def typical_log(base_ns: ArrayLike, head_ns: ArrayLike) -> float:
    """Return the median over the rounds of log(head / base), using each round's median block."""
    base, head = (np.median(np.maximum(side, LEAST_NS), axis=1) for side in (base_ns, head_ns))
    return float(np.median(np.log(head / base)))


def load(path: Path) -> list[Trial]:
    return load_json(path, "a samples file", lambda data: field_of(data, "trials", list[Trial]))
