"""Timing one round of a case against a reference workload, to cancel drift in machine speed."""

import statistics
from functools import cache

from ..replies import Round
from .loop import Loop
from .reference import WORK

# This is far shorter than a scheduler slice, and than the seconds that one machine speed lasts.
_BLOCK_NS = 250_000
# A slow statement gets fewer blocks.
_LONGEST_ROUND_NS = 1_000_000_000


@cache
def reference_loop(name: str) -> Loop:
    return Loop("work()", {"work": WORK[name]})


def measure_round(reference: str, loop: Loop, blocks: int) -> Round:
    blocks = min(blocks, max(1, int(_LONGEST_ROUND_NS / (loop.rough_ns or 1))))
    return Round(reference, *interleave(loop, reference_loop(reference), blocks))


def interleave(loop: Loop, reference: Loop, blocks: int) -> tuple[float, float]:
    """Time blocks of ``loop`` between blocks of ``reference``. Return the median ns and ratio."""
    calls, reference_calls = loop.calls_in(_BLOCK_NS), reference.calls_in(_BLOCK_NS)
    times_ns, ratios = [], []
    before_ns = reference.ns_per_call(reference_calls)
    for _ in range(blocks):
        time_ns = loop.ns_per_call(calls)
        after_ns = reference.ns_per_call(reference_calls)
        times_ns.append(time_ns)
        ratios.append(2 * time_ns / (before_ns + after_ns))
        before_ns = after_ns
    return statistics.median(times_ns), statistics.median(ratios)


def calibrate(sweeps: int) -> dict[str, float]:
    """Return each reference workload's time in ns in the machine's quieter moments."""
    loops = {name: reference_loop(name) for name in WORK}
    calls = {name: loop.calls_in(_BLOCK_NS) for name, loop in loops.items()}
    times_ns: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(sweeps):
        for name, loop in loops.items():
            times_ns[name].append(loop.ns_per_call(calls[name]))
    return {name: sorted(times)[len(times) // 10] for name, times in times_ns.items()}
