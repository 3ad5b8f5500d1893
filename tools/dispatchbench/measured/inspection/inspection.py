"""Inspecting cases outside the timed loop: their coverage, first calls, memory and results."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType

from .. import file_watch, pinning
from ..cases.case import Case
from ..cases.executors import EAGER
from ..errors import describe
from ..forks import Died, can_fork, in_fork, killed_after
from ..replies import Inspected, Path
from ..shared_imports import IS_SHAREABLE, FreshForks, ImportWatch, Outcome
from ..sources.registry import find
from ..timing.layout import clear_method_cache
from ..timing.loop import Loop
from ..timing.own_time import own_time
from ..tracer import other_threads, trace
from . import long_run, memory, result
from .breakpoints import Watched, watching

# Enough calls are traced to see periodic work, but a slow call gets only a few.
_TRACED_CALLS, _FEWEST_TRACED_CALLS, _TRACING_S = 60, 5, 0.002
# Each set of operands gets a few calls first, as it does before it is timed.
_WARM_UP_CALLS = 12
# A fork takes longer than a trace, so more cases than this are first tried in a single one.
_MOST_TRACED_APART = 20
# This allows for starting CUDA or a compiler.
_STARTING_TIMEOUT_S = 300

_Job = Callable[[Case, ImportWatch | None], Inspected]
"""It has a watch only if it runs in a fresh fork of its own."""


@dataclass(frozen=True)
class Inspection:
    """Each method takes cases of one device and executor. If they all die, it returns none."""

    beat: Callable[[], None]
    timeout_s: float
    fork: bool

    def trace(
        self, cases: Sequence[str], files: Mapping[str, str], native: Sequence[Watched] = ()
    ) -> dict[str, Inspected]:
        """``files`` maps the path of each file to trace to the name that a result gives it."""
        return self._run_cheaply(
            cases, partial(_trace, files, native), len(cases) > _MOST_TRACED_APART
        )

    def measure(self, cases: Mapping[str, int | None], patient: bool) -> dict[str, Inspected]:
        """``cases`` maps each id to its ``last_batch``. See ``memory.measure``."""
        return self._run(cases, partial(_measure, cases, patient), apart=True)

    def results(self, cases: Sequence[str], seed: int) -> dict[str, Inspected]:
        def job(case: Case, _: object) -> Inspected:
            return Inspected(result=result.of(case, seed))

        return self._run_cheaply(cases, job, together=True)

    def long_runs(self, cases: Sequence[str]) -> dict[str, Inspected]:
        def job(case: Case, _: object) -> Inspected:
            return Inspected(long_run=long_run.measure(_loop(case)))

        return self._run(cases, job, apart=False)

    def _run_cheaply(self, ids: Sequence[str], job: _Job, together: bool) -> dict[str, Inspected]:
        """If the cases die ``together``, each gets a fork of its own."""
        return (together and self._run(ids, job, apart=False)) or self._run(ids, job, apart=True)

    def _run(self, ids: Iterable[str], job: _Job, apart: bool) -> dict[str, Inspected]:
        def run(forked: bool, *_: object) -> dict[str, Inspected]:
            pinning.watch_files()
            groups, results = defaultdict(list), {}
            for case in map(find, ids):
                groups[case.group].append(case)
            for cases in groups.values():
                with contextlib.ExitStack() as opening:
                    opening.enter_context(killed_after(_STARTING_TIMEOUT_S))
                    work = partial(
                        self._run_group,
                        cases,
                        job,
                        (apart or cases[0].is_in_program) and forked,
                        opening.close,
                    )
                    try:
                        results.update(cases[0].in_group(work))
                    except Exception as error:
                        results.update({c.id: Inspected(raised=describe(error)) for c in cases})
            return results

        found = in_fork(partial(run, True), self.beat) if self.fork and can_fork() else run(False)
        return {} if isinstance(found, Died) else found

    def _run_group(
        self, cases: Sequence[Case], job: _Job, apart: bool, on_start: Callable[[], None]
    ) -> dict[str, Inspected]:
        on_start()
        gc.freeze()
        # Emptying this cache in each fork would copy thousands of pages.
        clear_method_cache()
        # A CUDA context does not survive a fork, and a compiler would start anew in each.
        plain = all((case.device, case.executor) == ("cpu", EAGER) for case in cases)
        if apart and plain and can_fork():
            jobs = {case.id: partial(_within, job, case) for case in cases}
            return {c: _with_imports(o) for c, o in FreshForks(self.timeout_s).run(jobs).items()}
        results = {}
        for case in cases:
            with killed_after(
                self.timeout_s if plain else max(self.timeout_s, _STARTING_TIMEOUT_S)
            ):
                results[case.id] = _within(job, case, None)
            self.beat()
        return results


def _with_imports(outcome: Outcome[Inspected]) -> Inspected:
    if isinstance(found := outcome.result, Died):
        return Inspected(died=found)
    sample = found.sample and replace(found.sample, imports_ns=outcome.imports_ns)
    return replace(found, sample=sample)


def _within(job: _Job, case: Case, watch: ImportWatch | None) -> Inspected:
    """A program's own modules cannot be shared, because they need its state to be imported."""
    switch = watch or ImportWatch()

    def watched() -> Inspected:
        switch.is_watched = bool
        try:
            return job(case, watch)
        finally:
            switch.finish = None

    switch.is_watched = IS_SHAREABLE.match
    try:
        return case.within(watched)
    except Exception as error:
        return Inspected(raised=describe(error))


