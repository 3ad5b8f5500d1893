"""An instrument's result for each case, and its record of how it measured."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ..base.json_files import Finite, Positive
from ..profiles.causes import Explanation
from ..profiles.frames import FrameChange, FunctionChange
from .verdict import Margin, Verdict

LinesRun = Mapping[str, Collection[int]]
"""The lines that a case ran on one side, by the file's path in the repository."""

_OPPOSITE: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}


@dataclass(frozen=True)
class InstructionCounts:
    base: Positive
    head: Positive


@dataclass(frozen=True)
class FirstCall:
    base_ns: Finite
    head_ns: Finite
    verdict: Verdict
    new_imports: tuple[str, ...] = ()
    """The modules that the first call imports on the head only."""

    def swapped(self) -> FirstCall:
        return FirstCall(self.head_ns, self.base_ns, _OPPOSITE.get(self.verdict, self.verdict))


@dataclass(frozen=True)
class RetainedBytes:
    """The bytes per call that are never freed."""

    base: Finite
    head: Finite

    @property
    def grew(self) -> bool:
        # A table grows in steps, which makes a small size very uncertain.
        return self.head >= self.base + 4 and self.head > min(3 * self.base, 1.25 * self.base + 64)

    def swapped(self) -> RetainedBytes:
        return RetainedBytes(self.head, self.base)


@dataclass(frozen=True)
class CycleObjects:
    """The objects per call that only the garbage collector frees."""

    base: Finite
    head: Finite
    types: tuple[str, ...] = ()

    @property
    def grew(self) -> bool:
        # One more object in an existing cycle is not a new cycle.
        return self.head >= 1.5 * self.base + 0.5

    def swapped(self) -> CycleObjects:
        return CycleObjects(self.head, self.base, self.types)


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
    first_call: FirstCall | None = None
    retained_bytes: RetainedBytes | None = None
    cycle_objects: CycleObjects | None = None
    expression: str | None = None
    functions: tuple[FunctionChange, ...] | None = None
    """A profiled case has these two, even if py-spy could not attach."""

    @property
    def memory(self) -> list[RetainedBytes | CycleObjects]:
        return [each for each in (self.retained_bytes, self.cycle_objects) if each]

    @property
    def memory_changed(self) -> bool:
        return any(each.grew or each.swapped().grew for each in self.memory)

    @property
    def retains_more(self) -> bool:
        return self.retained_bytes is not None and self.retained_bytes.grew

    @property
    def makes_new_cycles(self) -> bool:
        return self.cycle_objects is not None and self.cycle_objects.grew

    def first_call_is(self, verdict: Verdict) -> bool:
        return self.first_call is not None and self.first_call.verdict == verdict

    @property
    def regressed(self) -> bool:
        """Whether the head is worse by any measure."""
        slower = self.verdict == "slower" or self.first_call_is("slower")
        return slower or self.retains_more or self.makes_new_cycles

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
        verdict = _OPPOSITE.get(self.verdict, self.verdict)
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
            functions=self.functions and tuple(each.swapped() for each in self.functions),
            instructions=counts and InstructionCounts(counts.head, counts.base),
            explanation=self.explanation and self.explanation.swapped(),
            first_call=self.first_call and self.first_call.swapped(),
            retained_bytes=self.retained_bytes and self.retained_bytes.swapped(),
            cycle_objects=self.cycle_objects and self.cycle_objects.swapped(),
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
    inspection_seconds: Finite = 0.0
    """The part of ``seconds`` that went to coverage, first calls and memory."""
    collector: bool = False
    """Whether the times include the garbage collector's work. Release a37eac1 left it out."""


@dataclass(frozen=True)
class Counting:
    """How instructions were counted. Each case had up to ``blocks`` blocks of ``calls`` calls."""

    valgrind: str
    calls: int
    blocks: int
    threshold: Margin
    allocation_price: int
    seconds: Finite
