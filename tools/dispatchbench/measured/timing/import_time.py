"""Timing an import while the other side's process, on the same core, makes its own."""

import contextlib
import importlib
import time

shared_ns = 0.0
"""The time of the package's imports that an ancestor has made for it."""


def own_ns(package: str) -> float:
    """Import the package. Its time includes any sleep or disk read, but no wait for the core."""
    started_ns = time.perf_counter_ns() - _waited_ns()
    importlib.import_module(package)
    return time.perf_counter_ns() - _waited_ns() - started_ns


def _waited_ns() -> int:
    """Only Linux reports the wait, and only there do two sides share a core."""
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat", "rb") as counters:
        return int(counters.read().split()[1])
    return 0
