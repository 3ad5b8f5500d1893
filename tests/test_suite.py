"""The catalogue, its route proofs, and the timed loop."""

import hashlib
import inspect
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from benchmarks import drift, normalised, operands, reference
from benchmarks.catalogue import CASES
from benchmarks.loop import CUDA_LAUNCHES_PER_BLOCK, Loop, prepare
from benchmarks.route import RouteError
from dispatchbench.results.asv_store import BENCHMARK_PREFIX
from validation.workspace import PROJECT


@pytest.mark.parametrize(
    "case_id", [pytest.param(i, marks=[pytest.mark.gpu] * i.endswith("cuda")) for i in CASES]
)
def test_every_case_takes_its_route_and_can_be_timed(case_id):
    case = CASES[case_id]
    if case.skip_reason:
        pytest.skip(case.skip_reason)
    assert prepare(case).ns_per_call(50) > 0


def test_the_catalogue_is_every_call_on_every_operand_that_can_take_it():
    calls = ("add", "add_method", "add_operator", "shape", "relu")
    types = ("tensor", "subclass", "subclass_super", "duck", "wrapper")
    product = {f"{c}/{t}/{d}" for c in calls for t in types for d in ("cpu", "cuda")}
    assert set(CASES) == product - {"shape/duck/cpu", "shape/duck/cuda"}
    assert all(case.plain_id in CASES for case in CASES.values())


def test_only_a_missing_gpu_skips_a_case():
    skipped = {case.id for case in CASES.values() if case.skip_reason}
    cuda = {case_id for case_id in CASES if case_id.endswith("/cuda")}
    assert skipped == (set() if torch.cuda.is_available() else cuda)


def test_a_hook_that_is_not_entered_fails_the_proof():
    with (
        torch._C.DisableTorchFunctionSubclass(),
        pytest.raises(RouteError, match="entered no hook"),
    ):
        prepare(CASES["shape/subclass/cpu"])


def test_a_hook_that_should_not_be_entered_fails_the_proof():
    with torch.device("cpu"), pytest.raises(RouteError, match="should enter no hook"):
        prepare(CASES["add/tensor/cpu"])


def test_skipping_super_fails_the_proof():
    case = CASES["add/subclass_super/cpu"]
    inherits = replace(case.operand, wrap=lambda t: t.as_subclass(operands.Subclass))
    with pytest.raises(RouteError, match=r"should enter .* then .*, but entered"):
        prepare(replace(case, operand=inherits))


@pytest.mark.parametrize(
    ("convert", "complaint"),
    [
        (lambda result, cls: result, "should return a Subclass"),
        (lambda result, cls: (result + 1).as_subclass(cls), "where plain tensors give"),
    ],
)
def test_a_wrong_result_fails_the_proof(monkeypatch, convert, complaint):
    monkeypatch.setattr(torch._tensor, "_convert", convert)
    with pytest.raises(RouteError, match=complaint):
        prepare(CASES["add/subclass/cpu"])


def test_a_decorated_hook_passes_the_proof(monkeypatch):
    inner = torch.Tensor.__torch_function__.__func__
    monkeypatch.setattr(torch.Tensor, "__torch_function__", classmethod(lambda *a: inner(*a)))
    assert prepare(CASES["add/subclass_super/cpu"]).ns_per_call(50) > 0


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
        return Loop("a(b)", self.work, ns, clock=self.clock)


@pytest.mark.parametrize("calls", [1, 2, 7, 1000, 1234])
def test_time_per_call_does_not_depend_on_the_block(calls):
    assert Machine().loop(900).ns_per_call(calls) == 900


def test_cuda_is_synchronised_outside_the_clock_and_before_the_queue_fills():
    events = []

    def clock():
        events.append("|")
        return events.count("k") * 1000 + events.count("S") * 10**6

    loop = Loop("a('k')", events.append, None, lambda: events.append("S"), clock)
    events.clear()
    assert loop.ns_per_call(2 * CUDA_LAUNCHES_PER_BLOCK + 5, warm_up=2) == 1000
    full = f"S|{'k' * CUDA_LAUNCHES_PER_BLOCK}|"
    assert "".join(events) == f"S|kk|S{full}{full}S|kkkkk|S"


@pytest.mark.parametrize(
    "slowdown", [lambda now: 1.6, lambda now: 1 + now / 2e7, lambda now: 1.6 if now > 3e6 else 1]
)
def test_drift_moves_the_raw_time_and_not_the_ratio(slowdown):
    machine = Machine(slowdown)
    raw_ns, ratio = drift.interleave(machine.loop(4000), machine.loop(2000), blocks=40)
    assert raw_ns > 5000
    assert ratio == pytest.approx(2, rel=0.002)


def test_the_reference_work_knows_nothing_of_torch():
    script = "import sys, benchmarks.reference as r; r.wide(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT) == b"False\n"


def test_importing_the_suite_leaves_cuda_alone():
    """asv forks after the import, and CUDA cannot be used in a fork once it has been touched."""
    script = (
        "import torch; touched = []\n"
        "for name in ('is_available', 'device_count', '_lazy_init'):\n"
        "    setattr(torch.cuda, name, lambda name=name: touched.append(name))\n"
        "import benchmarks.normalised; print(touched)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT) == b"[]\n"


def test_the_plugin_and_the_suite_agree_on_names():
    names = {f"normalised.{name}" for name in vars(normalised) if name.startswith("track_")}
    assert names == {BENCHMARK_PREFIX + case_id for case_id in CASES}


def test_what_stored_values_depend_on_has_not_changed_unnoticed():
    """If the edit moves the values, raise ``normalised.METHOD``. Either way, update the digest."""
    measured = (operands.Subclass, operands.SuperSubclass, operands.Duck, operands.Wrapper)
    source = "".join(map(inspect.getsource, (reference, drift.reference_name, *measured)))
    assert (normalised.METHOD, hashlib.sha256(source.encode()).hexdigest()[:12]) == (
        1,
        "693dbd091624",
    )
