"""The instrument for what a hot loop hides: a case's first call, and the memory that it leaves."""

from collections.abc import Mapping

from ..measured.replies import Sample
from .inspector import Inspector, Samples


def sample(
    inspector: Inspector, earlier: Mapping[str, Samples[Sample]]
) -> dict[str, Samples[Sample]]:
    """Take one more sample of each side. After the first, both are watched equally long."""
    batches = {
        case: max((each.last_batch for each in (*own.base, *own.head)), default=None)
        for case, own in earlier.items()
    }
    return inspector.measure(batches)
