"""What a release stored still opens whole, and what it offered is still there."""

import gzip
import json
import re
import shutil
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest

from dispatchbench.cli import make_parser
from dispatchbench.instruments.timing import calibration, trials
from dispatchbench.store import recording
from dispatchbench.verdicts.estimates import estimate_of
from dispatchbench.verdicts.time_rule import Rule
from dispatchbench.verdicts.verdict import DEFAULT_MARGIN
from validation.torch_repo import commit, git
from validation.workspace import Workspace

from .conftest import RELEASED
from .released.interface import commands, fields, leaves
from .reports import has_line

CASE = "add/metres/cpu"
RELEASES = FIRST, SECOND = "a37eac1", "2a68e6f"
# Each saved run, with the status that its release gave it, and whether it has a profile.
RUNS = [
    (FIRST, "compare-time", 1, True),
    (FIRST, "compare-instructions", 1, True),
    (SECOND, "compare-time", 3, True),
    (SECOND, "compare-statement", 1, False),
    (SECOND, "compare-leak", 1, False),
    (SECOND, "compare-instructions", 1, True),
    (SECOND, "compare-builds", 1, True),
]
OWN = ("--repo=.", "--package=metres")
each_release = pytest.mark.parametrize("stored", RELEASES, indirect=True)
second_release = pytest.mark.parametrize("stored", [SECOND], indirect=True)


def read(path):
    packed = Path(f"{path}.gz")
    return json.loads(gzip.decompress(packed.read_bytes()) if packed.exists() else path.read_text())


def assert_holds(new, old, but=()):
    """Every value of ``old`` is in ``new``, which may have more."""
    now = leaves(new)
    then = {path: value for path, value in leaves(old).items() if not set(path) & set(but)}
    for path, value in then.items():
        if value in ([], {}):
            assert now[path] == value, path
        elif now[path] != value:
            assert now[path] == pytest.approx(value), path


def assert_keeps_findings(new, old):
    """The heading's counts and each row about a case are in ``new``, with the same numbers."""
    heading = old.splitlines()[0]
    counts, sides = re.fullmatch(r"### (.*? \d+ failed).* (\(`.*\))", heading).groups()
    assert (counts in new, new.splitlines()[0].endswith(sides)) == (True, True)
    tables = [table.splitlines() for table in old.split("\n\n") if table.startswith("|")]
    assert any(header.startswith("| case | verdict |") for header, *_ in tables)
    for header, _, *rows in tables:
        # Lines are now items before the fold, and a sweep whose growth is the same has no row.
        if header.startswith("| changed code | file | cases |"):
            # Such a row now names only the first of its cases.
            assert all(has_line(new, row.partition(", ")[0]) for row in rows)
        elif not header.startswith(("| line |", "| sweep |")):
            assert set(rows) <= set(new.splitlines()), header
    for place, source in re.findall(r"^\| (`\S+:\d+`) \|.*?\| (`.*`) \|", old, re.MULTILINE):
        assert has_line(new, place, source)


def as_json(cli, *command):
    return json.loads(cli(*command, "--format=json")[1])


@pytest.mark.parametrize(("stored", "run", "status", "profiled"), RUNS, indirect=["stored"])
def test_a_saved_comparison_opens_whole(cli, stored, run, status, profiled):
    file = stored / run / "report.json"
    saved = read(file)
    assert_holds(as_json(cli, "report", file), saved)
    now, summary, _ = cli("report", file)
    assert now == status
    case = next(case for case in saved["cases"] if "frames" in case or not profiled)
    assert f"{round(case['delta_' + saved['unit']]):+,}" in summary
    if profiled:
        assert case["frames"][0]["name"].partition("(")[0].strip() in summary


@second_release
def test_saved_comparisons_give_the_same_findings(cli, stored):
    for run in (run for release, run, *_ in RUNS if release == SECOND):
        summary = cli("report", stored / run / "report.json")[1]
        assert_keeps_findings(summary, (stored / run / "summary.md").read_text())


def saved_case_and_estimates(run):
    loaded = trials.load(run / "samples.json")
    assert_holds({"schema": 1, "trials": list(map(vars, loaded))}, read(run / "samples.json"))
    return read(run / "report.json")["cases"][0], list(map(estimate_of, loaded))


