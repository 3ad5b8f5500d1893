"""Scaling and filtering two sides' recordings, and taking their difference with its noise."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from ..base import notices
from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code
from . import noise
from .frames import FrameChange, frame_changes, is_finding
from .model import Profile, Reading, Stack
from .units import in_one_unit

Unit = Literal["samples", "ns", "normalized"]
Measure = Literal["self", "inclusive"]
MEASURES: tuple[Measure, ...] = ("self", "inclusive")
# A change below this share of the total is floating-point rounding error.
_ROUNDING = 1e-12
# The sides get a warning if the frames that both have hold less than this share of either.
_LITTLE_IN_COMMON = 0.2


@dataclass(frozen=True)
class Scale:
    unit: Unit
    totals: tuple[Sequence[float], Sequence[float]] | None = None
    """The total to scale each base and each head recording to. None keeps the raw counts."""


class _OnDemand(Mapping[Measure, float]):
    """A table shows the noise of only a few of the frames, of which there can be very many."""

    def __init__(self, compute: Callable[[Measure], float]) -> None:
        self._compute = compute

    def __getitem__(self, measure: Measure) -> float:
        return self._compute(measure)

    def __iter__(self) -> Iterator[Measure]:
        return iter(MEASURES)

    def __len__(self) -> int:
        return len(MEASURES)


@dataclass(frozen=True)
class Row:
    frame: FrameChange
    changes: dict[Measure, float]
    errors: Mapping[Measure, float] | None
    """The noise in each change, or None if it is unknown."""

    def within_noise(self, measure: Measure) -> bool:
        return bool(self.errors and not is_finding(self.changes[measure], self.errors[measure]))

    def to_json(self) -> dict[str, object]:
        fields = self.frame.to_json()
        if self.frame.status:
            fields["status"] = self.frame.status
        for measure, error in (self.errors or {}).items():
            prefix, change = "" if measure == "self" else "inclusive_", self.changes[measure]
            fields[f"{prefix}low"], fields[f"{prefix}high"] = change - error, change + error
            fields[f"{prefix}finding"] = not self.within_noise(measure)
        return fields


@dataclass(frozen=True)
class CallerPath:
    frames: Stack
    change: float
    """The part of the last frame's change that came by this path."""


@dataclass(frozen=True)
class Difference:
    base: Profile
    """Like ``head``, this is the mean of the side's recordings."""
    head: Profile
    unit: Unit
    weights_in: str
    files: tuple[int, int]
    rows: list[Row]
    """The rows are sorted by absolute self change, largest first."""
    unfocused: tuple[float, float] | None
    """The weight that `--focus` excluded from the base and from the head."""
    notices: list[Notice]

    def ranked(self, measure: Measure) -> list[Row]:
        """Return the frames with a self or inclusive change, sorted by the size of ``measure``."""
        changed = (row for row in self.rows if any(row.changes.values()))
        return sorted(changed, key=lambda row: -abs(row.changes[measure]))

    def caller_path(self, row: Row, measure: Measure) -> CallerPath:
        """Return the path from the root that contributes most to the frame's change."""
        name = row.frame.name
        changes: dict[Stack, float] = defaultdict(int)
        for sign, profile in ((-1, self.base), (1, self.head)):
            for stack, weight in profile.stacks.items():
                if measure == "self" and stack[-1] == name:
                    changes[stack] += sign * weight
                elif measure == "inclusive" and name in stack:
                    changes[stack[: stack.index(name) + 1]] += sign * weight
        direction = math.copysign(1, row.changes[measure])
        frames = min(changes, key=lambda path: (-direction * changes[path], path), default=(name,))
        return CallerPath(frames, changes[frames])

    def to_json(self) -> dict[str, Any]:
        unfocused = self.unfocused or (0, 0)
        return {
            "unit": self.weights_in if self.unit == "samples" else self.unit,
            "base_total": self.base.total,
            "head_total": self.head.total,
            "base_files": self.files[0],
            "head_files": self.files[1],
            "base_unfocused": unfocused[0],
            "head_unfocused": unfocused[1],
            **notices.to_json(self.notices),
            "frames": [row.to_json() for row in self.rows],
        }


def normalized(base: Sequence[Reading], head: Sequence[Reading]) -> Scale:
    total = math.fsum(reading.profile.total for reading in head) / len(head)
    return Scale("normalized", ([total] * len(base), [total] * len(head)))


