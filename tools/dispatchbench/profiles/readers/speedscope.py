"""speedscope's JSON: sampled profiles, as py-spy writes, and evented ones, as pyinstrument does."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from io import TextIOWrapper
from itertools import zip_longest

import msgspec

from ...base.errors import InputError
from ...base.text import code
from .. import json_profiles, limits
from ..events import CallTree, Timeline
from ..losses import Losses
from ..model import MOST_WEIGHT, NO_FRAMES, Profile, Reading, no_samples
from ..variants import defined_at
from . import chrome_trace

LINE_BY_LINE = False
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*\{\s*"|\[\s*\]\s*$|\[{9})')
_SAMPLE, _WEIGHT = re.compile(rb"\[[^][]*\]"), re.compile(rb"[^][,\s]+")
_SELF = "[self]"
_EMPTY = msgspec.Raw(b"[]")


class _Frame(msgspec.Struct):
    name: str
    file: str | None = None
    line: int | None = None


class _Shared(msgspec.Struct):
    frames: list[_Frame]


class _Event(msgspec.Struct):
    type: str
    frame: int
    at: float


class _Profile(msgspec.Struct):
    type: str
    unit: str = "none"
    samples: msgspec.Raw = _EMPTY
    weights: msgspec.Raw = _EMPTY
    events: list[msgspec.Raw] = []


class _File(msgspec.Struct):
    shared: _Shared | None = None
    profiles: list[_Profile] | None = None
    exporter: object = None


def confidence(start: str) -> float:
    """Claim any JSON, because the keys that identify speedscope's format may come last."""
    return 0.5 if _JSON.match(start) else 0


def read(text: TextIOWrapper, source: str, rename: Callable[[str], str]) -> Reading:
    """Parse a speedscope file, adding up its threads as py-spy's raw output does."""
    data = json_profiles.content(text, source)
    with json_profiles.decoding(source, "speedscope file"):
        file = msgspec.json.decode(data, type=_File) if re.match(rb"\s*\{", data) else _File()
        if file.shared and file.profiles is not None:
            return _reading(file.shared.frames, file.profiles, str(file.exporter), source, rename)
    return chrome_trace.parse(data, source, rename)


def _reading(
    frames: list[_Frame],
    profiles: list[_Profile],
    exporter: str,
    source: str,
    rename: Callable[[str], str],
) -> Reading:
    if other := next(
        (each.type for each in profiles if each.type not in ("sampled", "evented")), None
    ):
        raise ValueError(f"a profile has the unknown type {other}")
    if len(units := {each.unit.replace("none", "samples") for each in profiles}) > 1:
        raise InputError(f"{code(source)} mixes profiles in different units. Export only one.")
    # This is a dict because a list would accept a negative index.
    by_definition = exporter.startswith("pyinstrument")
    names = {index: _name(frame, rename, by_definition) for index, frame in enumerate(frames)}
    # py-spy weights every sample by the sampling interval, so its samples are counted instead.
    counted, tree = exporter.startswith("py-spy"), CallTree(source)
    weights, samples, time = defaultdict[bytes, float](int), 0, 0.0
    for profile in profiles:
        tree.add(_timeline(profile, names, tree.losses))
        listed = (
            _SAMPLE.finditer(memoryview(profile.samples)[1:]),
            _WEIGHT.finditer(profile.weights),
        )
        for sample, number in zip_longest(*listed):
            if sample is None or number is None:
                raise ValueError("samples and weights differ in number")
            weight, samples = (
                int(number[0]) if number[0].isdigit() else float(number[0]),
                samples + 1,
            )
            if weight != 0 and not 1 / MOST_WEIGHT < weight < MOST_WEIGHT:
                raise ValueError(f"sample {samples} has a negative or impossible weight, {weight}")
            if weight:
                weights[bytes(sample[0])] += 1 if counted else weight
                time += weight

    def stack(sample: bytes) -> tuple[str, ...]:
        if len(indexes := msgspec.json.decode(sample, type=list[int])) > limits.DEPTH:
            raise limits.too_deep(source, "among its samples")
        return tuple(map(names.__getitem__, indexes)) or (NO_FRAMES,)

    sampled, evented = Profile.of((stack(s), w) for s, w in weights.items()), tree.profile()
    # pyinstrument gives a function that has callees a made-up callee for its own time.
    evented = evented.without({rename(_SELF)}) if by_definition else evented
    if not (sampled.stacks or evented.stacks):
        if "unended" in tree.losses:
            raise ValueError("it opens frames but closes none")
        raise no_samples(source)
    unit = units.pop()
    if evented.stacks:
        notices = tuple(tree.losses.notices(source))
        return Reading(source, Profile.merged([sampled, evented]), None, unit, notices).readable()
    if counted:
        return Reading(source, sampled, samples, seconds=time if unit == "seconds" else None)
    return Reading(source, sampled, samples, unit)


def _timeline(profile: _Profile, names: Mapping[int, str], losses: Losses) -> Timeline:
    timeline, opened, now = Timeline(), list[tuple[int, int]](), -MOST_WEIGHT
    for event in map(msgspec.json.Decoder(_Event).decode, profile.events):
        now = max(now, event.at)
        if event.type == "O":
            opened.append((event.frame, timeline.add(names[event.frame], event.at, event.at)))
        elif event.type == "C" and opened and opened[-1][0] == event.frame:
            timeline.end(opened.pop()[1], event.at)
        else:
            raise ValueError(
                f"the event at {event.at} neither opens a frame nor closes the last one"
            )
    for frame, index in opened:
        timeline.end(index, now)
        losses.add("unended", names[frame])
    return timeline


def _name(frame: _Frame, rename: Callable[[str], str], by_definition: bool) -> str:
    name, file, line = frame.name, frame.file, frame.line
    if by_definition and name == _SELF:
        return rename(_SELF)
    if file and line and by_definition:
        return defined_at(rename, name, file, line)
    place = f" ({file}:{line})" if file and line else f" ({file})" if file else ""
    return sys.intern(rename(name + place or "[unnamed]"))
