"""What an instrument says of a case, and of how it measured."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..base.json_files import Finite
from ..profiles.frames import FrameChange
from ..stats.verdict import Margin, Verdict


@dataclass(frozen=True)
class CaseChange:
    """Its costs are per call, in the unit of its comparison."""

    id: str
    verdict: Verdict
    base: Finite | None = None
    head: Finite | None = None
    delta: Finite | None = None
    low: Finite | None = None
    high: Finite | None = None
    base_rounds: int = 0
    head_rounds: int = 0
    reason: str | None = None
    frames: tuple[FrameChange, ...] | None = None
    bytecodes: tuple[FrameChange, ...] | None = None
    """Beside counted ``frames``, which are native: the Python functions, in bytecodes per call."""

    @property
    def share(self) -> float:
        """The change as a share of the base. Only a measured case has one."""
        assert self.base is not None
        assert self.delta is not None
        return self.delta / self.base

    @property
    def bound_share(self) -> float:
        """The largest change in either direction that the interval allows, as a share of base."""
        if self.low is None or self.high is None or not self.base:
            return math.inf
        return max(self.high, -self.low) / self.base

    def swapped(self) -> CaseChange:
        """The same measurement, read from head to base."""
        if self.base is None or self.head is None:
            return self
        base, head = self.base, self.head
        low, high = (
            None if end is None else head * base / (base + end) - head
            for end in (self.high, self.low)
        )
        opposite: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}
        verdict = opposite.get(self.verdict, self.verdict)
        return replace(
            self, verdict=verdict, base=head, head=base, delta=base - head, low=low, high=high
        )


@dataclass(frozen=True)
class Pairing:
    """How the pairs were timed."""

    seed: int
    pairs: int
    cores: int
    pinned: bool
    seconds: Finite
    """From the command's start to the last timing."""
    profiling_seconds: Finite = 0.0
    forks: int = 0
    """How often the pairs were forked again, in all."""
    reference_ns: dict[str, Finite] | None = None
    """The machine speed at which times are given: what each kind of reference work then takes.

    None if the times are raw.
    """
    factor: Finite | None = None
    """asv's ``--factor``, if it was given."""


@dataclass(frozen=True)
class Counting:
    """How the instructions were counted."""

    valgrind: str
    calls: int
    """In one block."""
    blocks: int
    """The most for one case."""
    threshold: Margin
    allocation_price: int
    seconds: Finite
