"""The timed loop, and a case made ready for it."""

from __future__ import annotations

import gc
import importlib
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import torch

from .catalogue import Case
from .route import prove

Clock = Callable[[], int]

# The expression is compiled into the loop, as timeit does: a call per iteration would add 50 ns.
# Profiles are cut at this function's name, and stored ones hold it.
_SOURCE = """\
def timed_loop(a, b, clock, calls):
    start = clock()
    for _ in calls:
        {expression}
    return clock() - start
"""

# Near 1,000 pending launches CUDA's queue blocks, and the clock then times the GPU.
CUDA_LAUNCHES_PER_BLOCK = 100
# CPython specialises a function's bytecode over its first few dozen calls.
_FIRST_WARM_UP_CALLS = 100


class Loop:
    """Times one expression over two operands."""

    def __init__(
        self,
        expression: str,
        a: Any,
        b: Any,
        synchronise: Callable[[], None] | None = None,
        clock: Clock = time.perf_counter_ns,
    ) -> None:
        names = _globals()
        exec(compile(_SOURCE.format(expression=expression), "<dispatchbench>", "exec"), names)
        self._run: Callable[[object], int] = partial(names["timed_loop"], a, b, clock)
        self._synchronise = synchronise
        self._clock_ns = 0.0
        self._elapsed_ns(_FIRST_WARM_UP_CALLS)
        self._clock_ns = statistics.median(self._run(repeat(None, 0)) for _ in range(25))

    def ns_per_call(self, calls: int, warm_up: int = 3) -> float:
        """Time one block, after untimed calls that refill the CPU's caches.

        The cost of reading the clock is left out.
        """
        self._elapsed_ns(warm_up)
        return max(self._elapsed_ns(calls), 0.0) / calls

    def calls_in(self, duration_ns: float) -> int:
        """How many calls make a block of about this length."""
        fastest_ns = min(self.ns_per_call(20) for _ in range(3))
        return max(1, round(duration_ns / max(fastest_ns, 1.0)))

    def _elapsed_ns(self, calls: int) -> float:
        collecting = gc.isenabled()
        gc.disable()
        try:
            if self._synchronise is None:
                return self._run(repeat(None, calls)) - self._clock_ns
            total_ns = 0.0
            for done in range(0, calls, CUDA_LAUNCHES_PER_BLOCK):
                self._synchronise()
                launches = min(CUDA_LAUNCHES_PER_BLOCK, calls - done)
                total_ns += self._run(repeat(None, launches)) - self._clock_ns
            self._synchronise()
            return total_ns
        finally:
            if collecting:
                gc.enable()


def prepare(case: Case) -> Loop:
    """Build the operands, prove the route and warm up. Raises whatever the case raises."""
    # A library under test can change torch's dispatch just by being imported.
    importlib.import_module(os.environ.get("DISPATCHBENCH_PACKAGE") or "torch")
    plain_a = torch.tensor([1.0, -2.0], device=case.device)
    plain_b = torch.tensor([3.0, 5.0], device=case.device)
    keep_plain = case.call.needs_tensor_receiver and not case.operand.is_tensor
    a = plain_a if keep_plain else case.operand.wrap(plain_a)
    b = case.operand.wrap(plain_b)

    call = eval(f"lambda a, b: {case.call.expression}", _globals())
    prove(case, partial(call, a, b), call(plain_a, plain_b))
    synchronise = torch.cuda.synchronize if case.device == "cuda" else None
    return Loop(case.call.expression, a, b, synchronise)


def _globals() -> dict[str, Any]:
    return {"torch": torch, "F": torch.nn.functional}
