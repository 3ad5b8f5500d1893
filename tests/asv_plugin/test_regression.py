"""One real `asv continuous` that finds a regression, and all that is made from its results."""

import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest

from dispatchbench.base.storage import package_dir
from validation.workspace import Workspace, flagged

from ..checkouts import environment, snapshot
from ..reports import CASE, HEAD, codes, report


@pytest.fixture(scope="module")
def regression(tmp_path_factory, pytorch, cache):
    """One real comparison."""
    workspace = Workspace(tmp_path_factory.mktemp("regression"), pytorch, cache)
    untouched = (pytorch, package_dir("torch"))
    before = snapshot(*untouched)
    done = workspace.run("asv", "continuous", "base", HEAD, "-b", f"^{CASE}$", "-a", "rounds=6")
    return workspace, done, before == snapshot(*untouched)


@pytest.fixture
def compared(regression, workspace):
    """A workspace of the test's own that holds that comparison's results."""
    shutil.copytree(regression[0].results, workspace.results)
    return workspace


def test_continuous_flags_the_regression_and_writes_nowhere_else(regression):
    _, done, untouched = regression
    assert (done.returncode, flagged(done.stdout)) == (1, {CASE: "+"})
    assert untouched


def test_continuous_ends_with_the_summary_that_report_gives(regression, compared):
    printed, again = regression[1].stdout, compared.run("dispatchbench", "report", "base", HEAD)
    assert again.stdout.startswith("### 1 slower")
    assert printed.endswith(again.stdout)
    (offered,) = re.findall("To print it again: (.*)", printed)
    assert compared.run(*shlex.split(offered)).stdout == again.stdout
    assert (
        printed.index("PERFORMANCE DECREASED") < printed.index("--profile") < printed.index("###")
    )


def test_a_factor_given_to_continuous_holds_for_all_three_commands(compared):
    flags = ("-b", f"^{CASE}$", "--factor", "1000")
    done = compared.run("asv", "continuous", "base", HEAD, *flags)
    assert (done.returncode, flagged(done.stdout)) == (0, {})
    assert "BENCHMARKS NOT SIGNIFICANTLY CHANGED" in done.stdout
    assert flagged(compared.run("asv", "compare", "base", HEAD).stdout) == {}
    status, document, cases = report(compared, "base", HEAD)
    assert (status, cases[CASE]["verdict"], document["pairing"]["factor"]) == (0, "unchanged", 1000)


def test_a_run_of_other_cases_adds_to_the_report_which_says_so(compared):
    compared.run("asv", "continuous", "base", HEAD, "-b", "^dim/tensor/cpu", "-a", "rounds=1")
    status, document, cases = report(compared, "base", HEAD)
    assert (status, sorted(cases), codes(document)) == (
        1,
        [CASE, "dim/tensor/cpu"],
        ["several-runs"],
    )


def test_results_copied_without_their_verdicts_are_judged_by_their_rounds(compared):
    next(compared.results.glob("*/*.comparison")).unlink()
    status, document, _ = report(compared, "base", HEAD)
    assert (status, document["pairing"]) == (1, None)


def test_report_gives_one_sample_a_round_and_asv_s_own_times(compared):
    status, document, cases = report(compared, "base", HEAD)
    case = cases[CASE]
    assert (status, case["verdict"], case["base_rounds"], case["head_rounds"]) == (
        1,
        "slower",
        6,
        6,
    )
    assert 0 < case["low_ns"] <= case["delta_ns"] <= case["high_ns"]
    assert (codes(document), document["notes"][0]["code"]) == ([], "unknown-build-commit")
    stored = json.loads(
        next(compared.results.glob(f"*/{document['head']['id'][:8]}*.json")).read_text()
    )
    row = dict(
        zip(stored["result_columns"], stored["results"][f"normalised.track_{CASE}"], strict=False)
    )
    (samples,) = row["samples"]
    assert (len(samples), row["version"]) == (6, "1: torch.add(a, b)")
    assert min(samples) * 0.9 < case["head_ns"] * 1e-9 < max(samples) * 1.1

    # The last of the commands that the summary gives for repeating the run.
    assert report(compared, *shlex.split(document["commands"][-1])[2:])[2] == cases
    back = report(compared, HEAD, "base")[2][CASE]
    assert (back["verdict"], back["base_ns"]) == ("faster", case["head_ns"])
    assert back["low_ns"] < back["delta_ns"] < back["high_ns"] < 0


def test_report_remembers_the_repository(compared):
    compared.environ["DISPATCHBENCH_REPO"] = ""
    assert report(compared, "base", HEAD)[2][CASE]["verdict"] == "slower"


