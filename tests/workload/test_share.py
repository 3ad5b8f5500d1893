import json
import time

import pytest
import torch

from dispatchbench import scan
from dispatchbench.workload.probe import replay
from dispatchbench.workload.savings import dispatch_share

from ..checkouts import library
from ..workloads import scanned

SCRIPT = """
import time
import torch
import slow_to_import

class Own(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        sum(range(20_000))
        return super().__torch_function__(func, types, args, kwargs)

x = torch.ones(2).as_subclass(Own)
for _ in range(200):
    x + x
time.sleep(0.5)
"""


def cost(handler, added_ns, stand_in_share=0):
    return {"handler": handler, "added_ns": added_ns, "stand_in_share": stand_in_share}


def test_the_share_adds_the_handlers_up_and_names_those_not_timed():
    costs = [cost("a", [1e8, 2e8, 3e8]), cost("b", [1e8] * 3, 0.9), cost("c", None)]
    share = dispatch_share(costs, [1, 1.5, 2])
    assert (share.share, share.low, share.high) == pytest.approx((0.2, 0.1, 0.4))
    assert (share.not_timed, share.understated) == (["c"], ["b"])
    assert dispatch_share([cost("c", None)], [1]) is None
    assert dispatch_share([cost("ran during an import", [1e9])], [0.01]) is None


def test_a_types_own_handler_is_priced_on_its_real_calls(monkeypatch, quick_replay):
    """On a clock that only the handler moves, and by more for a call in place."""
    now = [0]

    class Own(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            now[0] += args[0].write_ns if func.__name__ == "mul_" else 1
            return super().__torch_function__(func, types, args, kwargs)

    x = torch.ones(2).as_subclass(Own)
    x.write_ns = 9

    def work():
        for _ in range(48):
            x.neg()
            x.mul_(-1)

    monkeypatch.setattr(replay.time, "perf_counter_ns", lambda: now[0])
    share = scanned(work, benchmark=True, rerun=work)["dispatch"]
    assert (share["seconds"], share["understated"]) == (pytest.approx(48 * 10e-9), [])


def test_a_type_that_cannot_be_rebuilt_gives_a_lower_bound_and_keeps_its_gradient(quick_replay):
    class Own(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))

    x = torch.Tensor._make_subclass(Own, torch.ones(2), True)
    x.state = object()
    with scan(format=None, benchmark=True, rerun=lambda: time.sleep(0.05)) as done:
        sum(x.sum() for _ in range(20)).backward()
    assert "at least" in done.report()
    assert "lower bound" in " ".join(done.report().split())
    assert x.grad.tolist() == [20, 20]


@pytest.mark.slow
def test_a_benchmark_gives_the_share_of_a_handler_that_is_no_pattern_without_imports(cli, tmp_path):
    (tmp_path / "slow_to_import.py").write_text("import time; time.sleep(1)")
    (tmp_path / "train.py").write_text(SCRIPT)
    status, out, _ = cli("scan", "--benchmark", "--reruns=1", "--format=json", "train.py")
    found = json.loads(out)
    assert (status, found["patterns"], found["dispatch"]["not_timed"]) == (0, [], [])
    assert found["unscanned_s"][0] - found["workload_s"][0] >= 1
    assert found["dispatch"]["seconds"] > 0


def test_a_target_supplies_the_package_even_in_its_own_checkout(
    cli, stub_torch, tmp_path, monkeypatch
):
    monkeypatch.chdir(repo := library(tmp_path / "lib", "flat"))
    (repo / "helper.py").write_text("import inspect, meters")
    script = "from helper import *\nassert 'range(5000)' in inspect.getsource(meters)"
    child = "subprocess.run([sys.executable, '-c', 'import meters'], cwd='/', check=True)"
    (repo / "train.py").write_text(f"import subprocess, sys\n{child}\n{script}")
    assert [cli("scan", "--target", name, "train.py")[0] for name in ("WORKTREE", "main")] == [0, 3]
    status, _, err = cli("scan", "--target", "gone", "train.py")
    assert (status, "`gone`" in err) == (2, True)
