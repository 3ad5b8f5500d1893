"""Timing an import while the other side's process makes its own."""

import contextlib
import ctypes
import importlib
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..forks import move_to, on_cores

# A core keeps one speed for far longer than this.
_TURN_S = 0.1

shared_ns = 0.0
"""The time of the package's imports that an ancestor has made for it."""


def own_ns(package: str) -> float:
    """Import the package. Its time includes any sleep or disk read, but no wait for the core."""
    started_ns = _own_clock_ns()
    importlib.import_module(package)
    return _own_clock_ns() - started_ns


def loading_ns(binaries: Sequence[str]) -> float:
    """Load torch's libraries as its import would, which makes only the first one global."""
    started_ns = _own_clock_ns()
    for number, binary in enumerate(binaries):
        ctypes.CDLL(binary, ctypes.RTLD_LOCAL if number else ctypes.RTLD_GLOBAL)
    return _own_clock_ns() - started_ns


@contextlib.contextmanager
def in_turn_on(cores: Sequence[int]) -> Iterator[None]:
    """The other side is given the cores in reverse, so that neither gets the faster one."""
    hook: Any = _Turns(cores)
    sys.meta_path.insert(0, hook)
    try:
        with on_cores(cores):
            yield
    finally:
        sys.meta_path.remove(hook)


@dataclass(frozen=True)
class _Turns:
    """An import hook that finds nothing. The two sides stay in step by the system's clock."""

    cores: Sequence[int]

    def find_spec(self, *arguments: object) -> None:
        if self.cores:
            move_to([self.cores[int(time.monotonic() / _TURN_S) % len(self.cores)]])


def _own_clock_ns() -> int:
    """Only Linux reports the wait for a core, and only there do two sides share one."""
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat", "rb") as counters:
        return time.perf_counter_ns() - int(counters.read().split()[1])
    return time.perf_counter_ns()
