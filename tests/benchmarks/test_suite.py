"""The catalog and its route proofs. ``test_executors`` has the cases that run apart."""

import hashlib
import inspect
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from benchmarks import drift, normalised, operands, reference
from benchmarks.catalog import CALLS, CASES, OPERANDS
from benchmarks.preparation import prepare
from benchmarks.route import RouteError
from dispatchbench.base.case_id import BENCHMARK_PREFIX
from validation.workspace import PROJECT

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")

EAGER = [case for case in CASES.values() if case.process == "eager"]
DEFAULT = [case for case in EAGER if case.default and case.device == "cpu"]
DISPATCH_MODULES = ("_tensor", "overrides", "_ops", "utils/_device", "utils/_python_dispatch")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("operand", sorted({case.operand.name for case in EAGER}))
def test_every_case_takes_its_route_and_can_be_timed(operand, device):
    cases = [case for case in EAGER if (case.operand.name, case.device) == (operand, device)]
    if cases[0].skip_reason:
        pytest.skip(cases[0].skip_reason)
    for case in cases:
        assert prepare(case).ns_per_call(50) > 0
        assert torch._C._len_torch_function_stack() == torch._C._len_torch_dispatch_stack() == 0
        assert torch.is_grad_enabled()


def test_the_default_set_runs_every_function_of_torchs_dispatch_that_any_case_runs():
    files = tuple(f"/torch/{module}.py" for module in DISPATCH_MODULES)

    def functions(cases):
        codes = (code for case in cases for code in prepare(case).functions())
        return {(c.co_filename, c.co_name, c.co_firstlineno) for c in codes}

    every = functions(case for case in EAGER if case.device == "cpu")
    in_dispatch = {function for function in every if function[0].endswith(files)}
    assert in_dispatch - functions(DEFAULT) == set()
    assert len({file for file, _, _ in in_dispatch}) == len(files)


def test_the_default_set_has_every_call_and_operand_with_plain_tensors_first():
    assert 55 <= len(DEFAULT) <= 65
    assert set(CALLS) - {case.call.name for case in DEFAULT} == {"max", "linear", "linear_relu"}
    assert set(OPERANDS) - {case.operand.name for case in DEFAULT} == {"quantised"}
    assert sorted(DEFAULT, key=lambda case: case.operand.name != "tensor") == DEFAULT
    assert all(CASES[case.plain_id].default for case in DEFAULT)
    assert all(case.process == "eager" for case in CASES.values() if case.default)


def test_every_case_has_its_plain_case_and_its_twin_on_the_other_device():
    for case in CASES.values():
        assert case.plain_id in CASES
        assert CASES[replace(case, device="cuda").id].default == case.default


def test_no_eager_cpu_case_is_skipped():
    assert [case.id for case in EAGER if case.device == "cpu" and case.skip_reason] == []


@pytest.mark.parametrize(
    ("case_id", "change"),
    [
        ("add/function_mode/cpu", {"context": None}),
        ("add/dispatch_mode/cpu", {"context": None}),
        ("zeros/device_context/cpu", {"context": None}),
        ("enter/function_mode/cpu", {"context": None}),
        ("add/no_grad/cpu", {"context": None}),
        ("add/inference_mode/cpu", {"context": torch.no_grad}),
        ("add/grad/cpu", {"context": torch.no_grad}),
        ("add/mixed/cpu", {"wrap_b": None}),
        ("add/not_implemented/cpu", {"wrap": OPERANDS["not_implemented"].wrap_b}),
        ("add/disabled/cpu", {"wrap": OPERANDS["subclass"].wrap}),
        ("add/dtensor/cpu", {"wrap": lambda plain: plain}),
        ("add/fake/cpu", {"wrap": lambda plain: plain}),
        ("add/masked/cpu", {"unwrap": lambda result: result.get_data() + 1}),
        ("split/wrapper_pytree/cpu", {"unwrap": lambda result: result.plain.abs()}),
        ("setitem/wrapper_pytree/cpu", {"unwrap": lambda result: result.plain.flip(0)}),
        ("add/wrapper/cpu", {"unwrap": None}),
    ],
)
def test_an_operand_that_is_not_what_it_claims_fails_the_proof(case_id, change):
    case = CASES[case_id]
    with pytest.raises(RouteError):
        prepare(replace(case, operand=replace(case.operand, **change)))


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
        (lambda result, cls: (result + 1).as_subclass(cls), "but plain tensors give"),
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
    source = "".join(map(inspect.getsource, (reference, drift.reference_name, operands)))
    source = "".join(re.sub(r'(?s)""".*?"""|#[^\n]*', "", source).split())
    digest = hashlib.sha256(source.encode()).hexdigest()[:12]
    assert (normalised.METHOD, digest) == (1, "65880868ba64")
