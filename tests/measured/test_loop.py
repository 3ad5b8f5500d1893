"""The timed loop and the correction for drift, on a fake clock."""

import contextlib
import ctypes
import resource

import pytest

from dispatchbench.measured.timing import drift, heap, layout
from dispatchbench.measured.timing.loop import CUDA_CALLS_PER_BLOCK, Loop


class Machine:
    """A clock that costs 70 ns to read, and work that takes as long as it is told."""

    def __init__(self, slowdown=lambda now: 1.0):
        self.now = 0.0
        self.slowdown = slowdown

    def clock(self):
        self.now += 70
        return self.now

    def work(self, ns):
        self.now += ns * self.slowdown(self.now)

    def loop(self, ns):
        return Loop("work(ns)", {"work": self.work, "ns": ns}, clock=self.clock)


@pytest.mark.parametrize("calls", [1, 2, 7, 1000, 1234])
def test_time_per_call_does_not_depend_on_the_block(calls):
    assert Machine().loop(900).ns_per_call(calls) == 900


def test_cuda_is_synchronised_outside_the_clock_and_before_the_queue_fills():
    events = []

    def clock():
        events.append("|")
        return events.count("k") * 1000 + events.count("S") * 10**6

    loop = Loop("a('k')", {"a": events.append}, synchronize=lambda: events.append("S"), clock=clock)
    events.clear()
    assert loop.ns_per_call(2 * CUDA_CALLS_PER_BLOCK + 5, warm_up=2) == 1000
    full = f"S|{'k' * CUDA_CALLS_PER_BLOCK}|"
    assert "".join(events) == f"S|kk|S{full}{full}S|kkkkk|S"


@pytest.mark.parametrize(
    "slowdown", [lambda now: 1.6, lambda now: 1 + now / 2e7, lambda now: 1.6 if now > 3e6 else 1]
)
def test_drift_moves_the_raw_time_and_not_the_ratio(slowdown):
    machine = Machine(slowdown)
    raw_ns, ratio = drift.interleave(machine.loop(4000), machine.loop(2000), blocks=40)
    assert raw_ns > 5000
    assert ratio == pytest.approx(2, rel=0.002)


def test_a_context_is_entered_outside_the_clock_and_left_between_blocks():
    events = []

    @contextlib.contextmanager
    def around():
        events.append("(")
        yield
        events.append(")")

    def clock():
        events.append("|")
        return 0

    loop = Loop("note('k')", {"note": events.append}, around=around, clock=clock)
    events.clear()
    loop.blocks(2, calls=3, warm_up=1)
    assert "".join(events) == "(|k||kkk||kkk|)"


def test_no_depth_of_calls_crosses_a_chunk_of_the_frame_stack_in_a_measurement():
    """CPython maps a chunk anew at each crossing, which shows as a page fault in every call."""

    def faults(depth):
        if depth:
            return faults(depth - 1)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(500):
            leaf()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    def leaf():
        pass

    assert layout.with_room_for_frames(lambda: max(map(faults, range(400)))) < 250


@pytest.mark.skipif(not heap.reader(), reason="the allocator is not glibc's")
def test_the_holes_that_an_import_leaves_in_the_heap_are_filled_before_a_fork():
    library = ctypes.CDLL(None)
    library.malloc.restype = ctypes.c_void_p
    holes = set([library.malloc(200) for _ in range(20_000)][::2])
    for address in holes:
        library.free(ctypes.c_void_p(address))
    heap.fill_holes()
    assert sum(library.malloc(200) in holes for _ in range(1000)) < 20