def _loop(case: Case) -> Loop:
    return case.cold_loop() if case.executor == EAGER else case.prepare()


def _measure(
    batches: Mapping[str, int | None], patient: bool, case: Case, watch: ImportWatch | None
) -> Inspected:
    loop, first_call_ns = _loop(case), None
    with loop.around():
        if watch:
            watch.timing = True
            first_call_ns = own_time(partial(loop.elapsed_ns, 1))
            watch.timing = False
    sample = memory.measure(loop, batches[case.id], patient)
    return Inspected(sample=replace(sample, first_call_ns=first_call_ns))


def _trace(
    files: Mapping[str, str], native: Sequence[Watched], case: Case, _: ImportWatch | None
) -> Inspected:
    """Return the lines that the case's timed calls run. Its setup and its warm-up do not count.

    A case that runs any of them also gives its result.
    """
    lines: dict[str, set[int]] = defaultdict(set)

    open_frames: dict[int, set[int]] = defaultdict(set)
    paths, made = Counter[tuple[str, str, tuple[int, ...]]](), 1

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        file = files[frame.f_code.co_filename]
        if event == "line":
            lines[file].add(frame.f_lineno)
            open_frames[id(frame)].add(frame.f_lineno)
        elif event == "return":
            paths[file, frame.f_code.co_name, (*sorted(open_frames.pop(id(frame), ())),)] += 1

    def on_read(file: str) -> None:
        if file in files.values():
            lines[file].add(file_watch.READ)

    def calls() -> None:
        nonlocal made
        deadline, fewest = time.monotonic() + _TRACING_S, loop.at_most(_FEWEST_TRACED_CALLS)
        for done in range(1, _TRACED_CALLS + 1):
            loop.elapsed_ns(1)
            if (made := done) >= fewest and time.monotonic() > deadline:
                break

    raised, call_ns, parts, variables = None, 1.0, None, dict(os.environ)
    earlier = [*sys.modules]
    try:
        with other_threads(on_event, files):
            loop = _loop(case)
            with loop.around():
                calls_ns = map(loop.elapsed_ns, [1] * max(1, loop.at_most(_WARM_UP_CALLS)))
                call_ns = min(calls_ns)
                lines.clear()
                paths.clear()
                with file_watch.listening(on_read), watching(native) as entered:
                    trace(calls, on_event, "lines", files=files)
                for function in entered:
                    lines[function.file].add(function.line)
        if lines and case.executor == EAGER:
            with contextlib.suppress(Exception):
                parts = result.of(case, 0)
    except Exception as error:
        raised = describe(error)
    # A module may read a variable that a statement's setup sets for it, so it must not come first.
    may_share = case.is_in_program or (case.needs_trial and variables == dict(os.environ))
    loaded = sys.modules if may_share else earlier * case.needs_trial
    modules = [*filter(IS_SHAREABLE.match, loaded)]
    return Inspected(
        {file: sorted(numbers) for file, numbers in lines.copy().items()},
        call_ns,
        modules,
        [Path(*path, number / made) for path, number in paths.copy().items()],
        result=parts,
        raised=raised,
    )
