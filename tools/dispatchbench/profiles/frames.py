"""The difference between two profiles, frame by frame."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.json_files import Finite
from .model import Profile

_OPPOSITE = {"added": "removed", "removed": "added"}


@dataclass(frozen=True)
class LineChange:
    text: str
    base_line: int | None
    head_line: int | None
    base_self: Finite = 0
    head_self: Finite = 0
    status: str | None = None
    """`added`, `removed`, `edited` or `moved`, if the diff touched the line."""
    finding: bool | None = None
    base_text: str | None = None
    """An edited line's text on the base."""

    @property
    def self_change(self) -> float:
        return self.head_self - self.base_self

    def swapped(self) -> "LineChange":
        lines, costs = (self.head_line, self.base_line), (self.head_self, self.base_self)
        status = _OPPOSITE.get(self.status or "", self.status)
        text, other = (self.base_text, self.text) if self.base_text else (self.text, None)
        return LineChange(text, *lines, *costs, status, self.finding, other)


@dataclass(frozen=True)
class FunctionChange:
    """What tracing shows of a function: its calls per operation, and changed lines that ran."""

    name: str
    base_calls: Finite
    head_calls: Finite
    lines: tuple[LineChange, ...]

    def swapped(self) -> "FunctionChange":
        lines = tuple(line.swapped() for line in self.lines)
        return FunctionChange(self.name, self.head_calls, self.base_calls, lines)


@dataclass(frozen=True)
class FrameChange:
    name: str
    base_self: Finite
    head_self: Finite
    base_inclusive: Finite
    head_inclusive: Finite
    low: Finite | None = None
    high: Finite | None = None
    """The confidence interval of the self change, if each side had several processes."""
    finding: bool | None = None
    """Whether the self change stands out from the noise, when that is known."""
    base_calls: Finite | None = None
    head_calls: Finite | None = None
    """The calls per operation, for a Python function that was traced."""
    moved_from: str | None = None
    moved: Finite | None = None
    """The part of ``base_self`` that the base spent in ``moved_from``, or in other functions."""
    lines: tuple[LineChange, ...] = ()

    @property
    def self_change(self) -> float:
        return self.head_self - self.base_self

    @property
    def inclusive_change(self) -> float:
        return self.head_inclusive - self.base_inclusive

    @property
    def status(self) -> str | None:
        if self.moved_from:
            return None
        # A function that takes little time can miss every sample of one side.
        if self.base_calls is not None and self.head_calls is not None:
            return presence(self.base_calls, self.head_calls)
        return presence(self.base_inclusive, self.head_inclusive)

    def swapped(self) -> "FrameChange":
        costs = self.head_self, self.base_self, self.head_inclusive, self.base_inclusive
        low, high = (end and -end for end in (self.high, self.low))
        lines = tuple(line.swapped() for line in self.lines)
        calls = self.head_calls, self.base_calls
        return FrameChange(self.name, *costs, low, high, self.finding, *calls, lines=lines)

    def to_json(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if value not in (None, ())}


def is_finding(
    change: float,
    error: float,
    threshold: float = 0,
    interval: tuple[float, float] | None = None,
) -> bool:
    """Decide whether a frame's change is reported as real, for `diff` and for every instrument.

    The change must exceed its sampling ``error``, which is 0 for exact counts. It must also exceed
    ``threshold`` over its whole confidence ``interval``, if it has one.
    """
    low, high = interval or (change, change)
    return abs(change) > error and (low > threshold or high < -threshold)


def presence(base: float, head: float) -> str | None:
    """Label a frame that has an inclusive weight on only one side."""
    return "new" if not base else None if head else "removed"


def frame_changes(
    base: Profile, head: Profile, inclusive: Sequence[dict[str, float]] = ()
) -> list[FrameChange]:
    """Return every frame's change, sorted by absolute self change, largest first.

    ``inclusive`` has the base's and the head's inclusive weights, if the stacks do not give them.
    """
    columns = [
        base.self_weights,
        head.self_weights,
        *(inclusive or (base.inclusive_weights, head.inclusive_weights)),
    ]
    frames = []
    for name in set().union(*columns):
        base_self, head_self, base_inclusive, head_inclusive = (c.get(name, 0) for c in columns)
        frames.append(FrameChange(name, base_self, head_self, base_inclusive, head_inclusive))
    return sorted(frames, key=lambda f: (-abs(f.self_change), -abs(f.inclusive_change), f.name))
