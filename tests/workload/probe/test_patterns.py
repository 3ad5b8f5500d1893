import contextlib
import sys

import pytest
import torch
from torch import nn
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

from dispatchbench import scan
from dispatchbench.workload.probe import replay, torch_patterns
from dispatchbench.workload.savings import estimate

from ...workloads import ByHand, ByPytree, Inherits, Passing, scanned


class Disabled(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class Own(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class Dispatching(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def _modes_end_with_the_test(no_older_tensors):
    yield
    torch.set_default_device(None)
    for _ in range(torch._C._len_torch_function_stack()):
        torch.overrides._pop_mode()
    for _ in range(torch._C._len_torch_dispatch_stack()):
        torch.utils._python_dispatch._pop_mode()


def ones(kind=torch.Tensor):
    return kind(torch.ones(2)) if issubclass(kind, ByHand) else torch.ones(2).as_subclass(kind)


def through_a_model(kind):
    model = nn.Sequential(*[m for _ in range(5) for m in (nn.Linear(2, 2), nn.ReLU())])
    model(ones(kind)).sum().backward()


def negate(x, times=150, around=contextlib.nullcontext):
    with around():
        for _ in range(times):
            torch.neg(x)


def read_shape(x, times=150):
    for _ in range(times):
        _ = x.shape


def left_on(mode, work):
    torch.overrides._push_mode(mode)
    work()


def dispatch_mode_left_on():
    torch.utils._python_dispatch._push_mode(Dispatching())
    negate(ones())


def default_device(then):
    torch.set_default_device("cpu")
    torch.set_default_device(then)
    negate(ones())


def build_on_a_device():
    with torch.device("cpu"):
        nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 12)
        [nn.Linear(2, 2) for _ in range(120)]


def step(set_to_none=True, foreach=True):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=foreach)
    model(ones()).sum().backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=set_to_none)
    torch.zeros(2).zero_()


def after_long_set_up(work):
    for _ in range(40_000):
        pass
    work()


def convolve(bias):
    nn.Sequential(nn.Conv2d(1, 1, 1, bias=bias), nn.BatchNorm2d(1))(torch.ones(2, 1, 2, 2))


def multiply(device, dtype=torch.float32):
    x = torch.empty(3, 3, device=device, dtype=dtype)
    torch.mm(x, x)


def load(workers, between=lambda work: work()):
    loader = DataLoader([1, 2], num_workers=workers)
    between(lambda: list(loader))


INHERITED, MODE, METADATA = "inherited-hook", "mode-left-on", "repeated-metadata"
OURS = {
    "a subclass through a model": (lambda: through_a_model(Inherits), INHERITED),
    "a subclass in a loop": (lambda: negate(ones(Inherits)), INHERITED),
    "a default device": (lambda: default_device("cpu"), MODE),
    "a device's block around work": (
        lambda: negate(ones(), 150, lambda: torch.device("cpu")),
        MODE,
    ),
    "a function mode": (lambda: left_on(Passing(), lambda: negate(ones())), MODE),
    "a dispatch mode": (dispatch_mode_left_on, MODE),
    "a shape in a loop": (lambda: read_shape(ones(Own)), METADATA),
    "a shape through the inherited hook": (lambda: read_shape(ones(Inherits)), METADATA),
    "pytree": (lambda: negate(ones(ByPytree)), "pytree-in-dispatch"),
}
TORCHS = {
    "one tensor at a time": (lambda: step(foreach=False), "single-tensor-optimizer"),
    "zeroed gradients": (lambda: step(set_to_none=False), "grad-not-set-to-none"),
    "a bias": (lambda: convolve(bias=True), "conv-bias-before-batch-norm"),
    "a late bias": (
        lambda: after_long_set_up(lambda: convolve(True)),
        "conv-bias-before-batch-norm",
    ),
    "no workers": (lambda: load(0), "synchronized-data-loader"),
    "no workers, late": (lambda: load(0, after_long_set_up), "synchronized-data-loader"),
    "a product on a device": (lambda: multiply("meta"), "fp32-matmul"),
    "a copy to a device": (lambda: torch.ones(3).to("meta"), "extra-cuda-copy"),
}
CLEAN = {
    "a disabled hook": lambda: through_a_model(Disabled),
    "a hook of its own": lambda: negate(ones(Own)),
    "a subclass used a few times": lambda: negate(ones(Inherits), 20),
    "a default device that is taken back": lambda: default_device(None),
    "a model built on a device": build_on_a_device,
    "a mode in its block": lambda: negate(ones(), 150, Passing),
    "a shape read a few times": lambda: read_shape(ones(Own), 20),
    "a plain tensor's shape": lambda: read_shape(ones()),
    "unwrapping by hand": lambda: negate(ones(ByHand)),
    "pytree in a cold handler": lambda: negate(ones(ByPytree), 20),
    "pytree in no handler": lambda: [_pytree.tree_map(abs, [1]) for _ in range(150)],
    "a good step": step,
    "a good step, late": lambda: after_long_set_up(step),
    "no bias": lambda: convolve(bias=False),
    "workers": lambda: load(1),
    "a product on the CPU": lambda: (multiply("cpu"), multiply("cpu", torch.bfloat16)),
    "a product of doubles": lambda: multiply("meta", torch.float64),
    "a loader that is never used": lambda: load(0, lambda work: after_long_set_up(int)),
    "a copy on the CPU": lambda: torch.ones(3).to(copy=True),
}


