"""What is known about one case: its metrics, each with a verdict, and the cause of a change."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ..base.json_files import Finite
from ..base.text import by_side
from ..base.units import Unit
from ..profiles.causes import Explanation
from ..profiles.frames import FrameChange, FunctionChange
from ..profiles.model import Profile
from .verdict import Verdict

# The names of the built-in metrics, other than a case's cost.
FIRST_CALL, RETAINED_BYTES, CYCLE_OBJECTS = "first_call", "retained_bytes", "cycle_objects"
INSTRUCTIONS, RESULTS = "instructions", "results"
RETAINED_GPU_BYTES = "retained_gpu_bytes"
MEMORY = (RETAINED_BYTES, CYCLE_OBJECTS, RETAINED_GPU_BYTES)


class Reason(Enum):
    """Why a verdict is not simply what the typical call's interval gives."""

    NOT_MEASURED = "not measured"
    NOT_COUNTED = "the run ended before it was counted"
    UNEVEN = "judged by total time, which differs from the typical call's"
    NOISY_TOTALS = "its total time is not yet bounded closely enough"
    SAME_CODE = "both sides run the same bytecode, so this small change may come from memory layout"
    UNTOUCHED = "it runs none of the change, and a short screen showed no large difference"
    POOLED = "it was judged together with the other cases that run the same change"
    CONFIRMED = "its instruction count confirms the change"
    NOT_CONFIRMED = (
        "its instruction count did not follow, so this small change may come from link order"
    )
    BY_INSTRUCTIONS = "timing is inconclusive, but its instruction count is within the margin"
    VARIES = "its work varies from call to call"
    NOT_FREED = "its calls took less time, but only by leaving more memory unfreed"
    OTHER_RESULT = "its calls took less time, but they return something else"
    UNCOUNTED = "no instruction count confirms this small change, so it may come from link order"
    NO_OPERAND = "no way was found to make the same operand on both sides"

    @property
    def code(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class Metric:
    """One measure of a case on both sides, per call. `slower` means more of it on the head."""

    verdict: Verdict
    base: float | None = None
    head: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    """The confidence interval of ``delta``."""
    base_rounds: int = 0
    head_rounds: int = 0
    reason: Reason | None = None
    errors: Mapping[str, str] = field(default_factory=dict)
    """Why "base", "head" or both failed or were skipped. This text is only ever shown."""
    details: tuple[str, ...] = ()
    """The names that help to explain a change, such as the types in a cycle."""
    samples: Sequence[Any] = field(default=(), compare=False, repr=False)
    """What the instrument returned. A result that was read from a file has none."""

    @property
    def why(self) -> str | None:
        """The reason or the errors, in words."""
        return by_side(self.errors) or (self.reason and self.reason.value)

    @property
    def is_finding(self) -> bool:
        return self.verdict in ("slower", "faster")

    @property
    def is_broken_by_head(self) -> bool:
        return self.verdict == "failed" and "base" not in self.errors

    @property
    def share(self) -> float:
        """The change as a share of the base. Only a measured cost has one."""
        assert self.base is not None
        assert self.delta is not None
        return self.delta / self.base

    @property
    def bound_share(self) -> float:
        """The largest change in either direction that the interval allows, as a share of base."""
        if self.low is None or self.high is None or not self.base:
            return math.inf
        return max(self.high, -self.low) / self.base


@dataclass(frozen=True)
class Effect:
    """What one call of a changed function adds or saves, from all the cases that run it."""

    functions: tuple[tuple[str, str], ...]
    """The file and name of each. There are several if no case tells them apart."""
    calls: dict[str, Finite]
    """For each case, how often one of its calls runs the first of the functions."""
    verdict: Verdict
    delta_ns: Finite
    low_ns: Finite | None
    high_ns: Finite | None
    overall: Verdict
    """The verdict on those cases, which may run other changes too. It decides the outcome."""
    spread_ns: tuple[Finite, Finite] | None = None
    """If the cases disagree, the least and the most that one of them pays for a call."""


@dataclass(frozen=True)
class Profiles:
    """The profiles that explain a case, in ``unit`` per call."""

    unit: Unit
    base: Profile
    head: Profile
    turns: tuple[Sequence[Profile], Sequence[Profile]] | None = None
    """Each side's samples by turn, or None if the profiles are exact counts."""
    moved: Mapping[str, str] = field(default_factory=dict)
    """New names for the base's frames whose work has moved."""


@dataclass(frozen=True)
class CaseChange:
    id: str
    cost: Metric
    """The metric that `--instrument` chose, in the comparison's unit."""
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """The other metrics that were measured, by name."""
    frames: tuple[FrameChange, ...] | None = None
    bytecodes: tuple[FrameChange, ...] | None = None
    """With instruction counts, ``frames`` are native and these count Python's bytecodes."""
    explanation: Explanation | None = None
    """The native functions behind a change between two builds."""
    expression: str | None = None
    functions: tuple[FunctionChange, ...] | None = None
    """A profiled case has these two, even if py-spy could not attach."""
    unsaved_profiles: Profiles | None = field(default=None, compare=False, repr=False)

    @property
    def verdict(self) -> Verdict:
        return self.cost.verdict

    @property
    def is_measured(self) -> bool:
        return self.cost.base is not None

    @property
    def results_differ(self) -> bool:
        return self.has("inconclusive", RESULTS)

    def has(self, verdict: Verdict, *names: str) -> bool:
        """Check whether any of these metrics has this verdict."""
        return any(self.metrics[name].verdict == verdict for name in names if name in self.metrics)


def largest_first(cases: Iterable[CaseChange]) -> list[CaseChange]:
    return sorted(cases, key=lambda case: -abs(case.cost.share))


def slower_and_faster(cases: Iterable[CaseChange]) -> tuple[list[CaseChange], list[CaseChange]]:
    """Return the findings in each direction, the largest first."""
    ranked = largest_first(case for case in cases if case.cost.is_finding)
    slower, faster = ([c for c in ranked if c.verdict == each] for each in ("slower", "faster"))
    return slower, faster
