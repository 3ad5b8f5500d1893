"""Inspecting cases outside the timed loop: their coverage, first calls and memory."""

from __future__ import annotations

import gc
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FrameType
from typing import Any

from . import memory
from .case import Case
from .executors import EAGER
from .forks import Forks, ImportWatch, Job, Outcome, in_fork, killed_after
from .layout import can_fork
from .loop import Loop
from .preparation import cold_loop, prepare

# Enough calls are traced to see periodic work, but a slow call gets only a few.
_TRACED_CALLS, _FEWEST_TRACED_CALLS, _TRACING_S = 60, 5, 0.005
# Losing the core for a moment can make a first call take this long, so it is then timed again.
_DOUBTFUL_NS = range(3_000_000, 100_000_000)
_COMPILING_TIMEOUT_S = 300


def inspect(
    find: Callable[[str], Case],
    measured: Mapping[str, int | None],
    traced: Sequence[str],
    files: Mapping[str, str],
    timeout_s: float,
    fork: bool,
    beat: Callable[[], None],
) -> dict[str, Outcome]:
    """Inspect cases of one process group and device. Outcomes are keyed `measure ID` or `trace ID`.

    ``measured`` maps each case to its ``last_batch`` for memory. ``files`` maps the path of each
    file to trace to the name that the outcome gives it.
    """

    def run(forked: bool, *_: object) -> dict[str, Outcome]:
        cases = {name: find(name) for name in (*traced, *measured)}
        gc.freeze()
        # A CUDA context does not survive a fork, and a compiler would start anew in each.
        plain = all((case.device, case.executor) == ("cpu", EAGER) for case in cases.values())
        fresh = forked and plain and can_fork()
        jobs: dict[str, Job] = {f"trace {n}": partial(_trace, cases[n], files) for n in traced}
        for name, last_batch in measured.items():
            jobs[f"measure {name}"] = partial(_measure, cases[name], last_batch, fresh)
        if fresh:
            return Forks(timeout_s).run(jobs, lambda o: o.get("first_call_ns", 0) in _DOUBTFUL_NS)
        outcomes = {}
        for key, job in jobs.items():
            with killed_after(timeout_s if plain else max(timeout_s, _COMPILING_TIMEOUT_S)):
                outcomes[key] = job(ImportWatch(frozenset(), None))
            beat()
        return outcomes

    return in_fork(partial(run, True), beat) if fork and can_fork() else run(False)


def _loop(case: Case) -> Loop:
    return cold_loop(case) if case.executor == EAGER else prepare(case)


def _measure(case: Case, last_batch: int | None, fresh: bool, watch: ImportWatch) -> Outcome:
    try:
        loop = _loop(case)
        with loop.around():
            watch.timing = True
            first_call = {"first_call_ns": round(loop.elapsed_ns(1))} if fresh else {}
            watch.timing = False
        return {**first_call, **memory.measure(loop, last_batch)}
    except Exception as error:
        return {"raised": f"{type(error).__name__}: {error}"}


def _trace(case: Case, files: Mapping[str, str], watch: ImportWatch) -> Outcome:
    """Return the lines that the case's calls run. Making its operands does not count."""
    lines: dict[str, set[int]] = defaultdict(set)

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        return on_line if frame.f_code.co_filename in files else None

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            lines[files[frame.f_code.co_filename]].add(frame.f_lineno)
        return on_line

    raised, previous = "", sys.gettrace()
    try:
        loop = _loop(case)
        with loop.around():
            started = time.monotonic()
            sys.settrace(on_call)
            try:
                for done in range(1, _TRACED_CALLS + 1):
                    loop.elapsed_ns(1)
                    if done >= _FEWEST_TRACED_CALLS and time.monotonic() - started > _TRACING_S:
                        break
            finally:
                sys.settrace(previous)
    except Exception as error:
        raised = f"{type(error).__name__}: {error}"
    return {"lines": {file: sorted(numbers) for file, numbers in lines.items()}, "raised": raised}
