"""The instrument for what a hot loop hides: a case's first call, and the memory that it leaves."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from ..measured import requests
from ..measured.replies import Inspected, Sample
from ..measured.session import Request
from .inspector import Inspector, Samples


def sample(
    inspector: Inspector, earlier: Mapping[str, Samples[Sample]]
) -> dict[str, Samples[Sample]]:
    """Take one more sample of each side.

    The second waits longer for a cache to fill, and the third watches both sides equally long.
    """
    taken = max(max(len(own.base), len(own.head)) for own in earlier.values())
    batches = {
        case: max(s.last_batch for s in (*own.base[:1], *own.head[:1])) if taken > 1 else None
        for case, own in earlier.items()
    }

    def request(batch: list[str], timeout_s: float, fork: bool) -> Request[dict[str, Inspected]]:
        return requests.cold_calls({c: batches[c] for c in batch}, taken == 1, timeout_s, fork)

    found = inspector.sample(earlier, request, lambda inspected: inspected.sample)
    loaded = {side: set(names) for side, names in inspector.modules().items()}
    return {
        case: replace(
            own, base=_without(own.base, loaded["head"]), head=_without(own.head, loaded["base"])
        )
        for case, own in found.items()
    }


def _without(samples: Sequence[Sample], loaded: Container[str]) -> list[Sample]:
    """The other side has paid for a ``loaded`` module in its import, which is judged apart."""
    return [
        replace(each, imports_ns={m: ns for m, ns in each.imports_ns.items() if m not in loaded})
        for each in samples
    ]
