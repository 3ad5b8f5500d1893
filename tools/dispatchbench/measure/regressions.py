"""Profiles of several cases on both sides, each from several fresh processes."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ..notices import Notice
from ..process import Launcher, Worker, WorkerError
from ..profiles.model import Profile
from ..text import code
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
    errors: dict[str, str] = {}

    def record(worker: Worker, case: str, into: dict[str, list[Profile]]) -> None:
        try:
            worker.ask("prepare", case=case)
            into.setdefault(case, []).append(pyspy.record(worker, case, _SECONDS))
        except WorkerError as error:
            errors.setdefault(case, str(error))

    # Side by side: it halves the wait, and both sides meet the same state of the machine.
    with ThreadPoolExecutor(2) as pool:
        for number in range(1, PROCESSES + 1):
            progress(f"Profiling both sides, process {number} of {PROCESSES}")
            with Worker(base) as ours, Worker(head) as theirs:
                for case in cases:
                    sides = (recordings.base, recordings.head)
                    try:
                        list(pool.map(record, (ours, theirs), (case, case), sides))
                    except pyspy.ProfilerError as error:
                        message = f"There are timings but no profiles. {error.cause}"
                        return Recordings(notices=[Notice("no-profiler", message, error.remedy)])
    for case, cause in errors.items():
        message = f"{code(case)} could not be profiled: {code(cause)}."
        remedy = "Try it alone, with `-b`."
        recordings.notices.append(Notice("profile-failed", message, remedy))
    return recordings
