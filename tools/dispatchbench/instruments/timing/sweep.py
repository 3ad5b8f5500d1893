"""Raw times of many cases on one side, interleaved so that drift affects them all equally."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...base.text import count
from ...workers.launcher import DEFAULT_TIMEOUT_S, Launcher
from ...workers.pool import WorkerPool
from ...workers.worker import Worker

# A size is (calls per block, blocks). Blocks of about 1 ms expose all cases to the same noise.
DEFAULT_SIZE, QUICK_SIZE = (200, 200), (100, 5)
# Short blocks are biased. Compared with timeit, one call read 10 to 60% high, from the cost of
# entering and leaving the loop, and 20 calls read 3% low.
FEWEST_CALLS = 100
# No case takes this long per call, so a block that does has hung.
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

    ``processes`` maps each case to its process group.
    """
    sweeps, timeout_s = Sweeps(), DEFAULT_TIMEOUT_S + calls * _SLOWEST_CALL_S

    def prepare(worker: Worker, case: str) -> None:
        worker.ask("prepare", case=case)

    def time_block(worker: Worker, case: str) -> None:
        time_ns = worker.ask("block", timeout_s, case=case, calls=calls)
        sweeps.times_ns.setdefault(case, []).append(time_ns)

    groups = dict(random.sample(list(processes.items()), len(processes)))
    with WorkerPool(groups, lambda _: Worker(launcher), prepare, sweeps.failures) as pool:
        for case in groups:
            pool.run(case, lambda *_: None)  # Start every worker before the first timing.
        size = f"{count(blocks, 'block')} of {count(calls, 'call')}"
        progress(f"Timing {count(len(groups), 'case')}, each in {size}")
        for _ in range(blocks):
            for case in random.sample(list(groups), len(groups)):
                pool.run(case, time_block)
    for case in sweeps.failures:
        sweeps.times_ns.pop(case, None)
    return sweeps
