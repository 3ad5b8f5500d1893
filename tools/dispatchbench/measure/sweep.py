"""Raw times of many cases, taken in turns so that all meet the same drift."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Mapping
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
    launcher: Launcher,
    processes: Mapping[str, str],
    calls: int,
    blocks: int,
    progress: Callable[[str], None],
) -> Sweeps:
    """Time ``blocks`` blocks of ``calls`` calls of each case. A failure ends only its own case.

    ``processes`` names, for each case, the process that it shares with others.
    """
    sweeps = Sweeps()
    # A case that kills its process spoils the turns of the others, so they start again.
    while live := [case for case in processes if case not in sweeps.failures]:
        sweeps.times_ns = {}
        with contextlib.ExitStack() as stack:
            names = {processes[case] for case in live}
            started = {name: stack.enter_context(Worker(launcher)) for name in names}
            workers = {case: started[processes[case]] for case in live}
            _take_turns(workers, calls, blocks, sweeps, progress)
            if all(worker.alive for worker in started.values()):
                break
    return sweeps


def _take_turns(
    workers: Mapping[str, Worker],
    calls: int,
    blocks: int,
    into: Sweeps,
    progress: Callable[[str], None],
) -> None:
    timeout_s = DEFAULT_TIMEOUT_S + calls * _SLOWEST_CALL_S
    for turn in range(blocks + 1):
        if turn == 1:
            size = f"{count(blocks, 'block')} of {count(calls, 'call')}"
            progress(f"Timing {count(len(workers), 'case')}, each in {size}")
        for case, worker in random.sample(list(workers.items()), len(workers)):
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
