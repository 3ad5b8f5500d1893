"""What the CUDA cases do, as far as it shows without a GPU. ``test_loop`` has the block's order."""

import json
import os
import warnings
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from dispatchbench.measured.cases import devices, operand_case
from dispatchbench.measured.cases.route import RouteError
from dispatchbench.measured.sources.catalog import CASES
from dispatchbench.measured.timing.loop import CUDA_CALLS_PER_BLOCK
from dispatchbench.report.details import describe_build
from dispatchbench.suite.api import changed
from dispatchbench.targets import gpu
from dispatchbench.targets.provenance import gpu_notices, pair_notices, side_notices
from dispatchbench.targets.side import CaseInfo, Side
from dispatchbench.verdicts.untimed import untimed

from ..builders import provenance

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")

QUEUE_DEPTH = 1000
LAUNCHES_NOTHING = ("aten::empty", "aten::alias", "aten::as_strided", "aten::resolve_conj")
WAITS_FOR_THE_GPU = {"aten::_local_scalar_dense", "aten::equal", "aten::nonzero"}


def operations(case):
    """The outermost ATen operations of one call, and all of them, on the CPU."""
    loop = replace(case, device="cpu").prepare()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        loop.ns_per_call(1, warm_up=0)
    events = [event for event in profile.events() if event.name.startswith("aten::")]
    return [event for event in events if not event.cpu_children], {event.name for event in events}


def test_every_case_that_reads_from_the_gpu_is_labeled_and_none_fills_its_queue():
    for case in CASES.values():
        if (case.device, case.process) == ("cuda", "eager") and not case.unsupported:
            leaves, names = operations(case)
            assert case.synchronizes or not names & WAITS_FOR_THE_GPU, case.id
            # Views and allocations launch nothing, and neither do the fake tensors of a cache miss.
            kernels = [e for e in leaves if not e.name.startswith(LAUNCHES_NOTHING)]
            is_exempt = case.synchronizes or case.call.name == "dtensor:cache_miss"
            assert is_exempt or len(kernels) * CUDA_CALLS_PER_BLOCK < QUEUE_DEPTH, case.id


@pytest.fixture
def stand_in(monkeypatch):
    """CUDA cases get CPU tensors. The list holds torch's current mode for synchronizing calls."""
    on_cpu, mode = operand_case._scene, [0]
    monkeypatch.setattr(operand_case, "_scene", lambda case: on_cpu(replace(case, device="cpu")))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: mode[0])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda new: mode.__setitem__(0, new))
    return mode


def test_a_built_in_case_that_waits_for_the_gpu_must_be_labeled(stand_in, monkeypatch):
    def add(a, b):
        if stand_in == ["warn"]:
            warnings.warn(
                "called a synchronizing CUDA operation (Triggered internally)", stacklevel=1
            )
        return a + b

    monkeypatch.setattr(torch, "add", add)
    case = CASES["add/tensor/cuda"]
    with pytest.raises(RouteError, match="waits for the GPU"):
        case.prepare()
    assert stand_in == [0]
    labeled = replace(case, call=changed(case.call, synchronizes=True))
    for allowed in (
        labeled,
        replace(case, source_digest="a cases file"),
        replace(case, device="cpu"),
    ):
        assert allowed.prepare().ns_per_call(5) > 0


def test_a_cuda_case_is_warmed_and_synchronised_in_order(stand_in, monkeypatch):
    """The stand-in is a CPU tensor that records its launches, beside a recording `synchronize`."""
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: events.append("S"))
    monkeypatch.setattr(torch, "add", lambda a, b: events.append("k") or a + b)

    loop = CASES["add/tensor/cuda"].prepare()
    full = "k" * CUDA_CALLS_PER_BLOCK
    assert "".join(events) == f"kkkS{full}SSkkkkS"
    events.clear()
    loop.ns_per_call(CUDA_CALLS_PER_BLOCK + 1, warm_up=2)
    assert "".join(events) == f"SkkSS{full}SkS"


