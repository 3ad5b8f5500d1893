"""Profiles of several cases on both sides, each from several fresh processes."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from ..notices import Notice
from ..process import Launcher, Worker, WorkerError
from ..profiles.model import Profile
from ..text import code, count
from . import pyspy

# A process has a bias of its own, so the error of a profile must come from several.
PROCESSES = 4
_SECONDS = 1


@dataclass
class Recordings:
    base: dict[str, list[Profile]] = field(default_factory=dict)
    head: dict[str, list[Profile]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def complete(self, case: str) -> bool:
        return all(len(side.get(case, ())) == PROCESSES for side in (self.base, self.head))


def record_both(
    base: Launcher, head: Launcher, cases: list[str], progress: Callable[[str], None]
) -> Recordings:
    """What cannot be recorded becomes a notice: the timings stand without it."""
    recordings = Recordings()
    live = list(cases)
    for number in range(1, PROCESSES + 1):
        progress(f"Profiling {count(len(live), 'case')}: process {number} of {PROCESSES} a side")
        waiting = list(live)
        while waiting:
            try:
                _record_until_failure(base, head, waiting, recordings)
            except (WorkerError, pyspy.ProfilerError) as error:
                if isinstance(error, pyspy.ProfilerError) and not recordings.base:
                    message = f"There are timings but no profiles. {error.cause}"
                    return Recordings(notices=[Notice("no-profiler", message, error.remedy)])
                case = waiting.pop(0)
                live.remove(case)
                message = f"{code(case)} could not be profiled: {code(error)}."
                recordings.notices.append(Notice("profile-failed", message, "Try it with `-b`."))
    return recordings


def _record_until_failure(
    base: Launcher, head: Launcher, waiting: list[str], into: Recordings
) -> None:
    """Take cases from ``waiting`` with one process a side. One that raises is left at its front."""
    with Worker(base) as ours, Worker(head) as theirs:
        while waiting:
            # One side at a time: two profilers would contend for the cores.
            for worker, side in random.sample([(ours, into.base), (theirs, into.head)], 2):
                worker.ask("prepare", case=waiting[0])
                profile = pyspy.record(worker, waiting[0], _SECONDS)
                side.setdefault(waiting[0], []).append(profile)
            del waiting[0]
