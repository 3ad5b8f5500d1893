"""Profiles of several cases on both sides, each from several fresh processes."""

from __future__ import annotations

import contextlib
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..notices import Notice
from ..process import Launcher, Worker, WorkerError, worker_pair
from ..profiles.model import Profile
from ..text import code, count
from . import pyspy

# A process has a bias of its own, so the error of a profile must come from several.
PROCESSES = 4
_SECONDS = 1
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
    base: Launcher,
    head: Launcher,
    cases: list[str],
    progress: Callable[[str], None],
    native: bool = False,
    budget_s: float = math.inf,
    clock: Callable[[], float] = time.monotonic,
) -> Recordings:
    """What cannot be recorded becomes a notice: the timings stand without it.

    Cases are dropped from the end, though never the first, when they would overrun the budget.
    """
    recordings = Recordings()
    live = list(cases)
    deadline = clock() + budget_s
    for number in range(1, PROCESSES + 1):
        progress(f"Profiling {count(len(live), 'case')}: process {number} of {PROCESSES} a side")
        waiting, started = list(live), clock()
        while waiting:
            try:
                _record_until_failure(base, head, waiting, recordings, native)
            except (WorkerError, pyspy.ProfilerError) as error:
                if isinstance(error, pyspy.ProfilerError) and not recordings.base:
                    message = f"There are timings but no profiles. {error.cause}"
                    return Recordings(notices=[Notice("no-profiler", message, error.remedy)])
                case = waiting.pop(0)
                live.remove(case)
                message = f"{code(case)} could not be profiled: {code(error)}."
                recordings.notices.append(Notice("profile-failed", message, "Try it with `-b`."))
        # Starting the processes takes about as long as recording one case.
        each_s = (clock() - started) / (len(live) + 1) * (PROCESSES - number)
        while each_s and len(live) > 1 and clock() + each_s * (len(live) + 1) > deadline:
            live.pop()
    return recordings


def _record_until_failure(
    base: Launcher, head: Launcher, waiting: list[str], into: Recordings, native: bool
) -> None:
    """Take cases from ``waiting`` with one process a side. One that raises is left at its front."""
    seconds, rate_hz = (
        (_NATIVE_SECONDS, pyspy.NATIVE_RATE_HZ) if native else (_SECONDS, pyspy.RATE_HZ)
    )
    with worker_pair(base, head, random.Random()) as (ours, theirs):
        while waiting:
            for worker in (ours, theirs):
                worker.send("prepare", case=waiting[0])
            for worker in (ours, theirs):
                worker.receive()
            # One side at a time: two profilers would contend for the cores.
            for worker, side in random.sample([(ours, into.base), (theirs, into.head)], 2):
                profile = pyspy.record(worker, waiting[0], seconds, rate_hz, native)
                side.setdefault(waiting[0], []).append(profile)
            del waiting[0]


def functions_entered(side: Launcher, cases: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    """The name and the file of each Python function that a case runs. One that fails has none."""
    entered = {}
    with Worker(side) as worker:
        for case in cases:
            with contextlib.suppress(WorkerError):
                worker.ask("prepare", case=case)
                entered[case] = [(name, file) for name, file in worker.ask("functions", case=case)]
    return entered
