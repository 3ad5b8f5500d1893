"""Finding the frames that explain a change, from several processes on each side.

A frame's interval comes from the spread of its shares, and treats the case's two times as exact.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..profiles import noise
from ..profiles.frames import FrameChange, frame_changes, is_finding
from ..profiles.model import Profile
from ..verdicts.statistics import shift_interval

# A Mann-Whitney test needs at least four processes per side to reach this level.
_ALPHA = 0.05
# Each frame is tested on its own, and an error in the case's time spreads over all of them, so some
# intervals miss zero by chance. A finding's whole interval lies beyond this share of the change.
LEAST_SHARE_OF_CHANGE = 0.1


def pooled(profiles: Sequence[Profile], ns_per_call: float) -> Profile:
    """Merge profiles into one in ns per call, giving every process the same weight."""
    return Profile.merged(profile.scaled_to(ns_per_call / len(profiles)) for profile in profiles)


def explain(
    base: Sequence[Profile], head: Sequence[Profile], base_ns: float, head_ns: float
) -> tuple[FrameChange, ...]:
    """Return each frame's change, scaled to the given ns because sampling slows a process."""
    before = [profile.scaled_to(base_ns).self_weights for profile in base]
    after = [profile.scaled_to(head_ns).self_weights for profile in head]
    changes = frame_changes(pooled(base, base_ns), pooled(head, head_ns))
    # Among hundreds of C++ frames with a few samples each, some differ in every process by chance.
    errors = noise.standard_errors(len(changes))
    sampling = [
        [noise.Sampling(ns, profile.total, rescaled=True) for profile in side]
        for side, ns in ((base, base_ns), (head, head_ns))
    ]
    frames = []
    for frame in changes:
        base_runs, head_runs = ([run.get(frame.name, 0.0) for run in s] for s in (before, after))
        interval = shift_interval(base_runs, head_runs, _ALPHA)
        if interval is None:
            frames.append(frame)
            continue
        least_ns = LEAST_SHARE_OF_CHANGE * abs(head_ns - base_ns)
        sampling_ns = noise.sampling_error((base_runs, head_runs), sampling, errors)
        low, high = interval.low, interval.high
        finding = is_finding(frame.self_change, sampling_ns, least_ns, (low, high))
        frames.append(replace(frame, low=low, high=high, finding=finding))
    return tuple(frames)