def test_saved_samples_open_whole_and_give_the_saved_range(stored):
    case, estimates = saved_case_and_estimates(stored / "compare-time")
    changes = [estimate.typical * case["base_ns"] for estimate in estimates]
    assert (min(changes), max(changes)) == pytest.approx((case["low_ns"], case["high_ns"]))


@second_release
def test_saved_samples_open_whole_and_give_the_saved_verdict(stored):
    case, estimates = saved_case_and_estimates(stored / "compare-statement")
    change = Rule(1, DEFAULT_MARGIN).change(estimates)
    assert change.verdict == case["verdict"]
    for name in ("base", "head", "delta", "low", "high"):
        assert getattr(change, name) == pytest.approx(case[f"{name}_ns"]), name


@pytest.mark.parametrize(("stored", "status"), [(FIRST, 1), (SECOND, 3)], indirect=["stored"])
def test_asvs_results_give_the_same_report_and_history(cli, stored, checkout, status):
    now, out, _ = cli("report", "base", "slow", *OWN, "--format=json")
    assert now == status
    assert_holds(json.loads(out), read(stored / "printed" / "report.json"))
    assert_holds(as_json(cli, "history", "--repo=."), read(stored / "printed" / "history.json"))


@second_release
def test_asvs_verdicts_give_the_same_findings_in_either_direction(cli, stored, checkout):
    printed = stored / "printed"
    assert_holds(as_json(cli, "report", "slow", "base", *OWN), read(printed / "reversed.json"))
    # In reverse, the case that the head breaks is one that only the base cannot run.
    for name, expected, *sides in (
        ("report.md", 3, "base", "slow"),
        ("reversed.md", 4, "slow", "base"),
    ):
        status, summary, _ = cli("report", *sides, *OWN)
        assert status == expected
        assert_keeps_findings(summary, (printed / name).read_text())
    (file,) = stored.glob("results/box/*.comparison")
    assert_holds(as_json(cli, "report", file), read(file))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "status", "rounds"), [(FIRST, 1, 12), (SECOND, 3, 8)], indirect=["stored"]
)
def test_asv_adds_to_stored_results_with_the_stored_configuration(
    cli, stored, checkout, tmp_path, cache, status, rounds
):
    workspace = Workspace(tmp_path / "home", None, cache)
    workspace.environ["XDG_DATA_HOME"] = str(tmp_path / "data")
    (machine,) = tmp_path.glob("data/**/results/box")
    before = read(machine / "reference.calibration")["reference_ns"]
    assert calibration.load_or_measure(machine, None) == before

    workspace.environ["DISPATCHBENCH_ALLOW_UNPROVEN"] = "1"
    flags = ("--quick", "-b", CASE, "-m", "box")
    workspace.run("asv", "continuous", "base", "slow", *flags, cwd=checkout, check=True)
    assert read(machine / "reference.calibration")["reference_ns"] == before
    workspace.run("asv", "publish", cwd=checkout, check=True)
    now, out, _ = cli("report", "base", "slow", "--format=json")
    (case,) = (case for case in json.loads(out)["cases"] if case["id"] == CASE)
    assert (now, case["head_rounds"]) == (status, rounds)


@each_release
def test_a_recording_keeps_its_time_and_gives_the_same_diff(cli, stored):
    files = [stored / "recording" / f"{side}.folded" for side in ("base", "head")]
    assert recording.load(files[0]).case == CASE
    old = read(stored / "printed" / "diff.json")
    assert_holds(as_json(cli, "diff", *files), old, but=["message", "remedy"])


def test_saved_profiles_without_times_open(cli, stored):
    files = list(stored.glob("compare-time/*/*.folded"))
    samples = [sum(int(line.split()[-1]) for line in f.read_text().splitlines()) for f in files]
    assert len(files) == 8
    assert [as_json(cli, "diff", file, file)["base_total"] for file in files] == samples