@pytest.mark.parametrize("name", [*OURS, *TORCHS])
def test_a_pattern_fires_at_the_users_line(name):
    work, expected = {**OURS, **TORCHS}[name]
    report = scanned(work)
    (pattern,) = report["patterns"]
    assert (pattern["id"], pattern["estimate"], report["warnings"]) == (expected, None, [])
    assert pattern["source"] == ("torch" if name in TORCHS else "dispatchbench")
    assert pattern["count"] == sum(line["count"] for line in pattern["lines"]) > 0
    assert pattern["lines"][0]["file"] in (
        __file__,
        __file__.replace("workload/probe/test_patterns", "workloads"),
    )


@pytest.mark.parametrize("name", CLEAN)
def test_no_pattern_fires(name):
    report = scanned(CLEAN[name])
    assert (report["patterns"], report["warnings"]) == ([], [])
    assert sys.getprofile() is None


def test_a_mode_around_the_scan_is_not_left_on():
    with Passing():
        report = scanned(lambda: negate(ones()))
    assert (report["entries"] > 150, report["patterns"]) == (True, [])


def test_reads_that_torch_makes_are_not_the_users_to_move():
    attention = nn.MultiheadAttention(2, 1)
    x = torch.ones(1, 2).as_subclass(Own)
    report = scanned(lambda: [attention(x, x, x) for _ in range(100)])
    assert {"operation": "Tensor.dim", "count": 200} in report["by_operation"]
    assert report["patterns"] == []


def test_without_torchs_matcher_the_rest_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, torch_patterns.MATCHER, None)
    report = scanned(lambda: (step(foreach=False), negate(ones(Inherits))))
    assert [pattern["id"] for pattern in report["patterns"]] == [INHERITED]
    assert [warning["code"] for warning in report["warnings"]] == ["torch-patterns-unavailable"]


def test_nothing_is_timed_or_claimed_unasked(monkeypatch):
    monkeypatch.setattr(replay, "benchmark", lambda *_: pytest.fail("it was benchmarked"))
    with scan(format=None) as done:
        negate(ones(Inherits))
    assert "Nothing was timed" in done.report()
    assert "as fast" not in done.report()


@pytest.mark.parametrize("name", OURS)
def test_each_pattern_is_replayed_in_both_forms(name, quick_replay):
    work, _ = OURS[name]
    with scan(format=None, benchmark=True) as done:
        work()
        modes = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
    assert modes == (torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack())
    report = done.to_json()
    found = report["patterns"][0]["estimate"]
    assert found["low_s"] <= found["saved_s"] <= found["high_s"]
    assert (found["speedup"], report["warnings"]) == (None, [])
    assert [note["code"] for note in report["notes"]] == ["no-speedup"]


@pytest.mark.parametrize("left", [False, True])
def test_the_saving_is_the_slow_forms_extra_time_over_every_call(monkeypatch, quick_replay, left):
    """On a clock that only the handler moves."""
    now = [0]

    def handler(self, func, types, args=(), kwargs=None):
        now[0] += 3000
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    monkeypatch.setattr(replay.time, "perf_counter_ns", lambda: now[0])
    if left:
        mode, x = type("Slow", (Passing,), {"__torch_function__": handler})(), ones()
        report = scanned(lambda: left_on(mode, lambda: negate(x, 5000)), benchmark=True)
    else:
        x = ones(type("Slow", (torch.Tensor,), {"__torch_function__": classmethod(handler)}))
        report = scanned(lambda: (negate(x, 900), read_shape(x, 5000)), benchmark=True)
    assert report["patterns"][0]["estimate"]["saved_s"] == pytest.approx(5000 * 3e-6)


def test_calls_that_cannot_be_replayed_are_told(quick_replay):
    large = torch.ones(2**20).as_subclass(Inherits)
    report = scanned(lambda: [large.view(-1) for _ in range(100)], benchmark=True)
    assert [warning["code"] for warning in report["warnings"]] == ["stand-ins"]


def test_a_block_is_run_again_only_through_rerun_and_unscanned(quick_replay, capsys):
    traced = []

    def work():
        traced.append(hasattr(sys.gettrace(), "is_dispatchbench"))
        negate(ones(Inherits))

    assert len(scanned(work, benchmark=True, rerun=work)["unscanned_s"]) == 3
    assert traced == [True, False, False, False]
    assert "Calling `rerun` 3 times" in capsys.readouterr().err


def test_the_speedup_worked_by_hand():
    found = estimate([1e9, 2e9, 2e9, 3e9], [9.0, 10.0, 11.0])
    assert (found.low_s, found.saved_s, found.high_s) == (1, 2, 3)
    assert (found.speedup_low, found.speedup, found.speedup_high) == (11 / 10, 10 / 8, 9 / 6)
    assert estimate([1e9, 3e9], [2.5]).speedup is None


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_torchs_benchmark_of_the_extra_copy():
    report = scanned(lambda: torch.ones(100, 100).to("cuda"), benchmark=True)
    (pattern,) = report["patterns"]
    assert (pattern["id"], report["warnings"]) == ("extra-cuda-copy", [])
    assert pattern["estimate"]["low_s"] <= pattern["estimate"]["high_s"]
