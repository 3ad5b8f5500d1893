"""One `compare` that finds a huge regression in real torch, and explains it with real py-spy."""

import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch

from dispatchbench.explain.attribution import FEWEST_TURNS
from dispatchbench.instruments.timing import trials
from dispatchbench.verdicts.estimates import estimate_of
from validation.workspace import Workspace

from ..checkouts import snapshot
from ..reports import by_id, has_line, method

pytestmark = pytest.mark.long
HOOK = method("Tensor.__torch_function__ (torch/_tensor.py)")


@pytest.fixture(scope="module")
def run(tmp_path_factory, pytorch, cache):
    user = Workspace(tmp_path_factory.mktemp("compare"), None, cache)
    (out := user.folder / "out").mkdir()
    (out / "report.json").write_text("an earlier run")
    before = snapshot(pytorch)
    flags = ["--repo", pytorch, "-b", "^(add|shape)/subclass/cpu", "--quick", "--out", "out"]
    command = ["dispatchbench", "compare", "main...slow-hook-huge", *flags, "--seed=7"]
    # A pipe that is read as text would turn each carriage return into a newline.
    with (log := user.folder / "log").open("w") as file:
        done = user.run(*command, stderr=file)
    assert done.stdout, log.read_text()
    (folder,) = (path for path in out.iterdir() if path.is_dir())
    return SimpleNamespace(
        status=done.returncode,
        summary=done.stdout,
        log=log.read_bytes(),
        untouched=snapshot(pytorch) == before,
        folder=folder,
        report=json.loads((folder / "report.json").read_text()),
    )


@pytest.fixture
def case(run):
    """The one case that was profiled."""
    (case,) = (case for case in run.report["cases"] if "frames" in case)
    return case


def test_both_cases_are_slower_and_share_one_explanation(run):
    assert run.status == 1
    assert run.summary.startswith("### Regressed: this change makes calls slower")
    assert "2 slower, 0 faster, 0 unchanged, 0 inconclusive, 0 failed" in run.summary
    (row,) = (line for line in run.summary.splitlines() if "**slower**" in line)
    assert has_line(row, "| `Tensor.__torch_function__` |", "2 calls on `subclass`")
    assert run.summary.count("all other functions") == 1


def test_the_log_has_no_progress_bar(run):
    assert b"Profiling" in run.log
    assert b"\r" not in run.log


def test_the_checkout_and_an_earlier_run_are_left_alone(run):
    assert run.untouched
    assert (run.folder.parent / "report.json").read_text() == "an earlier run"


def test_the_saved_run_gives_the_same_summary(run, cli):
    assert (run.folder / "summary.md").read_text() == run.summary
    assert cli("report", run.folder / "report.json")[:2] == (1, run.summary)


def test_the_report_has_the_seed_and_the_build_flags(run):
    report = run.report
    assert (report["schema"], report["partial"], report["pairing"]["seed"]) == (1, False, 7)
    assert report["base"]["build_flags"]["BUILD_TYPE"] == "Release"
    assert "TORCH_VERSION" not in report["head"]["build_flags"]


def test_the_hook_is_the_first_of_frames_that_add_up_to_the_call(case):
    first = case["frames"][0]
    assert (first["name"], first["finding"]) == (HOOK, True)
    assert 0 < first["low"] < first["high"]
    assert sum(frame["head_self"] for frame in case["frames"]) == pytest.approx(case["head_ns"])


def test_the_profiles_and_the_flamegraph_are_kept(run, case):
    folder = run.folder / case["id"].replace("/", "-")
    assert len(list(folder.glob("*.folded"))) >= 2 * FEWEST_TURNS
    ElementTree.parse(folder / "flamegraph.svg")


def test_the_kept_samples_give_the_change(run, case):
    kept = [trial for trial in trials.load(run.folder / "samples.json") if trial.case == case["id"]]
    assert len({trial.pair for trial in kept}) == case["base_rounds"] >= 4
    assert all(trial.forks >= 2 and not trial.same_code for trial in kept)
    changes_ns = [estimate_of(trial).typical * case["base_ns"] for trial in kept]
    assert min(changes_ns) <= case["delta_ns"] <= max(changes_ns)
    assert 0 < case["low_ns"] < case["delta_ns"] < case["high_ns"]
    assert kept[0].reference_ns == run.report["pairing"]["reference_ns"][kept[0].reference]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_regression_is_found_and_explained_on_cuda(cli, pytorch):
    flags = ["--repo", pytorch, "-b", "^add/(tensor|subclass)/cuda", "--quick", "--format=json"]
    status, out, _ = cli("compare", "base", "slow-hook-huge", *flags)
    slow, plain = (
        by_id(json.loads(out))[f"add/{operand}/cuda"] for operand in ("subclass", "tensor")
    )
    assert (status, slow["verdict"], slow["frames"][0]["name"]) == (1, "slower", HOOK)
    assert abs(plain["delta_ns"]) < slow["delta_ns"] / 10
