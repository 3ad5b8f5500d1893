"""`compare` from end to end, on real torch and real py-spy. The planted changes are huge."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shlex
import signal
import struct
import subprocess
import sys
import termios
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
import torch

from dispatchbench.base.storage import new_run_dir
from dispatchbench.cli import make_parser
from dispatchbench.explain.attribution import FEWEST_TURNS
from dispatchbench.instruments.timing import trials
from dispatchbench.verdicts.estimates import estimate_of
from dispatchbench.verdicts.verdict import Margin

from ..checkouts import snapshot
from ..processes import eventually, running
from ..reports import method

HOOK = method("Tensor.__torch_function__ (torch/_tensor.py)")


def by_id(output):
    return {case["id"]: case for case in json.loads(output)["cases"]}


def test_a_regression_is_found_explained_and_kept(cli, pytorch):
    Path("out").mkdir()
    Path("out/report.json").write_text("an earlier run")
    before = snapshot(pytorch)
    flags = ["--repo", pytorch, "-b", "^(add|shape)/subclass/cpu", "--quick", "--out", "out"]
    status, summary, log = cli("compare", "main...slow-hook-huge", *flags, "--seed", 7)
    assert status == 1
    assert summary.startswith("### 2 slower, 0 faster, 0 unchanged, 0 inconclusive, 0 failed")
    assert "1 other slower case probably has the same cause" in summary
    assert "\r" not in log
    assert snapshot(pytorch) == before

    assert Path("out/report.json").read_text() == "an earlier run"
    (run,) = filter(Path.is_dir, Path("out").iterdir())
    assert (run / "summary.md").read_text() == summary
    assert cli("report", run / "report.json")[:2] == (1, summary)
    report = json.loads((run / "report.json").read_text())
    assert (report["schema"], report["partial"], report["pairing"]["seed"]) == (1, False, 7)
    assert report["base"]["build_flags"]["BUILD_TYPE"] == "Release"
    assert "TORCH_VERSION" not in report["head"]["build_flags"]

    (case,) = (case for case in report["cases"] if "frames" in case)
    first = case["frames"][0]
    assert (first["name"], first["finding"]) == (HOOK, True)
    assert 0 < first["low"] < first["high"]
    assert sum(frame["head_self"] for frame in case["frames"]) == pytest.approx(case["head_ns"])
    folder = run / case["id"].replace("/", "-")
    assert len(list(folder.glob("*.folded"))) >= 2 * FEWEST_TURNS
    ElementTree.parse(folder / "flamegraph.svg")

    kept = [trial for trial in trials.load(run / "samples.json") if trial.case == case["id"]]
    assert len({trial.pair for trial in kept}) == case["base_rounds"] >= 4
    assert all(trial.forks >= 2 and not trial.same_code for trial in kept)
    changes_ns = [estimate_of(trial).typical * case["base_ns"] for trial in kept]
    assert min(changes_ns) <= case["delta_ns"] <= max(changes_ns)
    assert 0 < case["low_ns"] < case["delta_ns"] < case["high_ns"]
    assert kept[0].reference_ns == report["pairing"]["reference_ns"][kept[0].reference]


def test_a_case_that_raises_hangs_or_crashes_fails_alone(cli, pytorch):
    flags = [
        "-b",
        "^relu/(tensor|subclass|subclass_super|duck|wrapper)/cpu$",
        "--all",
        "--timeout",
        5,
        "--max-time",
        0.1,
        "--margin",
        "50ns,1%",
    ]
    status, out, _ = cli("compare", "base", "faults", "--repo", pytorch, "--format=json", *flags)
    cases = by_id(out)
    assert status == 3
    for operand, cause in {
        "wrapper": "on head: ZeroDivisionError",
        "duck": "on head: no answer in 5 s",
        "subclass": "on head: the process was killed by signal 6",
    }.items():
        case = cases[f"relu/{operand}/cpu"]
        assert (case["verdict"], case["reason"][: len(cause)]) == ("failed", cause)
    # These two print at every call.
    for operand in ("tensor", "subclass_super"):
        assert cases[f"relu/{operand}/cpu"]["head_ns"] > 0

    settle = make_parser().parse_args(shlex.split(json.loads(out)["settle_command"])[1:])
    still_open = [case for case in cases if cases[case]["verdict"] == "inconclusive"]
    assert [case for case in cases if re.search(*settle.bench, case)] == still_open != []
    assert settle.repo == pytorch
    if settle.instrument == "time":
        assert (settle.margin[0], 60 <= settle.max_time < 600) == (Margin(50, 0.01), True)
    assert settle.all


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_on_a_terminal_prints_and_saves_what_was_measured(workspace, stop):
    terminal, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = ["dispatchbench", "compare", "base", "base", "-b", "^add/tensor/cpu", "--out", "out"]
    command += ["--margin", "0.001", "--max-time", "600"]
    shown = bytearray()

    def bar_shows_a_pair():
        if select.select([terminal], [], [], 0)[0]:
            shown.extend(os.read(terminal, 65536))
        return re.search(rb"\r\[[ #]+\] 0 of 1 case decided after [1-9]", shown)

    options = {"env": workspace.environ, "stdout": subprocess.PIPE, "stderr": theirs, "text": True}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            eventually(bar_shows_a_pair)
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            os.killpg(process.pid, stop)
        summary = process.communicate(timeout=60)[0]
    os.close(terminal)
    os.close(theirs)
    assert process.returncode == 130
    # The workers' forks are killed but not waited for, and take a moment to free their memory.
    eventually(lambda: not running(family), timeout_s=5)
    assert summary.startswith("### Partial: 0 slower, 0 faster, 0 unchanged, 1 inconclusive")
    assert summary == Path("out/summary.md").read_text()
    report = json.loads(Path("out/report.json").read_text())
    assert [warning["code"] for warning in report["warnings"]] == ["partial", "same-target"]
    assert report["cases"][0]["base_rounds"] == len(trials.load(Path("out/samples.json"))) > 0


def test_the_profiler_does_not_outlive_a_sigkill(workspace):
    """py-spy would end with its target anyway, so it is given a wrapper that would not."""
    wrapper = shlex.join(["sh", "-c", 'py-spy "$@"; sleep 1000', "-"])
    environ = {**workspace.environ, "DISPATCHBENCH_PY_SPY": wrapper}
    command = ["dispatchbench", "record", "add/tensor/cpu", "-o", "out", "-d", "1000"]

    def family_with_profiler():
        with contextlib.suppress(psutil.NoSuchProcess):
            family = psutil.Process(process.pid).children(recursive=True)
            return any(member.name() == "py-spy" for member in family) and family

    with subprocess.Popen(command, env=environ) as process:
        try:
            family = eventually(family_with_profiler)
        finally:
            process.kill()
    eventually(lambda: not running(family), timeout_s=30)


@pytest.mark.slow
def test_without_pinning_or_a_repository_it_runs_and_says_so(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("dispatchbench.comparison.metrics.timing.choose_cores", lambda most: [None])
    status, out, log = cli("compare", "a", "b", "-b", "^add/tensor/cpu", "--max-time=0.1")
    assert status == 0
    assert out.index("No repository is named") < out.index("cannot pin") < out.index("<details>")
    assert "`add/tensor/cpu` has too few pairs for a confidence interval" in out
    assert f"Saved in {tmp_path / 'data'}" in log


@pytest.mark.slow
def test_two_runs_at_once_do_not_share_an_empty_folder():
    assert new_run_dir(Path("out")) == Path("out")
    script = "from dispatchbench.storage import *; print(new_run_dir(Path('out')))"
    other = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert Path(other).resolve().parent == Path("out").resolve()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["base", "nowhere"], "nowhere"),
        (["base", "native"], "differ in native code"),
        (["base", "noop", "-b", "("], "not a regular expression"),
        (["base", "noop", "--out", "/dev/null/out"], "Cannot write"),
    ],
)
def test_bad_input_is_refused_before_anything_is_prepared(cli, pytorch, arguments, cause):
    status, out, err = cli("compare", *arguments, "--repo", pytorch)
    assert (status, out) == (2, "")
    assert cause in err
    assert "Preparing" not in err


@pytest.mark.parametrize("margin", ["0", "-5", "nan", "5us", "", "%", "5,", "inf%"])
def test_a_margin_that_is_no_size_is_refused(cli, capsys, margin):
    with pytest.raises(SystemExit, match="2"):
        cli("compare", "a", "b", f"--margin={margin}")
    assert "such as 50ns" in capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_regression_is_found_and_explained_on_cuda(cli, pytorch):
    flags = ["--repo", pytorch, "-b", "^add/(tensor|subclass)/cuda", "--quick", "--format=json"]
    status, out, _ = cli("compare", "base", "slow-hook-huge", *flags)
    slow, plain = (by_id(out)[f"add/{operand}/cuda"] for operand in ("subclass", "tensor"))
    assert (status, slow["verdict"], slow["frames"][0]["name"]) == (1, "slower", HOOK)
    assert abs(plain["delta_ns"]) < slow["delta_ns"] / 10
