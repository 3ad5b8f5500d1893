"""What a release stored still opens whole, and what it offered is still there."""

import json
from pathlib import Path

import pytest

from dispatchbench.cli import make_parser
from dispatchbench.instruments.timing import calibration, trials
from dispatchbench.store import recording
from dispatchbench.verdicts.estimates import estimate_of
from validation.workspace import Workspace

from .conftest import RELEASE
from .released.interface import commands, fields, leaves

CASE = "add/metres/cpu"


def read(path):
    return json.loads(path.read_text())


def assert_holds(new, old, but=()):
    """Every value of ``old`` is in ``new``, which may have more."""
    now = leaves(new)
    then = {path: value for path, value in leaves(old).items() if not set(path) & set(but)}
    for path, value in then.items():
        if value in ([], {}):
            assert now[path] == value, path
        else:
            assert now[path] == pytest.approx(value), path


@pytest.mark.parametrize("run", ["compare-time", "compare-instructions"])
def test_a_saved_comparison_opens_whole(cli, stored, run):
    saved = read(stored / run / "report.json")
    status, out, _ = cli("report", stored / run / "report.json", "--format=json")
    assert status == 1
    assert_holds(json.loads(out), saved)
    case = next(case for case in saved["cases"] if case["id"] == CASE)
    summary = cli("report", stored / run / "report.json")[1]
    assert f"{round(case['delta_' + saved['unit']]):+,}" in summary
    assert case["frames"][0]["name"].partition("(")[0].strip() in summary


def test_saved_samples_open_whole_and_give_the_saved_change(stored):
    file = stored / "compare-time" / "samples.json"
    loaded = trials.load(file)
    assert_holds({"schema": 1, "trials": list(map(vars, loaded))}, read(file))
    case = read(file.with_name("report.json"))["cases"][0]
    changes = sorted(estimate_of(trial).typical for trial in loaded)
    assert changes[0] * case["base_ns"] == pytest.approx(case["low_ns"])
    assert changes[-1] * case["base_ns"] == pytest.approx(case["high_ns"])


def test_asvs_results_give_the_same_report_and_history(cli, stored, checkout):
    status, out, _ = cli("report", "base", "slow", "--repo=.", "--package=metres", "--format=json")
    assert status == 1
    assert_holds(json.loads(out), read(stored / "printed" / "report.json"))
    out = cli("history", "--repo=.", "--format=json")[1]
    assert_holds(json.loads(out), read(stored / "printed" / "history.json"))


@pytest.mark.slow
def test_asv_adds_to_stored_results_with_the_stored_configuration(checkout, tmp_path, cache):
    workspace = Workspace(tmp_path / "home", None, cache)
    workspace.environ["XDG_DATA_HOME"] = str(tmp_path / "data")
    (machine,) = tmp_path.glob("data/**/results/box")
    before = read(machine / "reference.calibration")["reference_ns"]
    assert calibration.load_or_measure(machine, None) == before

    flags = ("--quick", "-b", CASE, "-m", "box")
    workspace.run("asv", "continuous", "base", "slow", *flags, cwd=checkout, check=True)
    assert read(machine / "reference.calibration")["reference_ns"] == before
    workspace.run("asv", "publish", cwd=checkout, check=True)
    done = workspace.run("dispatchbench", "report", "base", "slow", "--format=json", cwd=checkout)
    assert (done.returncode, json.loads(done.stdout)["cases"][0]["head_rounds"]) == (1, 12)


def test_a_recording_keeps_its_time_and_gives_the_same_diff(cli, stored):
    files = [stored / "recording" / f"{side}.folded" for side in ("base", "head")]
    assert recording.load(files[0]).case == CASE
    out = cli("diff", *files, "--format=json")[1]
    assert_holds(json.loads(out), read(stored / "printed" / "diff.json"), but=["message", "remedy"])


def test_saved_profiles_open(cli, stored):
    for file in stored.glob("compare-time/*/*.folded"):
        samples = sum(int(line.rpartition(" ")[2]) for line in file.read_text().splitlines())
        assert json.loads(cli("diff", file, file, "--format=json")[1])["base_total"] == samples


@pytest.mark.slow
def test_a_scan_has_the_same_fields_and_counts(cli, stored):
    """No command reads a scan, so what must last is its form."""
    old = read(stored / "printed" / "scan.json")
    flags = ("--benchmark", "--reruns=1", "--format=json")
    new = json.loads(cli("scan", *flags, stored / "library" / "train.py")[1])
    assert fields(old) <= fields(new)
    assert (new["entries"], new["patterns"][0]["id"]) == (old["entries"], "inherited-hook")


@pytest.mark.slow
def test_run_and_list_have_the_same_fields(cli, stored):
    cli("run", "-b", "^add/subclass/", "--quick", "--out", "run")
    assert fields(read(stored / "run" / "run.json")) <= fields(read(Path("run/run.json")))
    listed = json.loads(cli("list", "-b", "^add/subclass/", "--format=json")[1])
    assert_holds(listed, read(stored / "printed" / "list.json"), but=["skip_reason"])


@pytest.mark.slow
def test_a_new_comparison_has_the_same_fields(cli, stored, checkout):
    cli("compare", "base", "slow", "-b", "^add/metres/", "--max-time=1", "--out", "../new")
    for name in ("report.json", "samples.json"):
        old, new = (read(run / name) for run in (stored / "compare-time", Path("../new")))
        # test_compare.py has a profiled case. Which flags torch names depends on its build.
        assert {p for p in fields(old) if not {"frames", "build_flags"} & set(p)} <= fields(new)


def test_every_command_takes_every_flag_as_it_did():
    now = commands(make_parser())
    for flag, old in read(RELEASE / "flags.json").items():
        assert set(old.pop("choices")) <= set(now[flag].pop("choices")), flag
        if (old["values"], now[flag]["values"]) == ("None", "?"):
            old["values"] = "?"  # An argument may become optional.
        assert now[flag] == old, flag
