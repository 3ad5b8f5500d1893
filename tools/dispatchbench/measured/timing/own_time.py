"""Leaving out the time in which another process had the core."""

import resource
import time
from collections.abc import Callable


def own_time(elapsed_ns: Callable[[], float]) -> float:
    """Return the time that some work reports, less any in which another process had the core."""
    switches, cpu_ns = _voluntary_switches(), time.thread_time_ns()
    wall_ns = elapsed_ns()
    cpu_ns = time.thread_time_ns() - cpu_ns
    # If the work itself blocked, the time off the core is its own.
    return wall_ns if _voluntary_switches() > switches else min(wall_ns, cpu_ns)


def _voluntary_switches() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
