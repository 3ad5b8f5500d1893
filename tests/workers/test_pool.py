"""Restarting, on real workers. A package that kills its process stands in for a crashing case."""

import sys
from pathlib import Path

import psutil
import pytest

from dispatchbench.measured import requests
from dispatchbench.workers.launcher import Launcher
from dispatchbench.workers.pool import WorkerPool
from dispatchbench.workers.worker import Worker

pytestmark = pytest.mark.slow


@pytest.fixture
def start():
    for name, source in {"torch": "", "crash": "import os; os._exit(9)", "error": "1 / 0"}.items():
        Path(name).mkdir()
        Path(name, "__init__.py").write_text(source)
    folders = dict.fromkeys(["torch", "crash", "error"], Path.cwd())
    return lambda group: Worker(Launcher(Path(sys.executable), folders))


def test_only_a_dead_worker_is_replaced_and_only_one_group_is_alive(start):
    pids, alive = {}, {}

    def work(worker, case):
        pids[case] = worker.pid
        alive[case] = sum(map(psutil.pid_exists, set(pids.values())))
        if case in ("crash", "error"):
            worker.ask(requests.load(case))

    pool = WorkerPool({"error": "a", "crash": "a", "after": "a", "other": "b"}, start)
    pool.run_each(work)
    assert pids["error"] == pids["crash"] != pids["after"] != pids["other"]
    assert set(alive.values()) == {1}
    assert pool.failures.keys() == {"error", "crash"}
    assert "status 9" in pool.failures["crash"]
    assert not any(map(psutil.pid_exists, pids.values()))


def test_a_new_worker_prepares_the_cases_that_have_not_failed(start):
    prepared = []

    def prepare(worker, case):
        prepared.append(case)
        if case == "crash":
            worker.ask(requests.load(case))

    with WorkerPool(dict.fromkeys(["first", "crash", "last"], "a"), start, prepare) as pool:
        assert pool.run("first", lambda worker, case: worker.alive) is True
        assert pool.run("crash", lambda worker, case: True) is None
    assert prepared == ["first", "crash", "first", "last"]
