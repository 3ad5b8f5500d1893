"""Profiles of several cases on both sides, each from several fresh processes."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..notices import Notice
from ..process import Worker, WorkerError, worker_pair
from ..profiles.model import Profile
from ..targets.side import Side
from ..text import code
from . import pyspy
from .sampling_plan import PROCESSES, SamplingPlan

# At the rate that C++ stacks allow, this is 500 samples.
_NATIVE_SECONDS = 5


@dataclass
class Recordings:
    base: dict[str, list[Profile]] = field(default_factory=dict)
    head: dict[str, list[Profile]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def complete(self, case: str) -> bool:
        return all(len(side.get(case, ())) == PROCESSES for side in (self.base, self.head))


def record_both(
    base: Side,
    head: Side,
    plan: SamplingPlan,
    progress: Callable[[str], None],
    native: bool = False,
) -> Recordings:
    """What cannot be recorded becomes a notice: the timings stand without it."""
    recordings = Recordings()
    for number in range(1, PROCESSES + 1):
        waiting = list(plan.samples)
        progress(f"Profiling: process {number} of {PROCESSES} a side")
        while waiting:
            try:
                with worker_pair(base.launcher, head.launcher, random.Random()) as workers:
                    _record_until_failure(workers, waiting, head, plan, recordings, native)
            except (WorkerError, pyspy.ProfilerError) as error:
                if isinstance(error, pyspy.ProfilerError) and not recordings.base:
                    message = f"There are timings but no profiles. {error.cause}"
                    return Recordings(notices=[Notice("no-profiler", message, error.remedy)])
                case = waiting.pop(0)
                plan.drop(case)
                message = f"{code(case)} could not be profiled: {code(error)}."
                recordings.notices.append(Notice("profile-failed", message, "Try it with `-b`."))
    return recordings


def _record_until_failure(
    workers: tuple[Worker, Worker],
    waiting: list[str],
    head: Side,
    plan: SamplingPlan,
    into: Recordings,
    native: bool,
) -> None:
    """Take cases from ``waiting`` while they may share a process. One that raises stays first."""
    process = head.cases[waiting[0]].process
    while waiting and head.cases[waiting[0]].process == process:
        if plan.admits(case := waiting[0]):
            for worker in workers:
                worker.send("prepare", case=case)
            for worker in workers:
                worker.receive(head.cases[case].preparing_s(head.launcher.timeout_s))
            # One side at a time: two profilers would contend for the cores.
            sides = list(zip(workers, (into.base, into.head), strict=True))
            for worker, side in random.sample(sides, 2):
                started = time.monotonic()
                if native:
                    profile = pyspy.record(
                        worker, case, _NATIVE_SECONDS, pyspy.NATIVE_RATE_HZ, True
                    )
                else:
                    profile = pyspy.record(
                        worker, case, 1, plan.samples[case], most_s=plan.most_s(case)
                    )
                plan.recorded(case, profile.total, time.monotonic() - started)
                side.setdefault(case, []).append(profile)
        del waiting[0]


def functions_entered(side: Side, cases: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    """The name and the file of each Python function that a case runs. One that fails has none."""
    entered = {}
    for process in {side.cases[case].process for case in cases}:
        with Worker(side.launcher) as worker:
            for case in (side.cases[i] for i in cases if side.cases[i].process == process):
                with contextlib.suppress(WorkerError):
                    worker.ask("prepare", case.preparing_s(side.launcher.timeout_s), case=case.id)
                    entered[case.id] = list(map(tuple, worker.ask("functions", case=case.id)))
    return entered
