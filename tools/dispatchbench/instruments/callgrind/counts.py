"""What was counted for one case on one side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...base.json_files import dump_json
from ...base.storage import write_text
from ...profiles.model import Profile

_LOOP = "timed_loop"


@dataclass(frozen=True)
class Trace:
    """The Python code of many calls."""

    bytecodes: Profile
    """Per call, by function."""
    varies: bool


@dataclass(frozen=True)
class Count:
    blocks: tuple[float, ...]
    """The instructions per call in each block."""
    profile: Profile
    """Per call, in the block that had fewest."""
    trace: Trace

    @classmethod
    def of(cls, blocks: Sequence[Profile], empty: Profile, calls: int, trace: Trace) -> Count:
        """``empty`` is a block of a loop that calls nothing, which is taken out stack by stack."""
        per_call = [
            Profile.of(
                ((_LOOP, *stack), own / calls)
                for stack, weight in block.stacks.items()
                if (own := weight - empty.stacks.get(stack, 0)) > 0
            )
            for block in blocks
        ]
        totals = tuple(profile.total for profile in per_call)
        return cls(totals, per_call[totals.index(min(totals))], trace)


Counts = Mapping[str, Mapping[str, Count]]
"""By side, and then by case."""


def save(path: Path, counts: Counts) -> None:
    blocks = {
        f"{side}_instructions": {case: count.blocks for case, count in cases.items()}
        for side, cases in counts.items()
    }
    write_text(path, dump_json(blocks))
