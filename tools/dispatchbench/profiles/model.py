"""A profile: a weight for each distinct stack."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

Stack = tuple[str, ...]
"""Frame names, from the root to the leaf."""

NO_FRAMES = "[no frames]"
"""Stands in for the stack of a sample that had none."""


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

    @property
    def total(self) -> float:
        whole = all(isinstance(weight, int) for weight in self.stacks.values())
        return sum(self.stacks.values()) if whole else math.fsum(self.stacks.values())

    def scaled_to(self, total: float) -> Profile:
        factor = total / self.total
        return Profile({stack: weight * factor for stack, weight in self.stacks.items()})

    def renamed(self, rename: Callable[[str], str]) -> Profile:
        once = cache(rename)
        return Profile.of((tuple(map(once, stack)), w) for stack, w in self.stacks.items())

    def below(self, is_root: Callable[[str], bool]) -> Profile:
        """Only the stacks that pass through such a frame, each cut to start there."""
        roots = (
            (stack, next((i for i, frame in enumerate(stack) if is_root(frame)), None))
            for stack in self.stacks
        )
        return Profile.of((stack[i:], self.stacks[stack]) for stack, i in roots if i is not None)
