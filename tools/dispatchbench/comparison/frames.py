"""Which frames explain a change, judged across several processes a side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

from ..profiles.diff import FrameChange, frame_changes, self_weights
from ..profiles.model import Profile
from .statistics import shift_interval

# Four processes a side is the least that can reach this level.
_ALPHA = 0.05
# Each frame is tested on its own, and an error in the case's time spreads over all of them, so some
# intervals miss zero by chance. A finding's whole interval lies beyond this share of the change.
_LEAST_SHARE_OF_CHANGE = 0.1


def pooled(profiles: Sequence[Profile], ns_per_call: float) -> Profile:
    """One profile in ns per call, in which every process has the same weight."""
    return Profile.merged(profile.scaled_to(ns_per_call / len(profiles)) for profile in profiles)


def explain(
    base: Sequence[Profile], head: Sequence[Profile], base_ns: float, head_ns: float
) -> tuple[FrameChange, ...]:
    """Every frame in ns per call. Sampling slows a process, so the times come from elsewhere."""
    before = [self_weights(profile.scaled_to(base_ns)) for profile in base]
    after = [self_weights(profile.scaled_to(head_ns)) for profile in head]
    changes = frame_changes(pooled(base, base_ns), pooled(head, head_ns))
    # Among hundreds of C++ frames with a few samples each, some differ in every process by chance.
    errors = -NormalDist().inv_cdf(_ALPHA / 2 / len(changes))
    frames = []
    for frame in changes:
        ours, theirs = ([run.get(frame.name, 0.0) for run in side] for side in (before, after))
        interval = shift_interval(ours, theirs, _ALPHA)
        if interval is None:
            frames.append(frame)
            continue
        least_ns = _LEAST_SHARE_OF_CHANGE * abs(head_ns - base_ns)
        stands_out = interval.low > least_ns or interval.high < -least_ns
        sampling_ns = math.hypot(
            _sampling_error(frame.base_self, base, base_ns),
            _sampling_error(frame.head_self, head, head_ns),
        )
        stands_out = stands_out and abs(frame.self_change) > errors * sampling_ns
        frames.append(replace(frame, low=interval.low, high=interval.high, finding=stands_out))
    return tuple(frames)


def _sampling_error(self_ns: float, profiles: Sequence[Profile], ns_per_call: float) -> float:
    """The binomial standard error of a frame's pooled time."""
    per_sample = sum(1 / profile.total for profile in profiles) / len(profiles) ** 2
    return math.sqrt(max(self_ns * (ns_per_call - self_ns), 0.0) * per_sample)
