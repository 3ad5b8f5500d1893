"""A profile: a weight for each distinct stack."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from operator import itemgetter

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, some

Stack = tuple[str, ...]
"""Frame names, from the root to the leaf."""

NO_FRAMES = "[no frames]"
"""The placeholder frame for a sample with an empty stack."""
HIDDEN = "[hidden]"
"""The placeholder frame for a stack whose frames are all hidden."""
MOST_WEIGHT = 1e130
"""Weights below this can be summed, and the sum squared, without overflow."""
SECONDS_IN = {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3, "seconds": 1.0}


@dataclass(frozen=True)
class Profile:
    stacks: dict[Stack, float]

    @classmethod
    def of(cls, samples: Iterable[tuple[Stack, float]]) -> Profile:
        stacks: dict[Stack, float] = defaultdict(int)
        for stack, weight in samples:
            stacks[stack] += weight
        return cls(dict(stacks))

    @classmethod
    def merged(cls, profiles: Iterable[Profile]) -> Profile:
        return cls.of(item for profile in profiles for item in profile.stacks.items())

    @cached_property
    def total(self) -> float:
        integral = set(map(type, self.stacks.values())) <= {int}
        return sum(self.stacks.values()) if integral else math.fsum(self.stacks.values())

    @cached_property
    def frames(self) -> set[str]:
        return set(vars(self).get("inclusive_weights") or chain.from_iterable(self.stacks))

    @cached_property
    def self_weights(self) -> dict[str, float]:
        weights: dict[str, float] = defaultdict(int)
        for stack, weight in self.stacks.items():
            weights[stack[-1]] += weight
        return dict(weights)

    @cached_property
    def inclusive_weights(self) -> dict[str, float]:
        """Sum the stacks that contain each frame. A recursive frame counts once per stack."""
        # Grouping by weight lets `Counter` do the work in C, and most stacks share their weight.
        by_weight: dict[float, list[Stack]] = defaultdict(list)
        for stack, weight in self.stacks.items():
            by_weight[weight].append(stack)
        weights: dict[str, float] = defaultdict(int)
        for weight, stacks in by_weight.items():
            for frame, times in Counter(chain.from_iterable(map(set, stacks))).items():
                weights[frame] += weight * times
        return dict(weights)

    def scaled_to(self, total: float) -> Profile:
        return self.times(total / self.total)

    def times(self, factor: float) -> Profile:
        return Profile({stack: weight * factor for stack, weight in self.stacks.items()})

    def renamed(self, rename: Callable[[str], str]) -> Profile:
        cached = cache(rename)
        return Profile.of((tuple(map(cached, stack)), w) for stack, w in self.stacks.items())

    def ordered(self) -> Profile:
        """Sort the stacks, so that sums of floats do not depend on the order of a file's lines."""
        return Profile(dict(sorted(self.stacks.items(), key=itemgetter(0))))

    def through(self, frames: set[str]) -> Profile:
        """Keep only the stacks that contain one of these frames."""
        return Profile({s: weight for s, weight in self.stacks.items() if not frames.isdisjoint(s)})

    def without(self, frames: set[str]) -> Profile:
        """Remove these frames. Their weight goes to their callers, so the total is unchanged."""
        return Profile.of(
            (tuple(frame for frame in stack if frame not in frames) or (HIDDEN,), weight)
            for stack, weight in self.stacks.items()
        )

    def below(self, is_root: Callable[[str], bool]) -> Profile:
        """Keep only the stacks that contain a root frame, and drop that frame's callers."""
        roots = (
            (stack, next((i for i, frame in enumerate(stack) if is_root(frame)), None))
            for stack in self.stacks
        )
        return Profile.of((stack[i:], self.stacks[stack]) for stack, i in roots if i is not None)


@dataclass(frozen=True)
class Reading:
    """A profile, with the metadata from its file."""

    source: str
    profile: Profile
    samples: float | None
    """The number of samples, which determines the noise. None if the file does not reveal it."""
    weights_in: str = "samples"
    notices: tuple[Notice, ...] = ()
    seconds: float | None = None
    """The time that all the samples stand for, if the file gives their rate."""
    inclusive: Profile | None = None
    """If the format has no stacks, this has each frame's inclusive weight as a stack of one."""

    def scaled_to(self, total: float) -> Reading:
        inclusive = self.inclusive and self.inclusive.times(total / self.profile.total)
        return replace(self, profile=self.profile.scaled_to(total), inclusive=inclusive)

    def readable(self) -> Reading:
        """Give seconds as milliseconds, so that a function's time needs few decimals."""
        if self.weights_in != "seconds":
            return self
        inclusive = self.inclusive and self.inclusive.times(1000)
        return replace(
            self, profile=self.profile.times(1000), inclusive=inclusive, weights_in="milliseconds"
        )


def without_stacks(
    source: str, costs: Iterable[tuple[str, float, float]], unit: str, at_most: Collection[str] = ()
) -> Reading:
    """Make the reading of a format that gives only each frame's self and inclusive cost.

    ``at_most`` names the functions for whose inclusive cost the file gives only an upper bound.
    """
    rows = list(costs)
    own = Profile.of(((name,), weight) for name, weight, _ in rows if weight)
    if not own.stacks:
        raise InputError(
            f"{code(source)} records no cost. Check that the code ran while it was profiled."
        )
    inclusive = Profile.of(((name,), weight) for name, _, weight in rows if weight)
    # Recursion can leave a format's inclusive figure above the total, or below the self cost.
    inclusive = Profile(
        {
            stack: min(max(inclusive.stacks.get(stack, 0), own.stacks.get(stack, 0)), own.total)
            for stack in {**inclusive.stacks, **own.stacks}
        }
    )
    message = (
        "The format has callers but no stacks, so there is no call path, and a flamegraph can show "
        "only each function's self cost. Self and inclusive figures are exact"
    )
    if at_most:
        message += (
            f", except that the inclusive figure is an upper bound for {some(sorted(at_most))}, "
            "because of mutual recursion"
        )
    notice = Notice(
        "no-stacks", f"{message}.", "py-spy and `torch.profiler` record stacks.", "note"
    )
    return Reading(source, own, None, unit, (notice,), inclusive=inclusive)


def no_samples(source: str) -> InputError:
    return InputError(
        f"{code(source)} has no samples. py-spy writes such a file, and reports success, when "
        "the process was idle or ended before the first sample: record for longer. torch's "
        "`export_stacks` writes one unless the profiler has `with_stack=True` and "
        "`experimental_config=torch._C._profiler._ExperimentalConfig(verbose=True)`."
    )
