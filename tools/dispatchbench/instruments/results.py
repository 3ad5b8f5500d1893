"""An instrument's result for each case, and its record of how it measured."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..base.json_files import Finite, Positive
from ..profiles.causes import Explanation
from ..profiles.frames import FrameChange
from ..stats.verdict import Margin, Verdict


@dataclass(frozen=True)
class InstructionCounts:
    base: Positive
    head: Positive


@dataclass(frozen=True)
class CaseChange:
    """One case's result. The costs are per call, in the comparison's unit."""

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
    """With instruction counts, ``frames`` are native and these count Python's bytecodes."""
    instructions: InstructionCounts | None = None
    """The counts that a time was checked against, when the sides are two builds."""
    explanation: Explanation | None = None
    """The native functions behind a change between two builds."""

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
        """Return the same measurement with base and head exchanged."""
        if self.base is None or self.head is None:
            return self
        base, head = self.base, self.head
        low, high = (
            None if end is None else head * base / (base + end) - head
            for end in (self.high, self.low)
        )
        opposite: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}
        verdict = opposite.get(self.verdict, self.verdict)
        counts = self.instructions
        return replace(
            self,
            verdict=verdict,
            base=head,
            head=base,
            delta=base - head,
            low=low,
            high=high,
            frames=self.frames and tuple(frame.swapped() for frame in self.frames),
            bytecodes=self.bytecodes and tuple(frame.swapped() for frame in self.bytecodes),
            instructions=counts and InstructionCounts(counts.head, counts.base),
            explanation=self.explanation and self.explanation.swapped(),
        )


@dataclass(frozen=True)
class Pairing:
    """How the pairs were timed."""

    seed: int
    pairs: int
    cores: int
    pinned: bool
    seconds: Finite
    """The time from the command's start to the last timing."""
    profiling_seconds: Finite = 0.0
    forks: int = 0
    """The total number of forks, over all pairs."""
    reference_ns: dict[str, Finite] | None = None
    """Each reference workload's time at the calibrated speed, or None if the times are raw."""
    factor: Finite | None = None
    """asv's ``--factor``, if it was given."""
    counting_seconds: Finite = 0.0
    """The time that checking two builds against their instruction counts took afterward."""


@dataclass(frozen=True)
class Counting:
    """How instructions were counted. Each case had up to ``blocks`` blocks of ``calls`` calls."""

    valgrind: str
    calls: int
    blocks: int
    threshold: Margin
    allocation_price: int
    seconds: Finite
