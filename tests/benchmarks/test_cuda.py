"""What the CUDA cases do, as far as it shows without a GPU. ``test_loop`` has the block's order."""

import json
import os
from dataclasses import replace

import pytest
import torch

from benchmarks import devices, preparation
from benchmarks.catalog import CASES
from benchmarks.loop import CUDA_CALLS_PER_BLOCK
from dispatchbench.comparison.summary import describe_build
from dispatchbench.targets.provenance import pair_notices

from ..builders import provenance

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")

QUEUE_DEPTH = 1000
WAITS_FOR_THE_GPU = {"aten::_local_scalar_dense", "aten::equal", "aten::nonzero"}


def operations(case):
    """The outermost ATen operations of one call, and all of them, on the CPU."""
    loop = preparation.prepare(replace(case, device="cpu"))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        loop.ns_per_call(1, warm_up=0)
    events = [event for event in profile.events() if event.name.startswith("aten::")]
    return [event for event in events if not event.cpu_children], {event.name for event in events}


def test_no_default_cuda_case_waits_for_the_gpu_or_fills_its_queue():
    for case in CASES.values():
        if case.device == "cuda" and case.default:
            leaves, names = operations(case)
            assert bool(names & WAITS_FOR_THE_GPU) == bool(case.unsupported), case.id
            # Views and allocations launch nothing.
            kernels = [e for e in leaves if not e.name.startswith(("aten::empty", "aten::as_str"))]
            assert case.unsupported or len(kernels) * CUDA_CALLS_PER_BLOCK < QUEUE_DEPTH, case.id


def test_a_cuda_case_is_warmed_and_synchronised_in_order(monkeypatch):
    """The stand-in is a CPU tensor that records its launches, beside a recording `synchronize`."""
    events = []
    on_cpu = preparation._scene
    monkeypatch.setattr(preparation, "_scene", lambda case: on_cpu(replace(case, device="cpu")))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: events.append("S"))
    monkeypatch.setattr(torch, "add", lambda a, b: events.append("k") or a + b)

    loop = preparation.prepare(CASES["add/tensor/cuda"])
    full = "k" * CUDA_CALLS_PER_BLOCK
    assert "".join(events) == f"kkS{full}SSkkkkS"
    events.clear()
    loop.ns_per_call(CUDA_CALLS_PER_BLOCK + 1, warm_up=2)
    assert "".join(events) == f"SkkSS{full}SkS"


@pytest.mark.parametrize(
    ("script", "driver"), [("echo 580.1; echo 580.1", "580.1"), ("false", None)]
)
def test_the_gpu_and_its_driver_are_recorded(monkeypatch, tmp_path, script, driver):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Stand-in")
    side = provenance("head", cuda="13.0", **devices.describe())
    assert (side.gpu, side.gpu_driver) == ("Stand-in", driver)
    assert f"on `Stand-in`, driver `{driver or 'unknown'}`" in describe_build(side)

    other = replace(side, id="other", gpu_driver="590.0")
    for case, codes in (("add/tensor/cuda", ["different-gpus"]), ("add/tensor/cpu", [])):
        assert [notice.code for notice in pair_notices(side, other, case_ids=[case])] == codes


@pytest.mark.parametrize(
    ("setting", "device", "warned"),
    [("1", "cuda", True), ("0", "cuda", False), ("1", "cpu", False)],
)
@pytest.mark.slow
def test_launch_blocking_is_warned_of_for_cuda_cases(cli, monkeypatch, setting, device, warned):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", setting)
    status, out, _ = cli("run", "--quick", "-b", "^dim/tensor", "--device", device, "--format=json")
    document = json.loads(out)
    (case,) = document["cases"]
    assert (case["id"], status) == (f"dim/tensor/{device}", 2 if case["status"] == "skipped" else 0)
    assert [each["code"] for each in document["warnings"]] == ["cuda-launch-blocking"] * warned


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_run_on_a_gpu_names_it(cli):
    status, out, _ = cli("run", "--quick", "--device=cuda", "--format=json")
    target = json.loads(out)["target"]
    assert (status, target["gpu"]) == (0, torch.cuda.get_device_name())
    assert target["gpu_driver"][0].isdigit()