@second_release
def test_saved_profiles_keep_their_times_and_give_the_same_diff(cli, stored):
    base, head = (sorted(stored.glob(f"compare-time/*/{s}-*.folded")) for s in ("base", "head"))
    new = as_json(cli, "diff", "--base", *base, "--head", *head)
    old = read(stored / "printed" / "diff-profiles.json")
    assert_holds(new, old, but=["low", "high", "inclusive_low", "inclusive_high"])
    # The release approximated Student's t to 0.3%.
    for low, high in (("low", "high"), ("inclusive_low", "inclusive_high")):
        now, then = ([f[high] - f[low] for f in each["frames"]] for each in (new, old))
        assert now == pytest.approx(then, rel=0.003)


@second_release
def test_a_snapshot_is_listed(cli, stored, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_SNAPSHOTS", str(stored / "snapshots"))
    assert_holds(as_json(cli, "snapshot", "--list"), read(stored / "printed" / "snapshots.json"))


@pytest.mark.slow
@second_release
def test_a_snapshot_is_found_by_its_sources_and_used(cli, stored, monkeypatch):
    (snapshot,) = read(stored / "printed" / "snapshots.json")["snapshots"]
    if snapshot["runs_on"] != f"{sysconfig.get_config_var('SOABI')}, torch {version('torch')}":
        pytest.skip(f"the snapshot serves only {snapshot['runs_on']}")
    monkeypatch.setenv("DISPATCHBENCH_SNAPSHOTS", str(stored / "snapshots"))
    repo = shutil.copytree(stored / "native-library", Path("tables"))
    git(repo, "init", "-q", "-b", "main")
    commit(repo, "base")
    flags = ("--repo", repo, "--package=tables", "--target=base", "--quick")
    done = as_json(cli, "run", *flags, "--stmt", "assert tables.BUILT == '20 rows'")
    binaries = done["target"]["binaries"]
    assert (binaries["origin"], binaries["snapshot"]) == ("snapshot", snapshot["id"])
    assert done["cases"][0]["status"] == "ok"


@pytest.mark.slow
def test_a_scan_has_the_same_fields_and_counts(cli):
    """No command reads a scan, so what must last is its form."""
    flags = ("--benchmark", "--reruns=1", "--format=json")
    new = json.loads(cli("scan", *flags, RELEASED / FIRST / "library" / "train.py")[1])
    for release in RELEASES:
        old = read(RELEASED / release / "printed" / "scan.json")
        # Whether a scan warns depends on the machine's load.
        assert fields({**old, "warnings": []}) <= fields(new)
        assert (new["entries"], new["patterns"][0]["id"]) == (old["entries"], "inherited-hook")


@pytest.mark.slow
def test_run_and_list_have_the_same_fields(cli):
    cli("run", "-b", "^add/subclass/", "--quick", "--out", "run")
    listed = as_json(cli, "list", "-b", "^add/subclass/")
    for old in (RELEASED / release for release in RELEASES):
        assert fields(read(old / "run" / "run.json")) <= fields(read(Path("run/run.json")))
        assert_holds(listed, read(old / "printed" / "list.json"), but=["skip_reason"])


@pytest.mark.slow
@second_release
def test_a_new_comparison_has_the_same_fields(cli, checkout):
    """It takes its statement from the stored configuration."""
    cli("compare", "base", "slow", "--max-time=1", "--no-profile", "--out", "../new")
    for run in (RELEASED / FIRST / "compare-time", RELEASED / SECOND / "compare-statement"):
        for name in ("report.json", "samples.json"):
            old, new = fields(read(run / name)), fields(read(Path("../new", name)))
            # test_compare.py has a profiled case. Which flags torch names depends on its build.
            assert {path for path in old if not {"frames", "build_flags"} & set(path)} <= new
    old = read(RELEASED / SECOND / "compare-statement" / "report.json")
    assert read(Path("../new/report.json"))["cases"][0]["id"] == old["cases"][0]["id"]


@pytest.mark.parametrize("release", RELEASES)
def test_every_command_takes_every_flag_as_it_did(release):
    now = commands(make_parser())
    for flag, old in read(RELEASED / release / "flags.json").items():
        assert set(old.pop("choices")) <= set(now[flag].pop("choices")), flag
        if (old["values"], now[flag]["values"]) == ("None", "?"):
            old["values"] = "?"  # An argument may become optional.
        assert now[flag] == old, flag
