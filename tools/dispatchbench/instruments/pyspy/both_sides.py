"""Profiling several cases on both sides, each in several fresh processes."""

import contextlib
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...base.notices import Notice
from ...base.text import code
from ...profiles.model import Profile
from ...targets.side import Side
from ...workers.pool import WorkerPool
from ...workers.worker import Worker, WorkerError, WorkerPair, worker_pair
from . import recorder
from .sampling_plan import PROCESSES, SamplingPlan

# This gives 500 samples at `recorder.NATIVE_RATE_HZ`.
_NATIVE_SECONDS = 5


@dataclass
class Recordings:
    base: dict[str, list[Profile]] = field(default_factory=dict)
    head: dict[str, list[Profile]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    outer_calls: dict[str, str] = field(default_factory=dict)
    """For each case, the built-in function that its statement calls, or else the statement."""
    native: bool = False

    def complete(self, case: str) -> bool:
        return all(len(side.get(case, ())) == PROCESSES for side in (self.base, self.head))


def record_both(
    base: Side,
    head: Side,
    plan: SamplingPlan,
    progress: Callable[[str], None],
    native: bool = False,
) -> Recordings:
    """Record the planned cases. A failure becomes a notice, because the timings are still valid."""
    recordings = Recordings(native=native)

    def start(group: str) -> contextlib.AbstractContextManager[WorkerPair]:
        return worker_pair(base.launcher, head.launcher, random.Random())

    def record(pair: WorkerPair, case: str) -> None:
        try:
            if plan.admits(case):
                _record_case(pair, head, case, plan, recordings, native)
        except (WorkerError, recorder.ProfilerError) as error:
            if isinstance(error, recorder.ProfilerError) and not recordings.base:
                raise
            pool.close()  # A worker may have an unread reply, so it cannot be reused.
            plan.drop(case)
            message = f"{code(case)} could not be profiled: {code(error)}."
            remedy = "Select it alone with `-b`, and try again."
            recordings.notices.append(Notice("profile-failed", message, remedy))

    try:
        for number in range(1, PROCESSES + 1):
            progress(f"Profiling: process {number} of {PROCESSES} on each side")
            pool = WorkerPool({case: head.cases[case].process for case in plan.samples}, start)
            pool.run_each(record)
    except recorder.ProfilerError as error:
        message = f"There are timings but no profiles. {error.cause}"
        return Recordings(notices=[Notice("no-profiler", message, error.remedy)])
    return recordings


def _record_case(
    pair: WorkerPair, head: Side, case: str, plan: SamplingPlan, into: Recordings, native: bool
) -> None:
    for worker in pair:
        worker.send("prepare", case=case)
    for worker in pair:
        worker.receive(head.cases[case].preparing_s(head.launcher.timeout_s))
    # The sides are recorded one at a time, because two profilers would compete for the cores.
    for worker, side in random.sample([(pair.base, into.base), (pair.head, into.head)], 2):
        started = time.monotonic()
        if native:
            profile = recorder.record(worker, case, _NATIVE_SECONDS, recorder.NATIVE_RATE_HZ, True)
        else:
            profile = recorder.record(worker, case, 1, plan.samples[case], most_s=plan.most_s(case))
        plan.recorded(case, profile.total, time.monotonic() - started)
        side.setdefault(case, []).append(profile)
    into.outer_calls[case] = pair.head.ask("outer_call", case=case) or head.cases[case].expression


def functions_entered(side: Side, cases: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    """Return the name and file of each Python function that each working case runs."""
    entered = {}

    def trace(worker: Worker, case: str) -> None:
        worker.ask("prepare", side.cases[case].preparing_s(side.launcher.timeout_s), case=case)
        entered[case] = list(map(tuple, worker.ask("functions", case=case)))

    WorkerPool(side.process_groups(cases), lambda _: Worker(side.launcher)).run_each(trace)
    return entered
