"""Where one profile's cost goes, by function and by line."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from ..base import notices
from ..base.notices import Notice
from ..profiles.causes import is_loop
from ..profiles.difference import looks_weighted
from ..profiles.model import SECONDS_IN, Profile, Reading
from .sources import Location, Sources

STATEMENT = "[statement]"
"""The name of our loop, whose self cost is that of the statement and the native code it calls."""


@dataclass(frozen=True)
class LineCost:
    line: int
    text: str | None
    self: float
    inclusive: float


@dataclass(frozen=True)
class FrameCost:
    name: str
    self: float
    inclusive: float
    lines: list[LineCost]
    """The largest self cost comes first."""


@dataclass(frozen=True)
class Breakdown:
    label: str
    unit: str
    per_call: bool
    """Whether the costs are those of one call, and not of the whole recording."""
    samples: float | None
    """None if the weights are not sample counts."""
    profile: Profile
    """The stacks, with the names and the unit of ``frames``."""
    frames: list[FrameCost]
    """The largest self cost comes first."""
    notices: tuple[Notice, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "total": self.profile.total,
            "per_call": self.per_call,
            "samples": self.samples,
            **notices.to_json(self.notices),
            "frames": [{**vars(f), "lines": list(map(vars, f.lines))} for f in self.frames],
        }


def breakdown(
    label: str, reading: Reading, call_ns: float | None, sources: Sources, per_call: bool = False
) -> Breakdown:
    """``call_ns`` is a call's time without the profiler. ``per_call`` says that none is needed."""
    if not call_ns and looks_weighted(reading):
        reading = replace(reading, samples=None)
    if call_ns:
        reading = replace(reading.scaled_to(call_ns), weights_in="ns")
    elif seconds := SECONDS_IN.get(reading.weights_in):
        reading = replace(reading.scaled_to(reading.profile.total * seconds * 1e9), weights_in="ns")

    if reading.inclusive:
        # The line in such a name is where the function starts, and has no cost of its own.
        profile, inclusive, lines = reading.profile, reading.inclusive.self_weights, {}
    else:
        profile = reading.profile.renamed(_function)
        inclusive, lines = profile.inclusive_weights, _lines(reading.profile, sources)
    frames = [
        FrameCost(name, profile.self_weights.get(name, 0), cost, lines.get(name, []))
        for name, cost in inclusive.items()
    ]
    frames.sort(key=lambda frame: (-frame.self, -frame.inclusive, frame.name))
    per_call |= bool(call_ns)
    return Breakdown(
        label, reading.weights_in, per_call, reading.samples, profile, frames, reading.notices
    )


def _function(sampled: str) -> str:
    return STATEMENT if is_loop(sampled) else Location.of(sampled).frame


def _lines(profile: Profile, sources: Sources) -> dict[str, list[LineCost]]:
    lines = defaultdict(list)
    for sampled, inclusive in profile.inclusive_weights.items():
        at = Location.of(sampled)
        # The loop's line numbers mean something only if its source is known.
        if at.line and ((text := sources.on_head(at).text) or not is_loop(sampled)):
            own = profile.self_weights.get(sampled, 0)
            lines[_function(sampled)].append(LineCost(at.line, text or None, own, inclusive))
    return {name: sorted(each, key=lambda c: (-c.self, c.line)) for name, each in lines.items()}
