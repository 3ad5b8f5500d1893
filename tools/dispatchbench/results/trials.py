"""What one pair of processes measured of one case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..storage import dump_json, load_json, write_text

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

    @cached_property
    def estimate(self) -> Estimate:
        base, head = (np.maximum(side, _LEAST_NS) for side in (self.base_ns, self.head_ns))
        base_turns, head_turns = np.median(base, axis=1), np.median(head, axis=1)
        return Estimate(
            base_ns=float(np.median(base_turns)),
            typical=float(np.expm1(np.median(np.log(head_turns / base_turns)))),
            mean=float(head.mean() / base.mean() - 1),
        )


def save(path: Path, trials: Sequence[Trial]) -> None:
    rows = [{k: v for k, v in vars(trial).items() if k != "estimate"} for trial in trials]
    write_text(path, dump_json({"trials": rows}, indent=None))


def load(path: Path) -> list[Trial]:
    def build(document: dict[str, Any]) -> list[Trial]:
        return [Trial(**row) for row in document["trials"]]

    return load_json(path, "the samples of a comparison", build)
