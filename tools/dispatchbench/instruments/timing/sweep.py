"""Raw times of many cases on one side, interleaved so that drift affects them all equally."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...base.text import count
from ...measured import requests
from ...workers.launcher import Launcher
from ...workers.pool import WorkerPool
from ...workers.worker import Worker

# A size is (calls per block, blocks). Blocks of about 1 ms expose all cases to the same noise.
DEFAULT_SIZE, QUICK_SIZE = (200, 200), (100, 5)
# Short blocks are biased. Compared with timeit, one call read 10 to 60% high, from the cost of
# entering and leaving the loop, and 20 calls read 3% low.
FEWEST_CALLS = 100
# No case takes this long per call, so a block that does has hung.
_SLOWEST_CALL_S = 0.001
# A slow statement gets shorter blocks, and fewer of them.
_LONGEST_BLOCK_NS, _LONGEST_SWEEP_NS, _FEWEST_BLOCKS = 5_000_000, 3_000_000_000, 5


def sizes_for(call_ns: float, calls: int, blocks: int) -> tuple[int, int, int]:
    """Return the fewest calls for a block, and the default size cut down to suit the call."""
    fitting = max(1, int(_LONGEST_BLOCK_NS / call_ns))
    calls = min(calls, fitting)
    blocks = min(blocks, max(_FEWEST_BLOCKS, int(_LONGEST_SWEEP_NS / (calls * call_ns))))
    return min(FEWEST_CALLS, fitting), calls, blocks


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
    sweeps, timeout_s = Sweeps(), launcher.timeout_s + calls * _SLOWEST_CALL_S

    def prepare(worker: Worker, case: str) -> None:
        worker.ask(requests.prepare(case))

    def time_block(worker: Worker, case: str) -> None:
        time_ns = worker.ask(requests.block(case, calls), timeout_s)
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
