"""Charging calls for the garbage collector's work.

The collector runs once in hundreds of calls, so a median of short blocks would never see it. Its
time is therefore taken out of the block that it falls in, and shared among all the calls.

Objects from the imports are frozen, so a full collection costs less than in a real program.
"""

from __future__ import annotations

import contextlib
import gc
import sys
import time
from collections.abc import Callable, Iterator

# Calls that leave fewer objects than this behind cost the collector less than starting it does.
_FEWEST_OBJECTS, _FEWEST_OBJECTS_PER_CALL = 10, 0.05
# A free-threaded Python has no generations, so each collection would walk through all of torch.
# The garbage that calls leave is then not charged to them, and only the inspection shows a cycle.
_HAS_GENERATIONS = "t" not in sys.abiflags


class Collector:
    """Times the collections in a ``with`` block, which starts with no garbage of earlier calls."""

    def __init__(self) -> None:
        self.total_ns = 0
        self._started_ns = 0

    def __enter__(self) -> Collector:
        if _HAS_GENERATIONS:
            gc.collect(1)
        gc.callbacks.append(self._on_collection)
        return self

    def __exit__(self, *exception: object) -> None:
        gc.callbacks.remove(self._on_collection)

    def excluded_from(self, elapsed_ns: Callable[[int], float], calls: int) -> float:
        """Time a block of calls, less the collections that happened in it."""
        before_ns = self.total_ns
        return max(elapsed_ns(calls) - (self.total_ns - before_ns), 0.0)

    def finish(self, calls: int) -> float:
        """Collect what the calls have left behind. Return the collector's time per call."""
        worthwhile = gc.get_count()[0] >= max(_FEWEST_OBJECTS, _FEWEST_OBJECTS_PER_CALL * calls)
        if _HAS_GENERATIONS and gc.isenabled() and (worthwhile or self.total_ns):
            gc.collect(1)
        return self.total_ns / max(calls, 1)

    def _on_collection(self, phase: str, details: object) -> None:
        if phase == "start":
            self._started_ns = time.perf_counter_ns()
        else:
            self.total_ns += time.perf_counter_ns() - self._started_ns


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Turn the collector off, and afterward leave it as it was."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
