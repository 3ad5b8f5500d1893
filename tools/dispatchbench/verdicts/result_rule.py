"""Deciding whether the two sides of a case return different results."""

import math
from collections.abc import Iterator, Sequence

from ..measured.replies import Part
from .model import Metric

Result = Sequence[Part]
Difference = tuple[str, str, str]
"""What differs, and how the base and the head have it."""

# Another order of operations changes a value by less than this share of the largest one.
_ROUNDING, _COARSE_ROUNDING = 1e-4, 2e-2
_COARSE = ("float16", "float8")
_SHOWN_VALUES = 4


def results(base: Sequence[Result], head: Sequence[Result]) -> Metric:
    """Each sample has another seed and process. What varies among a side's samples is chance."""
    by_chance = {
        key
        for side in (base, head)
        for other in side[1:]
        for key, _ in _differences(side[0], other)
    }
    # Only the later samples come from a pair whose sides share a hash seed.
    lasting = (found for key, found in _differences(base[-1], head[-1]) if key not in by_chance)
    difference = next(lasting, None)
    return Metric("inconclusive", details=difference) if difference else Metric("unchanged")


def _differences(base: Result, head: Result) -> Iterator[tuple[tuple[str, str], Difference]]:
    by_path = {part.path: part for part in head}
    for old in base:
        if (new := by_path.get(old.path)) is None:
            continue  # Its container differs in length or in type, or it is a renamed attribute.
        if old.is_default and new.is_default:
            continue
        form = [(k, getattr(old, k), getattr(new, k)) for k in ("type", "dtype", "shape")]
        if changed := [each for each in form if None not in each and each[1] != each[2]]:
            # How a type stores its data is its own business.
            kind, before, after = changed[0]
            yield from [((old.path, kind), (kind, before, after))] * ("." not in old.path)
        elif shown := _values(old, new):
            yield (old.path, "value"), ("value", *shown)


def _values(old: Part, new: Part) -> tuple[str, str] | None:
    """Return a few values of each side from the first that differs, if any does."""
    if old.text != new.text:
        return str(old.text), str(new.text)
    if not (old.values and new.values):
        return None
    dtype = old.dtype or "float"
    is_rounded = "float" in dtype or "complex" in dtype
    share = _COARSE_ROUNDING if any(name in dtype for name in _COARSE) else _ROUNDING
    largest = max((abs(v) for v in (*old.values, *new.values) if math.isfinite(v)), default=0)
    for at, (a, b) in enumerate(zip(old.values, new.values, strict=False)):
        if repr(a) != repr(b) and not abs(a - b) <= is_rounded * share * largest:
            before, after = (
                ", ".join(f"{value:.6g}" for value in side[at : at + _SHOWN_VALUES])
                for side in (old.values, new.values)
            )
            return before, after
    return None
