"""How `compare` meets faults, signals and bad input, on the stub torch."""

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

import psutil
import pytest

from dispatchbench.base.storage import new_run_dir
from dispatchbench.cli import make_parser
from dispatchbench.instruments.timing import trials
from dispatchbench.render.numbers import UNKNOWN
from dispatchbench.verdicts.verdict import Margin

from ..processes import eventually, running
from ..reports import before_fold, by_id


@pytest.mark.usefixtures("stub_torch")
def test_a_case_that_raises_hangs_or_crashes_fails_alone(cli, stub_checkout):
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
    status, out, _ = cli(
        "compare", "base", "faults", "--repo", stub_checkout, "--format=json", *flags
    )
    cases = by_id(json.loads(out))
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
    assert settle.repo == stub_checkout
    if settle.instrument == "time":
        assert (settle.margin[0], 60 <= settle.max_time <= 480) == (Margin(50, 0.01), True)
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
    assert summary.startswith("### Partial: unproven")
    assert "0 slower, 0 faster, 0 unchanged, 1 inconclusive" in summary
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


@pytest.mark.usefixtures("stub_torch")
def test_without_pinning_it_runs_and_says_so(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("dispatchbench.comparison.metrics.timing.choose_cores", lambda *_: [None])
    sides = sys.executable, sys.executable
    status, out, log = cli("compare", *sides, "-b", "^add/tensor/cpu", "--max-time=0.1")
    assert status == (0 if out.startswith("### Clear") else 4)
    assert out.index("is on both sides") < out.index("cannot pin") < out.index("<details>")
    assert re.search("no verdict on `add/tensor/cpu`[;.]", before_fold(out))
    assert re.search(rf"`add/tensor/cpu` \| inconclusive \| \S+ \| {re.escape(UNKNOWN)} \|", out)
    assert f"Saved in {tmp_path / 'data'}" in log


@pytest.mark.slow
def test_two_runs_at_once_do_not_share_an_empty_folder():
    assert new_run_dir(Path("out")) == Path("out")
    script = "from dispatchbench.base.storage import *; print(new_run_dir(Path('out')))"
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
@pytest.mark.usefixtures("stub_torch")
def test_bad_input_is_refused_before_anything_is_prepared(cli, stub_checkout, arguments, cause):
    status, out, err = cli("compare", *arguments, "--repo", stub_checkout)
    assert (status, out) == (2, "")
    assert cause in err
    assert "Preparing" not in err


@pytest.mark.parametrize("margin", ["0", "-5", "nan", "5us", "", "%", "5,", "inf%"])
def test_a_margin_that_is_no_size_is_refused(cli, capsys, margin):
    with pytest.raises(SystemExit, match="2"):
        cli("compare", "a", "b", f"--margin={margin}")
    assert "such as 50ns" in capsys.readouterr().err