def difference(
    base: Sequence[Reading],
    head: Sequence[Reading],
    scale: Scale,
    focus: Sequence[re.Pattern[str]] = (),
    hide: Sequence[re.Pattern[str]] = (),
) -> Difference:
    """Compare the sides. Scaling comes first, so that filters do not affect a stack's weight."""
    readings = [*base, *head]
    if scale.totals is None:
        readings = in_one_unit(readings)
    if (focus or hide) and (flat := next((r for r in readings if r.inclusive), None)):
        raise InputError(
            f"`--focus` and `--hide` need stacks, which {code(flat.source)} does not have."
        )
    runs = [reading.profile for reading in readings]
    if scale.totals or len(runs) > 2 or any(isinstance(run.total, float) for run in runs):
        runs = [run.ordered() for run in runs]
    if scale.totals:
        runs = list(map(Profile.scaled_to, runs, [*scale.totals[0], *scale.totals[1]]))
    totals = [run.total for run in runs]
    sampling = [
        noise.Sampling(total, reading.samples, scale.totals is not None)
        for total, reading in zip(totals, readings, strict=True)
        if reading.samples
    ]

    runs, filter_notices = _filtered(runs, focus, hide)
    split = len(base)
    sides = [_mean(runs[:split]), _mean(runs[split:])]
    inclusive = [
        (r.inclusive.times(total / r.profile.total) if scale.totals else r.inclusive).self_weights
        if r.inclusive
        else run.inclusive_weights
        for r, run, total in zip(readings, runs, totals, strict=True)
    ]
    frames = frame_changes(
        sides[0], sides[1], [_mean_weights(inclusive[:split]), _mean_weights(inclusive[split:])]
    )
    errors = _errors(
        frames, runs, inclusive, split, sampling if len(sampling) == len(runs) else None
    )
    least = _ROUNDING * max(totals) if isinstance(sides[0].total + sides[1].total, float) else 0
    rows = []
    for frame in frames:
        changes = zip(MEASURES, (frame.self_change, frame.inclusive_change), strict=True)
        rows.append(Row(frame, {m: c if abs(c) > least else 0 for m, c in changes}, errors(frame)))

    left_out = [total - run.total for total, run in zip(totals, runs, strict=True)]
    unfocused = sum(left_out[:split]) / len(base), sum(left_out[split:]) / len(head)
    return Difference(
        base=sides[0],
        head=sides[1],
        unit=scale.unit,
        weights_in=" or ".join(sorted({reading.weights_in for reading in readings})),
        files=(len(base), len(head)),
        rows=rows,
        unfocused=unfocused if focus else None,
        notices=[*_overlap_notices(frames), *filter_notices, *_weight_notices(readings)],
    )


def _mean(runs: list[Profile]) -> Profile:
    if len(runs) == 1:
        return runs[0]
    return Profile({stack: w / len(runs) for stack, w in Profile.merged(runs).stacks.items()})


def _mean_weights(runs: list[dict[str, float]]) -> dict[str, float]:
    if len(runs) == 1:
        return runs[0]
    return {
        name: math.fsum(run.get(name, 0) for run in runs) / len(runs) for name in set().union(*runs)
    }


def _overlap_notices(frames: list[FrameChange]) -> Iterator[Notice]:
    shared = [frame for frame in frames if not frame.status]
    base, head = sum(f.base_self for f in frames), sum(f.head_self for f in frames)
    in_base, in_head = sum(f.base_self for f in shared), sum(f.head_self for f in shared)
    if base and head and max(in_base / base, in_head / head) < _LITTLE_IN_COMMON:
        how = "little of their cost in frames that they share" if shared else "no frame in common"
        message = f"The two sides have {how}, so most frames are shown as new or removed."
        yield Notice(
            "nothing-shared", message, "Check that both record one program, with one profiler."
        )


def _filtered(
    runs: list[Profile], focus: Sequence[re.Pattern[str]], hide: Sequence[re.Pattern[str]]
) -> tuple[list[Profile], list[Notice]]:
    names = set().union(*(run.frames for run in runs)) if focus or hide else set()
    found = {pattern: set(filter(pattern.search, names)) for pattern in (*focus, *hide)}
    remedy = "Pass `--format json` to see the full names that are searched."
    for pattern in focus:
        if not found[pattern]:
            raise InputError(f"`--focus` {code(pattern.pattern)} matches no frame. {remedy}")
    if focused := set().union(*(found[pattern] for pattern in focus)):
        runs = [run.through(focused) for run in runs]
    if hidden := set().union(*(found[pattern] for pattern in hide)):
        runs = [run.without(hidden) for run in runs]
    messages = (f"`--hide` {code(p.pattern)} matches no frame." for p in hide if not found[p])
    return runs, [Notice("hid-nothing", message, remedy) for message in messages]


def _errors(
    frames: list[FrameChange],
    runs: list[Profile],
    inclusive: list[dict[str, float]],
    split: int,
    sampling: list[noise.Sampling] | None,
) -> Callable[[FrameChange], Mapping[Measure, float] | None]:
    """Return a function that gives a frame's noise: the larger of sampling error and spread."""
    if sampling is None and len(runs) == 2:
        return lambda frame: None
    allowed = noise.standard_errors(len(frames))
    weights_of = {"self": [run.self_weights for run in runs], "inclusive": inclusive}

    # Most frames have one of a few small weights.
    @cache
    def error(*weights: float) -> float:
        base, head = weights[:split], weights[split:]
        spread = noise.spread_error(base, head) or 0.0
        if sampling is None:
            return spread
        sides = (sampling[:split], sampling[split:])
        return max(spread, noise.sampling_error((base, head), sides, allowed))

    return lambda frame: _OnDemand(
        lambda measure: error(*(run.get(frame.name, 0) for run in weights_of[measure]))
    )


def _weight_notices(readings: Sequence[Reading]) -> Iterator[Notice]:
    if len(readings) == 2:
        remedy = "Pass several files per side with `--base` and `--head`."
        if any(reading.samples is None for reading in readings):
            message = "The weights are not sample counts, so the noise is unknown."
            yield Notice("noise-unknown", message, remedy, "note")
        elif any(map(looks_weighted, readings)):
            message = "Weights this large are rarely sample counts, so noise may be understated."
            yield Notice("noise-understated", message, remedy, "note")


def looks_weighted(reading: Reading) -> bool:
    """Detect weights such as perf's cycles. True sample counts always include a rare stack."""
    return reading.weights_in == "samples" and min(reading.profile.stacks.values()) >= 1000
