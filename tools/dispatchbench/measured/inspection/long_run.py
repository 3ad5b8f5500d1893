"""Running a case without a pause, to find the costs that short blocks miss."""

import time
from functools import partial

from ..replies import LongRun
from ..timing.collector import Collector
from ..timing.loop import Loop
from ..timing.own_time import own_time

# This is 50,000 calls of 5 us. Work that is rarer than that is not seen.
_RUN_NS, _BLOCK_NS = 250_000_000, 200_000
# A change in the machine's speed, or a cold cache, never slows a block by this factor.
_SPIKE = 5


def measure(loop: Loop) -> LongRun | None:
    """Return None for a call so slow that the run would hold too few to tell any apart."""
    if (loop.rough_ns or 0) * 10 * _SPIKE > _RUN_NS:
        return None
    loop.warm_up()
    calls, blocks_ns = loop.calls_in(_BLOCK_NS), list[float]()
    with loop.around(), Collector() as collector:
        others_ns, spent_ns = time.process_time_ns() - time.thread_time_ns(), 0.0
        while spent_ns < _RUN_NS:
            blocks_ns.append(own_time(partial(collector.excluded_from, loop.elapsed_ns, calls)))
            spent_ns += max(blocks_ns[-1], _BLOCK_NS)
        others_ns = time.process_time_ns() - time.thread_time_ns() - others_ns
    usual_ns = max(sorted(blocks_ns)[len(blocks_ns) // 4], 1.0)
    rare_ns = sum(ns - usual_ns for ns in blocks_ns if ns > _SPIKE * usual_ns)
    ordinary_ns = max(sum(blocks_ns) - rare_ns, 1.0)
    return LongRun(rare_ns / ordinary_ns, others_ns / ordinary_ns)
