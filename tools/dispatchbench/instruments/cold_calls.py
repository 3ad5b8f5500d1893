"""The instrument for what a hot loop hides: a case's first call, and the memory that it leaves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from .inspector import Inspector, Samples


@dataclass(frozen=True)
class Sample:
    retained_bytes: int
    cycle_objects: float
    cycle_types: tuple[str, ...]
    last_batch: int
    """The number of calls in the last batch for which memory was watched."""
    first_call_ns: float | None = None
    """The time without ``imports_ns``."""
    imports_ns: dict[str, float] = field(default_factory=dict)


def sample(
    inspector: Inspector, earlier: Mapping[str, Samples[Sample]]
) -> dict[str, Samples[Sample]]:
    """Take one more sample of each side. After the first, both are watched equally long."""
    batches = {
        case: max((each.last_batch for each in (*own.base, *own.head)), default=None)
        for case, own in earlier.items()
    }
    found = {}
    for case, new in inspector.measure(batches).items():
        base, head = (msgspec.convert(side, list[Sample]) for side in (new.base, new.head))
        found[case] = Samples(base, head, new.errors)
    return found
