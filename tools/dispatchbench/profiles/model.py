"""A profile: a weight for each distinct stack."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code

Stack = tuple[str, ...]
"""Frame names, from the root to the leaf."""

NO_FRAMES = "[no frames]"
"""The placeholder frame for a sample with an empty stack."""
HIDDEN = "[hidden]"
"""The placeholder frame for a stack whose frames are all hidden."""
MOST_WEIGHT = 1e130
"""Weights below this can be summed, and the sum squared, without overflow."""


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
        integral = all(isinstance(weight, int) for weight in self.stacks.values())
        return sum(self.stacks.values()) if integral else math.fsum(self.stacks.values())

    @property
    def frames(self) -> set[str]:
        return set(chain.from_iterable(self.stacks))

    def scaled_to(self, total: float) -> Profile:
        factor = total / self.total
        return Profile({stack: weight * factor for stack, weight in self.stacks.items()})

    def renamed(self, rename: Callable[[str], str]) -> Profile:
        cached = cache(rename)
        return Profile.of((tuple(map(cached, stack)), w) for stack, w in self.stacks.items())

    def ordered(self) -> Profile:
        """Sort the stacks, so that sums of floats do not depend on the order of a file's lines."""
        return Profile(dict(sorted(self.stacks.items())))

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


def no_samples(source: str) -> InputError:
    return InputError(
        f"{code(source)} has no samples. py-spy writes such a file, and reports success, when "
        "the process was idle or ended before the first sample. Record for longer."
    )
