"""The timed loop."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import statistics
import sys
import textwrap
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from types import CodeType, FrameType, FunctionType
from typing import Any

Clock = Callable[[], int]
Around = Callable[[], contextlib.AbstractContextManager[Any]]

# The statement is compiled into the loop, as in timeit: a call per iteration would add 50 ns.
# Profiles are trimmed at this function's name, and stored profiles contain it, so do not rename it.
_SOURCE = """\
def timed_loop({names}_loop_clock, _loop_calls):
    _loop_start = _loop_clock()
    for _loop_turn in _loop_calls:
{statement}
    return _loop_clock() - _loop_start
"""

# CUDA's queue blocks at about 1,000 pending launches, and the clock would then time the GPU. No
# built-in call launches more than a few kernels.
CUDA_CALLS_PER_BLOCK = 100
# CPython specializes a function's bytecode over its first few dozen calls.
_FIRST_WARM_UP_CALLS = 100


class Loop:
    """Times a statement whose locals are ``variables``. Each block runs in a new ``around()``."""

    def __init__(
        self,
        statement: str,
        variables: Mapping[str, Any],
        namespace: Mapping[str, Any] | None = None,
        around: Around = contextlib.nullcontext,
        synchronise: Callable[[], None] | None = None,
        clock: Clock = time.perf_counter_ns,
    ) -> None:
        source = _SOURCE.format(
            names="".join(f"{name}, " for name in variables),
            statement=textwrap.indent(statement, " " * 8),
        )
        names = dict(namespace or {})
        exec(compile(source, "<dispatchbench>", "exec"), names)
        self.function: FunctionType = names["timed_loop"]
        self._names, self._clock = list(variables), clock
        self.bind(variables)
        self.around = around
        self._synchronize = synchronise
        self._clock_ns = 0.0
        with around():
            self.elapsed_ns(_FIRST_WARM_UP_CALLS)
        self._clock_ns = statistics.median(self._run(repeat(None, 0)) for _ in range(25))

    def bind(self, variables: Mapping[str, Any]) -> None:
        self._with_clock = partial(self.function, *(variables[name] for name in self._names))
        self._run = partial(self._with_clock, self._clock)

    def ns_per_call(self, calls: int, warm_up: int = 3) -> float:
        """Time one block, after ``warm_up`` untimed calls that refill the CPU's caches."""
        return self.blocks(1, calls, warm_up)[0]

    def blocks(self, blocks: int, calls: int, warm_up: int) -> list[float]:
        """Return the ns per call in each of several back-to-back blocks, after one warm-up."""
        with self.around():
            self.elapsed_ns(warm_up)
            return [max(self.elapsed_ns(calls), 0.0) / calls for _ in range(blocks)]

    def between(self, mark: Clock, calls: int, warm_up: int) -> None:
        """Run one block, and call ``mark`` where the clock would be read."""
        with self.around():
            self._run(repeat(None, warm_up))
            self._with_clock(mark, repeat(None, calls))

    def calls_in(self, duration_ns: float) -> int:
        fastest_ns = min(self.blocks(3, 20, warm_up=3))
        return max(1, round(duration_ns / max(fastest_ns, 1.0)))

    def functions(self) -> set[CodeType]:
        """Return the Python functions that one call enters."""
        with self.around():
            return set(entered_by(partial(self._run, repeat(None, 1)))[1][1:])

    def code_digest(self) -> str:
        """Hash the bytecode that one call runs, and the path that the call takes through it."""
        digest = hashlib.sha256()

        def on_event(frame: FrameType, event: str, _argument: object) -> Any:
            code = frame.f_code
            if event == "call":
                constants = [c for c in code.co_consts if not isinstance(c, CodeType | frozenset)]
                digest.update(code.co_code + ascii([code.co_names, constants]).encode())
            digest.update(b"%d," % frame.f_lasti)
            return on_event

        previous = sys.gettrace()
        with self.around():
            sys.settrace(on_event)
            try:
                self._run(repeat(None, 1))
            finally:
                sys.settrace(previous)
        return digest.hexdigest()

    def elapsed_ns(self, calls: int) -> float:
        """Return a block's total time, less the clock's cost. Call this inside ``around()``."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            if self._synchronize is None:
                return float(self._run(repeat(None, calls)) - self._clock_ns)
            total_ns = 0.0
            for done in range(0, calls, CUDA_CALLS_PER_BLOCK):
                self._synchronize()
                launches = min(CUDA_CALLS_PER_BLOCK, calls - done)
                total_ns += self._run(repeat(None, launches)) - self._clock_ns
            self._synchronize()
            return total_ns
        finally:
            if collecting:
                gc.enable()


def entered_by(call: Callable[[], Any]) -> tuple[Any, list[CodeType]]:
    """Return the call's result, and the Python functions that it enters, in order."""
    entered = []

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event == "call":
            entered.append(frame.f_code)

    previous = sys.getprofile()
    sys.setprofile(on_event)
    try:
        return call(), entered
    finally:
        sys.setprofile(previous)
