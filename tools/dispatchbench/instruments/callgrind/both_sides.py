"""Counting the instructions of both sides at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...render.progress import Watch
from ...targets.provenance import same_binaries
from ...targets.side import Side
from . import attribution
from .counts import Count
from .valgrind import CALLS, Counter, Valgrind, count_at_once


@dataclass(frozen=True)
class Counted:
    counts: dict[str, dict[str, Count]]
    """By side, and then by case."""
    errors: dict[str, dict[str, str]]
    """By case, and then by side."""
    interrupted: bool


def count_sides(
    valgrind: Valgrind,
    sides: tuple[Side, Side],
    cases: Sequence[str],
    blocks: tuple[int, int],
    timeout_s: float,
    watch: Watch,
) -> Counted:
    """After Ctrl-C, return the counts so far. Two builds' functions get the same names."""
    two_builds = not same_binaries(sides[0].provenance, sides[1].provenance)
    options = CALLS, blocks, timeout_s, two_builds
    base, head = (Counter(valgrind, side, cases, *options) for side in sides)
    interrupted = False
    try:
        count_at_once([base, head], watch)
    except KeyboardInterrupt:
        interrupted = True
    old, new = dict(base.counts), dict(head.counts)
    both = [case for case in cases if case in old and case in new]
    for case in both if two_builds else ():
        old[case], new[case] = attribution.matched(old[case], new[case])
    failures = {"base": base.failures, "head": head.failures}
    return Counted(
        {"base": old, "head": new},
        {case: {s: own[case] for s, own in failures.items() if case in own} for case in cases},
        interrupted,
    )
