"""Raw times of many cases in one process, taken in turns so that all meet the same drift."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from ..process import DEFAULT_TIMEOUT_S, Launcher, Worker, WorkerError
from ..text import count

# No case takes this long a call, so a block that does has hung.
_SLOWEST_CALL_S = 0.001


@dataclass
class Sweeps:
    times_ns: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def sweep(
    launcher: Launcher, cases: list[str], calls: int, blocks: int, progress: Callable[[str], None]
) -> Sweeps:
    """Time ``blocks`` blocks of ``calls`` calls of each case. A failure ends only its own case."""
    sweeps = Sweeps()
    # A case that kills the process spoils the turns of the others, so they start again.
    while live := [case for case in cases if case not in sweeps.failures]:
        sweeps.times_ns = {}
        with Worker(launcher) as worker:
            _take_turns(worker, live, calls, blocks, sweeps, progress)
            if worker.alive:
                break
    return sweeps


def _take_turns(
    worker: Worker,
    cases: list[str],
    calls: int,
    blocks: int,
    into: Sweeps,
    progress: Callable[[str], None],
) -> None:
    timeout_s = DEFAULT_TIMEOUT_S + calls * _SLOWEST_CALL_S
    for turn in range(blocks + 1):
        if turn == 1:
            size = f"{count(blocks, 'block')} of {count(calls, 'call')}"
            progress(f"Timing {count(len(cases), 'case')}, each in {size}")
        for case in random.sample(cases, len(cases)):
            if case in into.failures:
                continue
            try:
                if turn == 0:
                    worker.ask("prepare", case=case)
                else:
                    time_ns = worker.ask("block", timeout_s, case=case, calls=calls)
                    into.times_ns.setdefault(case, []).append(time_ns)
            except WorkerError as error:
                into.failures[case] = str(error)
                into.times_ns.pop(case, None)
                if not worker.alive:
                    return
