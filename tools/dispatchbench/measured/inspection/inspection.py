"""Inspecting cases outside the timed loop: their coverage, first calls and memory."""

from __future__ import annotations

import gc
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import FrameType

from ..cases.case import Case
from ..cases.executors import EAGER
from ..forks import Forks, ImportWatch, Job, Outcome, in_fork, killed_after
from ..timing.alternation import own_time
from ..timing.layout import can_fork
from ..timing.loop import Loop
from ..tracer import trace
from . import memory

# Enough calls are traced to see periodic work, but a slow call gets only a few.
_TRACED_CALLS, _FEWEST_TRACED_CALLS, _TRACING_S = 60, 5, 0.002
# A fork takes longer than a trace, so more cases than this are first tried in a single one.
_MOST_TRACED_APART = 20
# This allows for starting CUDA or a compiler.
_STARTING_TIMEOUT_S = 300


@dataclass(frozen=True)
class Inspection:
    """Each method takes cases of one device and executor, and returns an outcome for each."""

    find: Callable[[str], Case]
    beat: Callable[[], None]
    timeout_s: float
    fork: bool

    def trace(self, cases: Sequence[str], files: Mapping[str, str]) -> dict[str, Outcome]:
        """``files`` maps the path of each file to trace to the name that an outcome gives it."""

        def job(case: Case, fresh: bool) -> Job:
            return partial(_trace, case, files)

        outcomes = self._run(cases, job, apart=len(cases) <= _MOST_TRACED_APART)
        try_apart = "died" in outcomes and len(cases) > _MOST_TRACED_APART
        return self._run(cases, job, apart=True) if try_apart else outcomes

    def measure(self, cases: Mapping[str, int | None]) -> dict[str, Outcome]:
        """``cases`` maps each id to its ``last_batch`` for memory."""
        return self._run(cases, lambda c, fresh: partial(_measure, c, cases[c.id], fresh), True)

    def _run(self, ids: Iterable[str], job: Callable[[Case, bool], Job], apart: bool) -> Outcome:
        def run(forked: bool, *_: object) -> dict[str, Outcome]:
            cases = list(map(self.find, ids))
            gc.freeze()
            # Emptying this cache in each fork would copy thousands of pages.
            sys._clear_type_cache()
            # A CUDA context does not survive a fork, and a compiler would start anew in each.
            plain = all((case.device, case.executor) == ("cpu", EAGER) for case in cases)
            if apart and forked and plain and can_fork():
                return Forks(self.timeout_s).run({case.id: job(case, True) for case in cases})
            outcomes = {}
            timeout_s = self.timeout_s if plain else max(self.timeout_s, _STARTING_TIMEOUT_S)
            for case in cases:
                with killed_after(timeout_s):
                    outcomes[case.id] = job(case, False)(ImportWatch(frozenset(), None))
                self.beat()
            return outcomes

        return in_fork(partial(run, True), self.beat) if self.fork and can_fork() else run(False)


def _loop(case: Case) -> Loop:
    return case.cold_loop() if case.executor == EAGER else case.prepare()


def _measure(case: Case, last_batch: int | None, fresh: bool, watch: ImportWatch) -> Outcome:
    try:
        loop = _loop(case)
        with loop.around():
            watch.timing = True
            first_call = {"first_call_ns": own_time(partial(loop.elapsed_ns, 1))} if fresh else {}
            watch.timing = False
        return {**first_call, **memory.measure(loop, last_batch)}
    except Exception as error:
        return {"raised": f"{type(error).__name__}: {error}"}


def _trace(case: Case, files: Mapping[str, str], watch: ImportWatch) -> Outcome:
    """Return the lines that the case's calls run. Making its operands does not count."""
    lines: dict[str, set[int]] = defaultdict(set)

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event == "line":
            lines[files[frame.f_code.co_filename]].add(frame.f_lineno)

    def calls() -> None:
        deadline, fewest = time.monotonic() + _TRACING_S, loop.at_most(_FEWEST_TRACED_CALLS)
        for done in range(1, _TRACED_CALLS + 1):
            loop.elapsed_ns(1)
            if done >= fewest and time.monotonic() > deadline:
                break

    raised = ""
    try:
        loop = _loop(case)
        with loop.around():
            trace(calls, on_event, "lines", files=files)
    except Exception as error:
        raised = f"{type(error).__name__}: {error}"
    return {"lines": {file: sorted(numbers) for file, numbers in lines.items()}, "raised": raised}
