"""Measuring the memory that a call never frees, and the reference cycles that it creates."""

import gc
import os
import re
import sys
import tempfile
import tracemalloc
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch

from ..replies import Sample
from ..timing import collector, heap
from ..timing.layout import clear_method_cache
from ..timing.loop import Loop

# A call that keeps one pointer retains 8 bytes. Less is a table that happened to be resized.
_FEWEST_BYTES = 4
# A slow statement gets too few calls to show less than a byte in this time, which is 36 MB an hour.
_NS_PER_BYTE = 100_000
# Batches of calls double in size for as long as memory grows, so that a bounded cache fills up and
# is not taken for a leak. The first is long enough for a deque, which grows every 64 items.
# A cache that is still filling in the last batch looks like a leak, unless `_filling` finds it.
_FIRST_BATCH, _LARGEST_BATCH, _FEWEST_BATCHES = 100, 3200, 3
_FIRST_BATCH_NS, _LONGEST_BATCH_NS = 10_000_000, 150_000_000
_PATIENCE = 4
_MOST_GROWTH_BYTES = 2**27
# A container whose limit is higher than this keeps too much to count as bounded.
_MOST_ENTRIES = 2**20
_WARM_UP_CALLS = 20
_MOST_TYPES = 4
_POOLED = re.compile(rb"(?i)(?:# bytes in allocated blocks|Allocated Bytes:)[ =]+([\d,]+)")


def _byte_counter() -> Callable[[], int]:
    """Return a function that counts the bytes in use.

    glibc's count includes what C++ allocates. Another allocator leaves only Python's own count.
    """
    if mallinfo := heap.reader():

        def from_glibc() -> int:
            pooled, info = _pooled_bytes(), mallinfo()
            return int(pooled + info.allocated + info.mapped)

        before, probe = from_glibc(), bytes(50_000)
        if from_glibc() - before >= len(probe) // 2:
            return from_glibc
    tracemalloc.start()
    return lambda: tracemalloc.get_traced_memory()[0]


def _pooled_bytes() -> int:
    """Python keeps its small objects in pools of its own, whose size it only prints."""
    with tempfile.TemporaryFile() as printed:
        stderr = os.dup(2)
        os.dup2(printed.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(stderr, 2)
        os.close(stderr)
        printed.seek(0)
        found = _POOLED.search(printed.read())
    return int(found[1].replace(b",", b"")) if found else 0


def _gpu_bytes() -> int:
    """Count what tensors hold, and not what torch's allocator keeps for later ones."""
    return sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count())))


def measure(loop: Loop, last_batch: int | None = None, patient: bool = False) -> Sample:
    """Return the bytes that a call retains, and the objects that it leaves in cycles.

    ``last_batch`` fixes how long memory is watched, so that two sides can be watched equally long.
    A ``patient`` watch waits longer for the growth to end, and leaves out bounded containers.
    """
    bytes_in_use = _byte_counter()
    try:
        with collector.paused(), loop.around():
            sample = _watch(loop, bytes_in_use, last_batch, patient)
            if not torch.cuda.is_initialized():
                return sample
            on_gpu = _watch(loop, _gpu_bytes, last_batch, patient)
            batch = max(sample.last_batch, on_gpu.last_batch)
            return replace(sample, retained_gpu_bytes=on_gpu.retained_bytes, last_batch=batch)
    finally:
        tracemalloc.stop()


def _watch(
    loop: Loop, bytes_in_use: Callable[[], int], last_batch: int | None, patient: bool
) -> Sample:
    def settled_bytes() -> int:
        # The method cache keeps up to 4,096 names alive.
        clear_method_cache()
        return bytes_in_use()

    call_ns = loop.rough_ns or max(min(loop.elapsed_ns(1) for _ in range(3)), 1.0)
    fewest_bytes = max(_FEWEST_BYTES, call_ns / _NS_PER_BYTE)
    calls = max(loop.at_most(4), 1, min(_FIRST_BATCH, int(_FIRST_BATCH_NS / call_ns)))
    loop.elapsed_ns(min(_WARM_UP_CALLS, calls))
    gc.collect()
    before, batches = settled_bytes(), 0
    while True:
        batch_ns = max(loop.elapsed_ns(calls), loop.renews * calls * call_ns)
        garbage = gc.collect()
        growth, batches = (after := settled_bytes()) - before, batches + 1
        grows = growth >= fewest_bytes * calls
        if last_batch:
            done = calls >= last_batch
        elif grows:
            is_long = max(calls / _LARGEST_BATCH, batch_ns / _LONGEST_BATCH_NS)
            done = batches >= _FEWEST_BATCHES and is_long >= (_PATIENCE if patient else 1)
        else:
            # The first batch's garbage may include objects that only the first calls made.
            done = batches > 1 or not garbage
        if done or (batches > 1 and growth > _MOST_GROWTH_BYTES):
            break
        before, calls = after, 2 * calls
    if (
        patient
        and grows
        and (filling := _filling(partial(loop.elapsed_ns, min(calls, _FIRST_BATCH))))
    ):
        for count in (0, calls):
            before = after
            loop.elapsed_ns(count)
            for container in filling:
                (container.clear if type(container) is deque else container.cache_clear)()
            gc.collect()
            after = settled_bytes()
        growth = after - before
        grows = growth >= fewest_bytes * calls
    return Sample(
        retained_bytes=max(round(growth / calls), 0) if grows or last_batch else 0,
        cycle_objects=round(garbage / calls, 1),
        cycle_types=_garbage_types(loop, min(calls, _WARM_UP_CALLS)) if garbage else (),
        last_batch=calls,
    )


def _filling(run: Callable[[], object]) -> list[Any]:
    """Return the deques and `lru_cache`s that have a limit, and that grow toward it in ``run``."""

    def room(container: Any) -> int:
        if type(container) is deque:
            limit, size = container.maxlen, len(container)
        else:
            *_, limit, size = container.cache_info()
        return int(limit - size) if limit and limit <= _MOST_ENTRIES else 0

    gc.unfreeze()
    kinds = {id(deque), id(type(lru_cache(room)))}
    before = [(each, room(each)) for each in gc.get_objects() if id(type(each)) in kinds]
    gc.freeze()
    run()
    return [container for container, earlier in before if room(container) < earlier]


def _garbage_types(loop: Loop, calls: int) -> tuple[str, ...]:
    loop.elapsed_ns(calls)
    flags = gc.get_debug()
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(flags)
    types = Counter(map(type, gc.garbage))
    gc.garbage.clear()
    # A class says more about the cycle than its objects' dictionaries do.
    ranked = sorted(types, key=lambda t: (t.__module__ == "builtins", -types[t], t.__qualname__))
    return tuple(kind.__qualname__ for kind in ranked[:_MOST_TYPES])