def described(monkeypatch, tmp_path, script):
    """Describe a machine whose visible GPU has the UUID `b`, and whose nvidia-smi is a script."""
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    properties = SimpleNamespace(name="Stand-in", uuid="b")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)
    return provenance("head", cuda="13.0", **vars(devices.describe()))


@pytest.mark.parametrize(
    ("visible", "reason"),
    [
        ("Default, 80000", None),
        ("Default, [N/A]", None),
        ("Exclusive_Process, 80000", "exclusive-process mode"),
        ("Default, 1500", "too little free memory"),
    ],
)
def test_cuda_cases_are_skipped_with_one_warning_where_a_pair_does_not_fit(
    monkeypatch, tmp_path, visible, reason
):
    script = f"echo 'GPU-a, 580.1, Exclusive_Process, 10'; echo 'GPU-b, 580.1, {visible}'"
    own, ids = described(monkeypatch, tmp_path, script), ["a/b/cpu", "a/b/cuda", "c/d/cuda"]
    side = Side(None, own, {case: CaseInfo(case, "", "", None) for case in ids})
    on_cpu, *on_gpu = (untimed(side, side, case) for case in ids)
    notices = gpu.no_pair_notices([own, own], ids)
    assert (on_cpu, gpu.no_pair_notices([own, own], ids[:1])) == (None, [])
    assert gpu.has_room_for(own, 1)
    if reason:
        assert [(c.verdict, reason in c.why) for c in on_gpu] == [("skipped", True)] * 2
        assert [reason in notice.message for notice in notices] == [True]
    else:
        assert (on_gpu, notices) == ([None, None], [])


def test_a_case_that_waits_for_the_gpu_is_named_only_if_it_was_measured():
    side = provenance("head", waits_for_gpu=("setitem/tensor/cuda",))
    (notice,) = gpu_notices([side], ["setitem/tensor/cuda", "add/tensor/cuda"])
    assert "`setitem/tensor/cuda` waits for the GPU" in notice.message
    assert gpu_notices([side], ["setitem/tensor/cpu", "add/tensor/cuda"]) == []


@pytest.mark.parametrize(
    ("script", "driver"), [("echo 'GPU-b, 580.1, Default, 9000'", "580.1"), ("false", None)]
)
def test_the_gpu_and_its_driver_are_recorded(monkeypatch, tmp_path, script, driver):
    side = described(monkeypatch, tmp_path, script)
    assert (side.gpu, side.gpu_driver) == ("Stand-in", driver)
    assert f"on `Stand-in`, driver `{driver or 'unknown'}`" in describe_build(side)

    other = replace(side, id="other", gpu_driver="590.0")
    for case, codes in (("add/tensor/cuda", ["different-gpus"]), ("add/tensor/cpu", [])):
        assert [notice.code for notice in pair_notices(side, other, case_ids=[case])] == codes


@pytest.mark.parametrize(
    ("setting", "device", "warned"),
    [("1", "cuda", True), ("0", "cuda", False), ("1", "cpu", False)],
)
def test_launch_blocking_is_warned_of_for_cuda_cases(monkeypatch, setting, device, warned):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", setting)
    side = provenance("head", **vars(devices.describe()))
    notices = side_notices(side, [f"dim/tensor/{device}"])
    assert [notice.code for notice in notices] == ["cuda-launch-blocking"] * warned


@pytest.mark.slow
def test_the_warning_of_launch_blocking_reaches_a_run(cli, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    status, out, _ = cli("run", "--quick", "-b", "^dim/tensor", "--device=cuda", "--format=json")
    document = json.loads(out)
    (case,) = document["cases"]
    assert (case["id"], status) == ("dim/tensor/cuda", 2 if case["status"] == "skipped" else 0)
    assert [each["code"] for each in document["warnings"]] == ["cuda-launch-blocking"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_run_on_a_gpu_names_it(cli):
    status, out, _ = cli("run", "--quick", "--device=cuda", "--format=json")
    target = json.loads(out)["target"]
    assert (status, target["gpu"]) == (0, torch.cuda.get_device_name())
    assert target["gpu_driver"][0].isdigit()
