"""Timing a workload's imports, including those that torch makes at the first use of a feature."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def timing_imports() -> Iterator[list[float]]:
    """Yield a list that receives the seconds of each outermost import in this thread."""
    # Python calls this function only for a module that is not loaded yet, so the rest run as ever.
    machinery: Any = sys.modules["_frozen_importlib"]
    load, thread, seconds = machinery._find_and_load, threading.get_ident(), list[float]()
    importing = False

    def timed(*arguments: object) -> Any:
        nonlocal importing
        if importing or threading.get_ident() != thread:
            return load(*arguments)
        importing, started = True, time.perf_counter()
        try:
            return load(*arguments)
        finally:
            importing = False
            seconds.append(time.perf_counter() - started)

    machinery._find_and_load = timed
    try:
        yield seconds
    finally:
        machinery._find_and_load = load
