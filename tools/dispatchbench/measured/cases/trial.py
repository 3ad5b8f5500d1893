"""Trying a case before any timing: whether it runs, how long it takes, and if that drifts."""

import math
import time
from collections.abc import Mapping
from statistics import median
from typing import Any

import torch

from ..forks import killed_after
from ..replies import StatementTrial
from ..timing import drift
from ..timing.loop import Loop
from .case import Case

# A run makes about this many calls of a fast statement in one process.
_AGING_CALLS, _AGING_S = 20_000, 0.15
# Many statements share this time. Each of them then also gets fewer calls in a run.
_TOTAL_AGING_S = 1.5
# A slower statement cannot be repeated often enough here. Its variables' sizes must suffice.
_SLOWEST_AGED_NS = 5_000_000
_SETTLING_CALLS, _SLOWEST_SETTLED_NS = 3, 200_000_000
_WARM_UP_CALLS, _SAMPLES, _SAMPLE_NS, _CLOCK_NS = 20, 5, 20_000, 50
# The reference workload follows the speed of a numerical kernel only to a factor of about 1.4.
_RATIO_IF_RESIZED, _RATIO = 1.5, 2.5


def try_out(case: Case, loop: Loop, timeout_s: float, statements: int = 1) -> StatementTrial:
    """Return the time of a call, and what shows that it drifts, if it does."""
    names = loop.function.__globals__
    with case.locating_errors(), killed_after(timeout_s):
        loop.elapsed_ns(1)
    with case.locating_errors(), killed_after(timeout_s):
        sizes, call_ns, growth = _sizes(names), loop.elapsed_ns(1), None
        # TorchScript and other compilers optimize at one of the first few calls.
        for _ in range(_SETTLING_CALLS if call_ns < _SLOWEST_SETTLED_NS else 1):
            call_ns = min(call_ns, loop.elapsed_ns(1))
        if call_ns < _SLOWEST_AGED_NS:
            call_ns, growth = _age(loop, min(_AGING_S, _TOTAL_AGING_S / statements))
    resized = [name for name, size in _sizes(names).items() if sizes.get(name, size) != size]
    if growth is None:
        drifts = bool(resized)
    else:
        drifts = max(growth, 1 / growth) >= (_RATIO_IF_RESIZED if resized else _RATIO)
    return StatementTrial(call_ns, drifts, growth, tuple(resized))


def _age(loop: Loop, seconds: float) -> tuple[float, float]:
    """Return a call's early time, and the factor by which many more calls change it."""
    reference = drift.reference_loop("medium")

    def sample() -> tuple[float, float]:
        times = [
            (max(loop.ns_per_call(calls, 1), 1), reference.ns_per_call(20)) for _ in range(_SAMPLES)
        ]
        return min(ns for ns, _ in times), median(ns / other_ns for ns, other_ns in times)

    rough_ns = max(min(loop.elapsed_ns(1) for _ in range(_WARM_UP_CALLS)), _CLOCK_NS)
    calls = math.ceil(_SAMPLE_NS / rough_ns)
    call_ns, early = sample()
    deadline, done = time.monotonic() + seconds, 0
    while done < _AGING_CALLS and time.monotonic() < deadline:
        loop.elapsed_ns(calls)
        done += calls
    return call_ns, sample()[1] / early


def _sizes(names: Mapping[str, Any]) -> dict[str, Any]:
    def size(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return None if value.is_nested else tuple(value.shape)
        return len(value) if isinstance(value, list | dict | set | str | tuple) else None

    with torch._C.DisableTorchFunction():
        return {name: size(value) for name, value in names.items() if not name.startswith("__")}
