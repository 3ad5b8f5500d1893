"""Attributing a change to native functions, each with its callers and the Python call above it.

The interpreter's C API and the standard libraries are not what a change edits, so their cost goes
to the function that called them. Our own loop is never a cause.
"""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..base.json_files import Finite
from ..base.text import function_and_place
from ..base.units import Unit
from .frames import FrameChange
from .model import Profile, Stack
from .native_names import UNKNOWN, is_python, is_runtime

LOOP = "timed_loop"
NATIVE_UNDER = "native code under "
PYTHON_CODE = "Python code"
_EVALUATION = "_PyEval_EvalFrameDefault"
_OWN_CODE = NATIVE_UNDER + "the statement"
_MOST_CALLERS, _MOST_CHARACTERS = 3, 80
# Functions are listed until less than this share of the change is left, but at most this many.
_LEFT_SHARE, _MOST_CAUSES = 0.1, 8


@dataclass(frozen=True)
class PythonCall:
    name: str
    caller: str | None = None
    """The Python function that makes the call, if that is known and is not our loop."""


@dataclass(frozen=True)
class Entries:
    """How one side's call enters native code."""

    outer: str
    """The built-in function that the timed statement calls, or else the statement."""
    by_frame: Mapping[str, PythonCall] = field(default_factory=dict)

    def above(self, stack: Stack) -> PythonCall:
        for frame in reversed(stack):
            if frame in self.by_frame:
                return self.by_frame[frame]
            if is_python(frame) and not is_loop(frame):
                return PythonCall(function_and_place(frame)[0])
        return PythonCall(self.outer)


@dataclass(frozen=True)
class Cause:
    name: str
    kind: Literal["native", "no symbols", "python"]
    base: Finite
    head: Finite
    callers: tuple[str, ...] = ()
    """The nearest caller comes first."""
    python_call: PythonCall | None = None


@dataclass(frozen=True)
class Explanation:
    """The functions behind a change, and the call's whole cost in the same unit."""

    unit: Unit
    base: Finite
    head: Finite
    causes: tuple[Cause, ...]

    def swapped(self) -> Explanation:
        causes = tuple(replace(cause, base=cause.head, head=cause.base) for cause in self.causes)
        return Explanation(self.unit, self.head, self.base, causes)


def by_owner(profile: Profile, entries: Entries) -> Profile:
    """End each stack at the frame that is responsible for its cost."""
    return Profile.of((_to_owner(s, entries), weight) for s, weight in profile.stacks.items())


def _to_owner(stack: Stack, entries: Entries) -> Stack:
    while stack and is_runtime(stack[-1]) and not stack[-1].startswith(_EVALUATION):
        stack = stack[:-1]
    if stack and stack[-1].startswith(_EVALUATION):
        return (*stack[:-1], PYTHON_CODE)
    if not stack or is_loop(stack[-1]) or stack[-1].startswith(UNKNOWN):
        return (*stack, NATIVE_UNDER + entries.above(stack).name)
    return stack


def outside_the_loop(profile: Profile, outer: str) -> Profile:
    """Give the loop's own samples, which are really in the native call that it makes, a frame."""
    # A statement can hold what would end a frame's name in a folded file.
    name = NATIVE_UNDER + textwrap.shorten(
        outer.replace(";", ","), _MOST_CHARACTERS, placeholder=" ..."
    )
    return Profile.of(
        ((*stack, name) if is_loop(stack[-1]) else stack, weight)
        for stack, weight in profile.stacks.items()
    )


def without_loop(profile: Profile) -> Profile:
    loops = set(filter(is_loop, {stack[0] for stack in profile.stacks}))
    return (
        Profile.of(
            ((stack[1:] or (_OWN_CODE,)) if stack[0] in loops else stack, weight)
            for stack, weight in profile.stacks.items()
        )
        if loops
        else profile
    )


def leading(frames: Sequence[FrameChange], change: float) -> list[FrameChange]:
    """Choose the largest of some exact changes, until they account for nearly all of ``change``."""
    chosen, left = list[FrameChange](), change
    for frame in frames[:_MOST_CAUSES]:
        if abs(left) <= _LEFT_SHARE * abs(change) or not frame.self_change:
            break
        chosen.append(frame)
        left -= frame.self_change
    return chosen


def explanation(
    profiles: tuple[Profile, Profile],
    entries: tuple[Entries, Entries],
    frames: Iterable[FrameChange],
    unit: Unit,
) -> Explanation:
    """Describe some ``frames`` of the base and head profiles that ``by_owner`` gave."""
    causes = []
    for frame in list(frames)[:_MOST_CAUSES]:
        name, base, head = frame.name, frame.base_self, frame.head_self
        if name == PYTHON_CODE or is_python(name):
            causes.append(Cause(name, "python", base, head))
            continue
        stack = _changed_most(profiles, frame)
        kind: Literal["native", "no symbols"]
        kind = "no symbols" if name.startswith(NATIVE_UNDER) else "native"
        call = entries[frame.self_change > 0].above(stack)
        causes.append(Cause(name, kind, base, head, _callers(stack), call))
    return Explanation(unit, profiles[0].total, profiles[1].total, tuple(causes))


def _changed_most(profiles: tuple[Profile, Profile], frame: FrameChange) -> Stack:
    """Return the path to a frame that accounts for most of its change."""
    changes: dict[Stack, float] = defaultdict(float)
    for sign, profile in zip((-1, 1), profiles, strict=True):
        for stack, weight in profile.stacks.items():
            if stack[-1] == frame.name:
                changes[stack] += sign * weight
    return max(sorted(changes), key=lambda stack: changes[stack] * frame.self_change)


def _callers(stack: Stack) -> tuple[str, ...]:
    """Return the nearest named callers, up to where Python called native code."""
    callers = []
    for frame in reversed(stack[:-1]):
        if is_python(frame) or is_loop(frame) or frame.startswith(_EVALUATION):
            break
        if not (is_runtime(frame) or frame.startswith(UNKNOWN)):
            callers.append(frame)
    return tuple(callers[:_MOST_CALLERS])


def is_loop(frame: str) -> bool:
    return frame == LOOP or frame.startswith(f"{LOOP} (<dispatchbench>")