def test_profile_names_the_guilty_function_and_keeps_its_files(compared, cli, monkeypatch):
    monkeypatch.chdir(compared.folder)
    status, out, _ = cli("report", "base", HEAD, "--profile", "--out", "kept", "--format=json")
    document = json.loads(out)
    cases = {case["id"]: case for case in document["cases"]}
    first = cases[CASE]["frames"][0]
    assert (status, codes(document), first["finding"]) == (1, [], True)
    assert first["name"].endswith("__torch_function__ (torch/_tensor.py)")
    assert sum(f["head_self"] for f in cases[CASE]["frames"]) == pytest.approx(
        cases[CASE]["head_ns"]
    )

    kept = compared.folder / "kept"
    assert len(list(kept.glob("*/*.folded"))) >= 8
    assert first["name"] in "".join(
        ElementTree.parse(next(kept.glob("*/*.svg"))).getroot().itertext()
    )
    again = compared.run("dispatchbench", "report", kept / "report.json")
    assert again.stdout == (kept / "summary.md").read_text()


def test_timings_are_still_reported_when_py_spy_cannot_attach(compared):
    # The real py-spy, turned on a process that has gone.
    script = 'sh -c "exit" & wait; exec py-spy record --format raw --pid $! --output /dev/null'
    compared.environ["DISPATCHBENCH_PY_SPY"] = shlex.join(["sh", "-c", script, "-"])
    status, document, cases = report(compared, "base", HEAD, "--profile")
    assert (status, cases[CASE]["verdict"], codes(document)) == (1, "slower", ["no-profiler"])
    assert cases[CASE]["functions"][0]["lines"][0]["status"] == "added"
    assert document["warnings"][0]["remedy"]


def test_later_runs_on_the_base_lose_nothing(compared):
    before = report(compared, "base", HEAD)[2][CASE]
    compared.run("asv", "continuous", "base", HEAD, "--quick", "-b", CASE)
    assert flagged(compared.run("asv", "compare", "base", HEAD).stdout) == {CASE: "+"}
    compared.run("asv", "run", "base^!", "-a", "rounds=1", "-b", CASE, check=True)
    after = report(compared, "base", HEAD)[2][CASE]
    for name in ("first_call", "retained_bytes", "cycle_objects", "frames", "functions"):
        assert after.pop(name, None) == before.pop(name, None)
    assert after == pytest.approx(before)


def test_compare_obeys_a_factor_that_is_given(compared):
    done = compared.run("asv", "compare", "base", HEAD, "--factor", "1000")
    assert (done.returncode, flagged(done.stdout), CASE in done.stdout) == (0, {}, True)


def test_history_reads_commits_and_builds_as_asv_stored_them(compared):
    build = environment(compared.folder / "env")
    flags = ("-b", f"^{CASE}$", "-a", "rounds=1")
    compared.run("asv", "run", build, "--set-commit-hash", "noop", *flags, check=True)
    compared.run("asv", "run", "-E", "existing", "--set-commit-hash", "noop", *flags, check=True)
    done = compared.run("dispatchbench", "history", "--format=json", check=True)
    document = json.loads(done.stdout)
    (view,) = document["views"]
    eager = view["speedups"][0]
    by_tag = dict(zip((c["tag"] for c in document["commits"]), eager["values"], strict=True))
    files = (next(compared.results.glob(f"*/{c['hash'][:8]}*.json")) for c in document["commits"])
    seconds = {
        commit["tag"]: json.loads(file.read_text())["results"][f"normalised.track_{CASE}"][0][0]
        for commit, file in zip(document["commits"], files, strict=True)
    }
    assert (next(iter(by_tag)), eager["records"][list(by_tag).index("noop")]) == ("base", 2)
    assert by_tag[HEAD] == pytest.approx(seconds["base"] / seconds[HEAD])


def test_publish(compared):
    compared.run("asv", "publish", check=True)
    graph = next(
        (compared.folder / ".asv" / "html" / "graphs").glob("arch-*/**/*add_subclass_cpu.json")
    )
    (_, base), (_, head) = json.loads(graph.read_text())
    assert head > base
    index = json.loads((compared.folder / ".asv" / "html" / "index.json").read_text())
    assert list(index["benchmarks"]) == [f"normalised.track_{CASE}"]
    # Otherwise the site would cut each benchmark's name at its first slash.
    assert ".split('/');" not in (compared.folder / ".asv" / "html" / "asv.js").read_text()


@pytest.mark.parametrize(
    ("suffix", "content"), [("json", "{"), ("json", "[]"), ("notes", "{}"), ("comparison", "{}")]
)
def test_a_damaged_result_is_named(compared, suffix, content):
    damaged = next(compared.results.glob(f"*/*-*.{suffix}"))
    damaged.write_text(content)
    done = compared.run("dispatchbench", "report", "base", HEAD)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert damaged.name in done.stderr


@pytest.mark.parametrize("command", ["compare", "continuous"])
def test_asv_names_a_damaged_field_and_does_not_exit_1(compared, command):
    damaged = next(compared.results.glob("*/*-*.json"))
    damaged.write_text(json.dumps({**json.loads(damaged.read_text()), "commit_hash": None}))
    done = compared.run("asv", command, "base", HEAD)
    assert (done.returncode, done.stderr) == (2, "")
    assert re.search(rf"{re.escape(damaged.name)}.*commit_hash", done.stdout)
