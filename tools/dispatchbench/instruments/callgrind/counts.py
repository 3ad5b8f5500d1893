"""The instruction counts of one case on one side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...profiles.causes import LOOP, Entries
from ...profiles.model import Profile

_NO_ENTRIES = Entries("the call")


@dataclass(frozen=True)
class Trace:
    """The bytecodes per call of each Python function, and whether they vary between calls."""

    bytecodes: Profile
    varies: bool


@dataclass(frozen=True)
class Count:
    blocks: tuple[float, ...]
    """The instructions per call in each block."""
    profile: Profile
    """The instructions per call of each stack, in the block with the lowest total."""
    trace: Trace
    entries: Entries = _NO_ENTRIES

    @classmethod
    def of(cls, blocks: Sequence[Profile], empty: Profile, calls: int, trace: Trace) -> Count:
        """Build a count, subtracting the ``empty`` loop from each block stack by stack."""
        per_call = [
            Profile.of(
                ((LOOP, *stack), own / calls)
                for stack, weight in block.stacks.items()
                if (own := weight - empty.stacks.get(stack, 0)) > 0
            )
            for block in blocks
        ]
        totals = tuple(profile.total for profile in per_call)
        return cls(totals, per_call[totals.index(min(totals))], trace)
