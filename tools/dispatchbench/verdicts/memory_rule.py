"""Judging the memory that a case's calls leave behind, from a few samples of each side."""

from collections.abc import Callable, Sequence

from ..measured.replies import Sample
from .model import Metric
from .verdict import Verdict


def retained_bytes(base: Sequence[Sample], head: Sequence[Sample]) -> Metric:
    return _closest(*([sample.retained_bytes for sample in side] for side in (base, head)))


def retained_gpu_bytes(base: Sequence[Sample], head: Sequence[Sample]) -> Metric | None:
    if all(sample.retained_gpu_bytes is None for sample in (*base, *head)):
        return None
    return _closest(*([sample.retained_gpu_bytes or 0 for sample in side] for side in (base, head)))


def _closest(old: Sequence[int], new: Sequence[int]) -> Metric:
    """Take the sides' closest samples. A table that grows in steps can show no growth in one."""
    if min(new) < min(old):
        return of_bytes(min(old), min(max(new), min(old)))
    return of_bytes(min(max(old), min(new)), min(new))


def cycle_objects(base: Sequence[Sample], head: Sequence[Sample]) -> Metric:
    old, new = (min(sample.cycle_objects for sample in side) for side in (base, head))
    return of_cycles(old, new, tuple(head[-1].cycle_types or base[-1].cycle_types))


def of_bytes(base: float, head: float) -> Metric:
    """Judge the bytes per call that are never freed."""

    def grew(old: float, new: float) -> bool:
        # A table grows in steps, which makes a small size very uncertain.
        return new >= old + 4 and new > min(3 * old, 1.25 * old + 64)

    return Metric(_verdict(grew, base, head), base, head)


def of_cycles(base: float, head: float, types: tuple[str, ...] = ()) -> Metric:
    """Judge the objects per call that only the garbage collector frees."""

    def grew(old: float, new: float) -> bool:
        # One more object in an existing cycle is not a new cycle.
        return new >= 1.5 * old + 0.5

    return Metric(_verdict(grew, base, head), base, head, details=types)


def _verdict(grew: Callable[[float, float], bool], base: float, head: float) -> Verdict:
    return "slower" if grew(base, head) else "faster" if grew(head, base) else "unchanged"
