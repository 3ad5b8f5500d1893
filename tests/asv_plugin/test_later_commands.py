"""What later commands do to the stored results of one `asv continuous`, on the stub torch."""

import json
import re
import shlex
import shutil

import pytest

from validation.workspace import flagged

from ..checkouts import environment
from ..reports import CASE, HEAD, codes, report


@pytest.fixture(scope="module")
def results(tmp_path_factory, on_stub, stub_checkout):
    workspace = on_stub(tmp_path_factory.mktemp("regression"), stub_checkout)
    done = workspace.run("asv", "continuous", "base", HEAD, "-b", f"^{CASE}$", "-a", "rounds=6")
    assert done.returncode == 1, done.stdout
    return workspace.results


@pytest.fixture
def compared(results, workspace):
    """A workspace of the test's own that holds those results."""
    shutil.copytree(results, workspace.results)
    return workspace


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
    for name in ("first_call", "retained_bytes", "cycle_objects", "frames", "functions", "errors"):
        assert after.pop(name, None) == before.pop(name, None)
    assert after == pytest.approx(before)


def test_history_reads_commits_and_builds_as_asv_stored_them(compared, stub_site):
    build = environment(compared.folder / "env", stub_site)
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


def test_results_copied_without_their_verdicts_are_judged_by_their_rounds(compared):
    next(compared.results.glob("*/*.comparison")).unlink()
    status, document, _ = report(compared, "base", HEAD)
    assert (status, document["pairing"]) == (1, None)


def test_report_remembers_the_repository(compared):
    compared.environ["DISPATCHBENCH_REPO"] = ""
    assert report(compared, "base", HEAD)[2][CASE]["verdict"] == "slower"


def test_compare_obeys_a_factor_that_is_given(compared):
    done = compared.run("asv", "compare", "base", HEAD, "--factor", "1000")
    assert (done.returncode, flagged(done.stdout), CASE in done.stdout) == (0, {}, True)
