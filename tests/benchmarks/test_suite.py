"""The catalog and its route proofs. ``test_executors`` has the cases that run apart."""

import gzip
import hashlib
import inspect
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from dispatchbench.base.case_id import cases_of
from dispatchbench.measured.cases.case import Case
from dispatchbench.measured.cases.route import RouteError
from dispatchbench.measured.sources.catalog import CASES
from dispatchbench.measured.timing import reference
from dispatchbench.suite import normalised, operands
from dispatchbench.suite.api import Call, changed
from dispatchbench.suite.catalog import CALLS, GENERAL_CALLS, OPERANDS
from validation import dispatch_code
from validation.workspace import PROJECT

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")

EAGER = [case for case in CASES.values() if case.process == "eager"]
DEFAULT = [case for case in EAGER if case.default and case.device == "cpu"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("operand", sorted({case.operand.name for case in EAGER}))
def test_every_case_takes_its_route_and_can_be_timed(operand, device):
    cases = [case for case in EAGER if (case.operand.name, case.device) == (operand, device)]
    if cases[0].skip_reason:
        pytest.skip(cases[0].skip_reason)
    for case in (case for case in cases if not case.skip_reason):
        assert case.prepare().ns_per_call(10) > 0
        assert torch._C._len_torch_function_stack() == torch._C._len_torch_dispatch_stack() == 0
        assert torch.is_grad_enabled()


@pytest.mark.slow
def test_a_case_runs_every_hot_function_of_torchs_dispatch_code():
    hot = dispatch_code.hot()
    assert {part for part in dispatch_code.PARTS for f in hot if f.file.startswith(part)} == set(
        dispatch_code.PARTS
    )
    assert hot - dispatch_code.run_by_cases() == set()


def test_the_default_set_is_small_and_has_the_general_calls_with_plain_tensors_first():
    assert 55 <= len(DEFAULT) <= 75
    general = [case for case in DEFAULT if case.call.name in GENERAL_CALLS]
    assert set(GENERAL_CALLS) - {c.call.name for c in general} == {"max", "linear", "linear_relu"}
    assert set(OPERANDS) - {c.operand.name for c in general} == {"quantised", "subclass:copyable"}
    assert sorted(general, key=lambda case: case.operand.name != "tensor") == general
    assert all(CASES[case.plain_id].default for case in general)
    assert all(case.process == "eager" for case in CASES.values() if case.default)


def test_every_case_has_its_twin_on_the_other_device_and_a_general_one_its_plain_case():
    for case in CASES.values():
        assert case.plain_id in CASES or case.call.name not in GENERAL_CALLS
        assert CASES[replace(case, device="cuda").id].default == case.default


def test_no_eager_cpu_case_is_skipped():
    assert [case.id for case in EAGER if case.device == "cpu" and case.skip_reason] == []


def test_a_route_that_this_torch_lacks_is_skipped_with_the_reason(monkeypatch):
    monkeypatch.delattr(torch.overrides, "redispatch_function")
    reason = CASES["helper:redispatch/tensor/cpu"].skip_reason
    assert reason == "this torch has no torch.overrides.redispatch_function"
    case = CASES["py:numpy/tensor/cpu"]
    lacking = replace(case, call=changed(case.call, needs=["no_such_package"]))
    assert lacking.skip_reason == "no_such_package is not installed"


def test_released_ids_keep_their_versions_and_new_names_are_reserved():
    stored = PROJECT / "tests/released/a37eac1/results/benchmarks.json.gz"
    released = json.loads(gzip.decompress(stored.read_bytes()))
    ours = {f"normalised.{name}": each for name, each in vars(normalised).items()}
    built_in = [name for name in released if name in ours]
    assert built_in
    assert {name: ours[name].version for name in built_in} == {
        name: released[name]["version"] for name in built_in
    }
    assert (
        len([n for n in CALLS if ":" not in n]),
        len([n for n in OPERANDS if ":" not in n]),
    ) == (30, 22)
    with pytest.raises(ValueError, match="only ASCII letters"):
        Call("py:mine", "a")


@pytest.mark.parametrize(
    ("case_id", "change"),
    [
        ("function:forward/tensor/cpu", {"expression": "a.neg()"}),
        ("function:saved/tensor/cpu", {"expression": "a * b.requires_grad_(), b"}),
        ("function:backward/tensor/cpu", {"setup": "c = a.requires_grad_() + b"}),
        ("op:autograd/tensor/cpu", {"setup": "op = extensions.op_with_autograd()"}),
        ("op:mutation/tensor/cpu", {"expression": "a.copy_(b)"}),
        ("op:impl/tensor/cpu", {"expression": "a * b"}),
        ("context:no_grad/tensor/cpu", {"expression": "c = torch.is_grad_enabled()"}),
        ("py:deepcopy/tensor/cpu", {"expression": "copy.copy(a)"}),
        ("dtensor:redistribute/dtensor/cpu", {"expression": "a.redistribute(mesh, a.placements)"}),
        ("dtensor:cache_miss/dtensor/cpu", {"setup": "forget = lambda: None"}),
        ("size:types=8/immediate/cpu", {"setup": "many = of_types(2, device)"}),
    ],
)
def test_a_call_that_leaves_its_route_fails_the_proof(case_id, change):
    case = CASES[case_id]
    with pytest.raises(RouteError):
        replace(case, call=changed(case.call, **change)).prepare()


@pytest.mark.parametrize(
    "sweep", ["size:modes={}/function_mode", "size:modes={}/dispatch_mode", "size:depth={}/wrapper"]
)
def test_a_sweep_with_too_few_layers_fails_the_proof(sweep):
    small, large = (CASES[f"{sweep.format(size)}/cpu"] for size in (4, 16))
    with pytest.raises(RouteError, match="as often as it should"):
        replace(large, operand=small.operand).prepare()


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
        replace(case, operand=replace(case.operand, **change)).prepare()


def test_a_hook_that_is_not_entered_fails_the_proof():
    with (
        torch._C.DisableTorchFunctionSubclass(),
        pytest.raises(RouteError, match="entered no hook"),
    ):
        CASES["shape/subclass/cpu"].prepare()


def test_a_hook_that_should_not_be_entered_fails_the_proof():
    with torch.device("cpu"), pytest.raises(RouteError, match="should enter no hook"):
        CASES["add/tensor/cpu"].prepare()


def test_skipping_super_fails_the_proof():
    case = CASES["add/subclass_super/cpu"]
    inherits = replace(case.operand, wrap=lambda t: t.as_subclass(operands.Subclass))
    with pytest.raises(RouteError, match=r"should enter .* then .*, but entered"):
        replace(case, operand=inherits).prepare()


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
        CASES["add/subclass/cpu"].prepare()


def test_a_decorated_hook_passes_the_proof(monkeypatch):
    inner = torch.Tensor.__torch_function__.__func__
    monkeypatch.setattr(torch.Tensor, "__torch_function__", classmethod(lambda *a: inner(*a)))
    assert CASES["add/subclass_super/cpu"].prepare().ns_per_call(50) > 0


def test_the_reference_work_knows_nothing_of_torch():
    script = f"import sys, {reference.__name__} as r; r.wide(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT) == b"False\n"


def test_the_plugin_and_the_suite_agree_on_names():
    tracks = {name: vars(f) for name, f in vars(normalised).items() if name.startswith("track_")}
    found = [
        c for name, f in tracks.items() for c in cases_of(f"normalised.{name}", f.get("params"))
    ]
    assert found == list(CASES)


def test_what_stored_values_depend_on_has_not_changed_unnoticed():
    """If the edit moves the values, raise ``normalised.METHOD``. Either way, update the digest."""
    source = "".join(map(inspect.getsource, (reference, Case.reference.fget, operands)))
    source = "".join(re.sub(r'(?s)""".*?"""|#[^\n]*', "", source).split())
    digest = hashlib.sha256(source.encode()).hexdigest()[:12]
    assert (normalised.METHOD, digest) == (1, "b35654919e38")
