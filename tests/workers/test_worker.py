"""Workers and their supervisor, on a small package that stands where torch would."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dispatchbench.measured import requests
from dispatchbench.workers.launcher import Launcher
from dispatchbench.workers.pair import worker_pair
from dispatchbench.workers.worker import Worker, WorkerError, WorkerHung

from ..processes import eventually, running

PYTHON, LOAD = Path(sys.executable), requests.load("torch")
TELL = "raise RuntimeError(json.dumps([{name!r}, hash('x'), id(None), os.getpid(), os.getppid()]))"


def launcher(source, name="side", python=PYTHON):
    """Its ``load`` request runs ``source``."""
    package = Path(name, "torch").absolute()
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(f"import json, os, subprocess, sys, time\n{source}\n")
    return Launcher(python, {"torch": package.parent})


def told(worker):
    with pytest.raises(WorkerError) as raised:
        worker.ask(LOAD)
    return json.loads(str(raised.value).removeprefix("RuntimeError: "))


@pytest.mark.slow
def test_a_pair_shares_what_is_drawn_anew_for_each_pair_and_starts_in_either_order():
    base, head = (launcher(TELL.format(name=name), name) for name in ("base", "head"))
    rng, hashes, base_first = random.Random(1), set(), set()
    for _ in range(6):
        with worker_pair(base, head, rng) as pair:
            ours, theirs = map(told, pair.workers.values())
        assert (ours[0], theirs[0]) == ("base", "head")
        assert ours[1:3] == theirs[1:3]
        hashes.add(ours[1])
        base_first.add(ours[3] < theirs[3])
        assert not any(map(psutil.pid_exists, [ours[3], theirs[3]]))
        eventually(
            lambda pid=ours[4]: not running(p for p in psutil.process_iter() if p.pid == pid)
        )
    assert (len(hashes), base_first) == (6, {True, False})


@pytest.mark.slow
def test_two_interpreters_start_apart_with_one_hash_seed():
    other = PYTHON.with_name("python3" if PYTHON.name == "python" else "python")
    base = launcher(TELL.format(name="base"), "base")
    head = launcher(TELL.format(name="head"), "head", other)
    with worker_pair(base, head, random.Random(1)) as pair:
        ours, theirs = map(told, pair.workers.values())
    assert (ours[0], theirs[0], ours[1]) == ("base", "head", theirs[1])
    assert ours[4] != theirs[4]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("os.abort()", r"signal 6 \(Abort"),
        ("print('x' * 10**6); print('last words'); sys.exit(7)", "status 7: last words$"),
        ("os.killpg(0, 9)", "signal 9"),
        # The child keeps the socket open.
        ("os._exit(5) if os.fork() else time.sleep(1000)", "status 5"),
    ],
)
@pytest.mark.slow
def test_a_death_is_reported_with_its_cause(source, cause):
    with Worker(launcher(source)) as worker:
        for _ in range(2):
            with pytest.raises(WorkerError, match=cause):
                worker.ask(LOAD, 60)
        assert not worker.alive


@pytest.mark.parametrize(
    ("source", "missing", "timed_out"),
    [
        ("import nowhere.inner", "nowhere", False),
        ("raise ValueError(\"ModuleNotFoundError: No module named 'nowhere'\")", None, False),
        ("os.kill(os.getpid(), 14)", None, True),
        ("sys.exit('Alarm clock')", None, False),
    ],
)
@pytest.mark.slow
def test_the_kind_of_a_failure_does_not_depend_on_its_words(source, missing, timed_out):
    with Worker(launcher(source)) as worker, pytest.raises(WorkerError) as caught:
        worker.ask(LOAD)
    error = caught.value
    assert (error.raised and error.raised.missing_module, error.timed_out) == (missing, timed_out)


@pytest.mark.slow
def test_a_worker_that_hangs_is_killed():
    with Worker(launcher("time.sleep(1000)")) as worker:
        process = psutil.Process(worker.pid)
        with pytest.raises(WorkerHung, match=r"no answer in 0\.2 s"):
            worker.ask(LOAD, timeout_s=0.2)
        assert not worker.alive
        assert not process.is_running()


@pytest.mark.slow
def test_slow_imports_are_no_hang():
    source = """
for number in range(12):
    time.sleep(0.3)
    __import__("importlib.util").util.find_spec(f"module{number}")
raise RuntimeError("[]")"""
    with Worker(launcher(source)) as worker, pytest.raises(WorkerError, match="RuntimeError"):
        worker.ask(LOAD, timeout_s=3)


@pytest.mark.slow
def test_a_stuck_worker_and_what_it_started_do_not_outlive_a_sigkill(tmp_path):
    side = launcher("subprocess.Popen(['sleep', '1000'])\nwhile True: pass")
    script = (
        "from pathlib import *; from dispatchbench.workers.worker import *\n"
        f"Worker({side!r}).ask(requests.load('torch'))"
    )
    (tmp_path / "temporary").mkdir()
    environ = {**os.environ, "TMPDIR": str(tmp_path / "temporary")}
    with subprocess.Popen([sys.executable, "-c", script], env=environ) as controller:
        try:
            watched = psutil.Process(controller.pid)
            eventually(lambda: len(watched.children(recursive=True)) == 3)
            family = watched.children(recursive=True)
        finally:
            controller.send_signal(signal.SIGKILL)
    eventually(lambda: not running(family), timeout_s=30)
    assert not list((tmp_path / "temporary").iterdir())
