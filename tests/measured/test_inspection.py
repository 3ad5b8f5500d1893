"""Memory, the collector and forks, measured in this process."""

import collections
import functools
import gc
import importlib.util
import itertools
import os
import sys
import threading
import time

import pytest
import torch

from dispatchbench.measured.forks import Died
from dispatchbench.measured.inspection import long_run, memory
from dispatchbench.measured.shared_imports import FreshForks
from dispatchbench.measured.timing.loop import Loop
from dispatchbench.verdicts import memory_rule


class Node:
    def __init__(self):
        self.me = self


@pytest.fixture(autouse=True)
def _frozen_heap():
    """As in a worker, a collection does not visit the objects of torch's import."""
    gc.freeze()
    yield
    gc.unfreeze()


def measured(statement, **names):
    return memory.measure(Loop(statement, {}, {"torch": torch, "Node": Node, **names}))


def test_a_leak_is_sized_and_a_cache_that_fills_up_is_no_leak():
    assert 2000 <= measured("kept.append(bytes(2000))", kept=[]).retained_bytes < 2200
    assert 4 <= measured("kept.append(None)", kept=[]).retained_bytes < 16
    bounded = collections.deque(maxlen=1000)
    assert measured("kept.append(bytes(2000))", kept=bounded).retained_bytes == 0
    cached = functools.lru_cache(1024)(lambda key: bytes(2000))
    assert measured("f(next(keys))", f=cached, keys=itertools.count()).retained_bytes == 0


def test_memory_that_stays_on_the_gpu_is_a_leak_of_its_own(monkeypatch):
    """A counter stands for torch's allocator."""
    assert measured("pass").retained_gpu_bytes is None
    held = [0]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: held[0] * device)
    base, head = ([measured(f"held[0] += {size}", held=held)] for size in (0, 512))
    metric = memory_rule.retained_gpu_bytes(base, head)
    assert (metric.verdict, metric.base, metric.head) == ("slower", 0, 512)
    assert memory_rule.retained_bytes(base, head).verdict == "unchanged"


def test_a_patient_watch_tells_a_large_bounded_log_from_a_leak_beside_it():
    def retained(statement):
        names = {"log": collections.deque(maxlen=500_000), "kept": []}
        return memory.measure(Loop(statement, {}, names), patient=True).retained_bytes

    assert retained("log.append(bytes(2000))") == 0
    assert 1000 <= retained("log.append(bytes(2000)); kept.append(bytes(1000))") < 1200


def test_a_long_run_sees_rare_work_and_another_threads_work():
    calls, done = itertools.count(1), threading.Event()
    rare = "next(calls) % 20_000 or time.sleep(0.05)"
    assert long_run.measure(Loop(rare, {}, {"calls": calls, "time": time})).rare_share > 1
    thread = threading.Thread(target=lambda: [None for _ in iter(done.is_set, True) if False])
    thread.start()
    try:
        assert long_run.measure(Loop("[]", {})).thread_share > 0.05
    finally:
        done.set()
        thread.join()


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc counts what C++ allocates")
def test_a_tensors_storage_counts_although_python_did_not_allocate_it():
    assert measured("kept.append(torch.empty(2500))", kept=[]).retained_bytes >= 10_000


def test_a_cycle_is_counted_and_named_and_is_no_leak():
    found = measured("Node()")
    assert (found.cycle_objects >= 1, found.cycle_types[0]) == (True, "Node")
    assert found.retained_bytes == 0
    assert measured("[[]]").cycle_objects == 0
    assert gc.isenabled()


def test_every_block_pays_its_share_of_freeing_the_cycles():
    class SlowToFree(Node):
        def __del__(self):
            time.sleep(0.0001)

    # These are far too few objects to start a collection.
    blocks = Loop("make()", {"make": SlowToFree}).blocks(10, calls=3, warm_up=0)
    assert min(blocks) >= 100_000


def test_calls_take_turns_among_the_operands_across_blocks():
    seen = []
    loop = Loop("note(a + b)", {"a": "", "b": ""}, {"note": seen.append}, cold=True)
    loop.bind(*({"a": letter, "b": letter.upper()} for letter in "xyz"))
    loop.blocks(3, calls=2, warm_up=1)
    assert seen == ["xX", "yY", "zZ", "xX", "yY", "zZ", "xX"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_each_job_is_fresh_shares_imports_and_fails_alone(tmp_path, monkeypatch):
    log = tmp_path / "imports"
    (tmp_path / "heavy.py").write_text(f"open({str(log)!r}, 'a').write('x')\nusers = []")
    monkeypatch.syspath_prepend(tmp_path)

    def uses_heavy(timing, watch):
        watch.timing = timing
        (users := importlib.import_module("heavy").users).append(1)
        return len(users)

    def uses_optional(watch):
        watch.timing = True
        assert importlib.util.find_spec("heavy")
        watch.timing = False
        with pytest.raises(ImportError):
            importlib.import_module("not_installed")
        return 0

    jobs = {name: functools.partial(uses_heavy, name == "call") for name in ("call", "setup")}
    jobs.update(optional=uses_optional, dies=lambda _: os._exit(9), hangs=lambda _: time.sleep(99))
    outcomes = FreshForks(timeout_s=2).run(jobs)
    assert [outcomes[name].result for name in jobs] == [1, 1, 0, Died(9), Died(-14)]
    assert [list(outcomes[name].imports_ns) for name in list(jobs)[:3]] == [["heavy"], [], []]
    assert [outcomes[name].result.timed_out for name in ("dies", "hangs")] == [False, True]
    assert log.read_text() == "x"
