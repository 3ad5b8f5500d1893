"""Pairs that are forked from one import of torch."""

import contextlib
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from dispatchbench.measured import requests
from dispatchbench.workers.ancestor import Ancestor, SharedImports
from dispatchbench.workers.launcher import Launcher
from dispatchbench.workers.pair import worker_pair
from dispatchbench.workers.worker import Worker, WorkerError
from validation.torch_repo import write

BOTH = ["torch", "torch._dynamo", "lib", "requests"]


def test_only_what_both_sides_import_is_shared():
    assert SharedImports.of(BOTH, BOTH, ["sympy"]) == SharedImports(BOTH[:2], ["sympy"])


def test_an_import_that_one_side_adds_is_never_made_for_it():
    """A module that a case needs could import it too."""
    assert SharedImports.of(BOTH[:1], BOTH, ["torch.onnx"]) == SharedImports(["torch"], [])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks after importing torch")
@pytest.mark.parametrize(("shared", "imports"), [("", 1), ("import lib", 7)])
def test_pairs_share_torch_unless_it_imports_the_library(tmp_path, monkeypatch, shared, imports):
    log = tmp_path / "imports"
    write(tmp_path / "site" / "torch.py", f"open({str(log)!r}, 'a').write('.')\n{shared}")
    write(tmp_path / "site" / "lib.py", "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    for side in ("base", "head"):
        write(tmp_path / side / "lib" / "__init__.py", f"from . import {side}")
        write(tmp_path / side / "lib" / f"{side}.py", "")
    base, head = (Launcher(Path(sys.executable), {"lib": tmp_path / s}) for s in ("base", "head"))
    with Ancestor(base, 1, SharedImports()) as ancestor:
        for _ in range(3):
            with worker_pair(base, head, random.Random(), ancestor) as pair:
                pair.load("lib")
                for side, modules in pair.ask_both(requests.modules(), 30).items():
                    assert [name for name in modules if name[:4] == "lib."] == [f"lib.{side}"]
    assert len(log.read_text()) == imports


@pytest.mark.slow
def test_a_fork_has_the_workers_imports_and_a_life_of_its_own(tmp_path):
    write(tmp_path / "torch" / "__init__.py", "")
    with contextlib.ExitStack() as stack:
        with Worker(Launcher(Path(sys.executable), {"torch": tmp_path})) as parent:
            parent.ask(requests.load("torch"))
            with ThreadPoolExecutor(4) as pool:
                forks = [*map(stack.enter_context, pool.map(Worker.fork, [parent] * 4))]
            os.kill(forks[0].pid, signal.SIGKILL)
            with pytest.raises(WorkerError, match="signal 9"):
                forks[0].ask(requests.modules())
            assert parent.ask(requests.is_untouched())
        assert all("torch" in fork.ask(requests.modules()) for fork in forks[1:])
        processes = [psutil.Process(fork.pid) for fork in forks[1:]]
        assert len({process.cwd() for process in processes}) == 3
    assert not any(process.is_running() for process in processes)
