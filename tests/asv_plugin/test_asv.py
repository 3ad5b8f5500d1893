"""The literal commands, through real asv on the stub torch, with no terminal."""

import json
import pstats
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from validation import torch_repo
from validation.workspace import PROJECT, flagged

from ..checkouts import clone, environment, snapshot
from ..conftest import HOOK
from ..processes import eventually
from ..reports import CASE, HEAD, before_fold, codes, report


def test_a_broken_case_fails_the_smoke_run_and_the_report_says_why(workspace):
    # Searched in asv's names, only the second half of this would match.
    cases = ("-b", "^add/tensor/|add/subclass/")
    assert workspace.run("asv", "run", "broken^!", "--quick", "--dry-run", *cases).returncode == 2
    assert not list(workspace.results.glob("*/*-dispatchbench-*"))

    done = workspace.run("asv", "continuous", "base", "broken", "-a", "rounds=2", *cases)
    assert (done.returncode, before_fold(done.stdout).count("planted failure")) == (2, 1)
    assert "planted failure" not in done.stdout.partition("### ")[0]
    assert "need 6 rounds" in done.stdout
    assert ("BENCHMARKS FAILED" in done.stdout, "NOT SIGNIFICANTLY" in done.stdout) == (True, False)
    assert re.search(rf"^\| ! .* failed .*{CASE}", done.stdout, re.MULTILINE)
    status, _, cases = report(workspace, "base", "broken")
    assert (status, cases[CASE]["reason"]) == (3, "on head: RuntimeError: planted failure")
    assert cases["add/tensor/cpu"]["head_rounds"] == 2
    cuda = cases["add/tensor/cuda"]
    assert cuda["head_rounds"] == 2 or "CUDA" in cuda["reason"]


def test_a_case_that_fails_on_the_base_alone_is_no_speed_up(workspace):
    done = workspace.run("asv", "continuous", "broken", "base", "--quick", "-b", CASE)
    assert (done.returncode, "PERFORMANCE" in done.stdout) == (2, False)
    assert "on base: RuntimeError: planted failure" in done.stdout


def test_a_case_that_raises_hangs_or_crashes_fails_alone(workspace):
    workspace.environ.update(DISPATCHBENCH_ALL="1", DISPATCHBENCH_DEVICE="cpu")
    chosen = "^relu/(subclass|subclass_super|duck|wrapper)/[a-z]+$"
    done = workspace.run("asv", "run", "faults^!", "--quick", "-a", "timeout=5", "-b", chosen)
    assert done.returncode == 2
    reasons = {i: case["reason"] for i, case in report(workspace, "faults", "faults")[2].items()}
    assert (len(reasons), reasons["relu/subclass_super/cpu"]) == (4, None)
    for operand, cause in {"subclass": "signal 6", "duck": "timed out", "wrapper": "Zero"}.items():
        assert cause in reasons[f"relu/{operand}/cpu"]


MINE = """
import torch

class Sizes:
    params = [1, 2]
    rounds, repeat, number, warmup_time = 1, 1, 1, 0

    def setup_cache(self):
        return 4242

    def track_cached(self, cached, size):
        return cached

    def time_ones(self, cached, size):
        torch.ones(size)

def track_planted():
    return 1 + 9 * ("range(5000)" in open(torch._tensor.__file__).read())
"""


@pytest.fixture
def beside(workspace):
    """The suite's folder also holds ordinary benchmarks of the user's own."""
    suite = shutil.copytree(PROJECT / "benchmarks", workspace.folder / "suite")
    (suite / "mine.py").write_text(MINE)
    config = workspace.folder / "asv.conf.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "benchmark_dir": "suite"}))
    return workspace


def test_benchmarks_of_ones_own_run_beside_the_suite(beside):
    beside.environ["DISPATCHBENCH_DEVICE"] = "cuda"
    done = beside.run("asv", "run", "base^!", "--quick")
    assert (done.returncode, "4242" in done.stdout, "/cpu" in done.stdout) == (0, True, False)
    assert "add/tensor/cuda" in done.stdout


def test_continuous_leaves_benchmarks_of_ones_own_to_asv_and_has_one_verdict(beside):
    chosen = ("-b", "^dim/tensor/cpu", "-b", "(?i)MINE.track_planted", "-a", "rounds=1")
    done = beside.run("asv", "continuous", "base", HEAD, *chosen)
    assert (done.returncode, done.stdout.count("PERFORMANCE DECREASED")) == (1, 1)
    assert "summary leaves out" in done.stdout
    for table in (done.stdout, beside.run("asv", "compare", "base", HEAD).stdout):
        assert re.findall(r"^\| \+ .*\| (\S+) +\|$", table, re.MULTILINE) == ["mine.track_planted"]
    assert list(report(beside, "base", HEAD)[2]) == ["dim/tensor/cpu"]


def test_profile_serves_ones_own_benchmark_and_refuses_a_case(beside):
    beside.run("asv", "profile", "mine.track_planted", "base", "-o", "mine.prof", check=True)
    profile = pstats.Stats(str(beside.folder / "mine.prof")).get_stats_profile()
    assert "track_planted" in profile.func_profiles
    for name in (CASE, f"normalised.track_{CASE}"):
        done = beside.run("asv", "profile", name, "base")
        assert (done.returncode, f"dispatchbench record {CASE}" in done.stdout) == (2, True)


def test_just_discover_lists_the_benchmarks_and_runs_none(workspace):
    done = workspace.run("asv", "run", "--bench", "just-discover", check=True)
    assert "Benchmarking" not in done.stdout
    assert CASE in (workspace.results / "benchmarks.json").read_text()
    assert not list(workspace.results.glob("*/*-dispatchbench-*"))


def test_an_interrupted_run_keeps_what_it_measured_and_is_not_called_unchanged(workspace):
    command = ["asv", "continuous", "base", "noop", "-b", "^dim/tensor/cpu", "-a", "rounds=1000"]
    log = workspace.folder / "log"
    with log.open("w") as output:
        options = {"env": workspace.environ, "cwd": workspace.folder}
        with subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
            try:
                eventually(lambda: re.search("after [1-9]", log.read_text()))
            finally:
                process.send_signal(signal.SIGTERM)
    assert (process.returncode, "NOT SIGNIFICANTLY" in log.read_text()) == (130, False)
    status, document, cases = report(workspace, "base", "noop")
    assert (status, document["partial"]) == (130, True)
    assert cases["dim/tensor/cpu"]["head_rounds"] >= 1


def test_a_run_that_is_killed_while_it_profiles_has_stored_its_timings(workspace):
    started = workspace.folder / "profiling"
    profiler = ["sh", "-c", 'touch "$0"; sleep 1000', str(started)]
    environ = {**workspace.environ, "DISPATCHBENCH_PY_SPY": shlex.join(profiler)}
    command = ["asv", "continuous", "base", HEAD, "-b", f"^{CASE}$"]
    with subprocess.Popen(command, env=environ, cwd=workspace.folder) as process:
        try:
            eventually(lambda: started.exists() or process.poll() is not None)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    status, document, cases = report(workspace, "base", HEAD)
    assert (status, cases[CASE]["verdict"], "frames" in cases[CASE]) == (1, "slower", False)
    assert document["pairing"]["pairs"] >= cases[CASE]["head_rounds"] >= 4


def test_worktree_measures_uncommitted_edits_from_inside_the_checkout(
    workspace, stub_checkout, tmp_path
):
    repo = clone(stub_checkout, tmp_path / "clone")
    torch_repo.plant(repo, torch_repo.Change(*HOOK, "raise KeyError('uncommitted')"))
    workspace.environ.update(DISPATCHBENCH_REPO=".", PWD=str(repo))
    config = ("--config", workspace.folder / "asv.conf.json")
    before = snapshot(repo)
    flags = ("--quick", "-b", CASE, *config)
    assert workspace.run("asv", "continuous", "main...WORKTREE", *flags, cwd=repo).returncode == 2
    done = workspace.run("dispatchbench", "report", "main...WORKTREE", *config, cwd=repo)
    assert (done.returncode, "on head: KeyError: 'uncommitted'" in done.stdout) == (3, True)
    assert done.stdout.count("--config path/to/asv.conf.json") == 2
    assert snapshot(repo) == before

    torch_repo.plant(repo, torch_repo.CHANGES["noop"])
    done = workspace.run("dispatchbench", "report", "main...WORKTREE", *config, cwd=repo)
    assert (done.returncode, "changed since it was measured" in done.stderr) == (2, True)


def test_two_environments_run_their_own_torch_and_python_in_pairs(workspace, stub_site, tmp_path):
    slow = shutil.copytree(stub_site, tmp_path / "slow")
    torch_repo.plant(slow, torch_repo.Change(*HOOK, "for _ in range(5000): pass"))
    pair = (environment(tmp_path / "old", stub_site), environment(tmp_path / "new", slow))
    another_build = "import sys; sys.version = sys.version.replace('[', '[another ')\n"
    torch_repo.write(next(pair[1].glob("lib/python*/site-packages")) / "build.pth", another_build)
    pair = (pair[0], pair[1] / "bin" / "python")
    workspace.environ["DISPATCHBENCH_REPO"] = ""
    done = workspace.run("asv", "continuous", *pair, "--no-stats", "-b", CASE)
    assert (done.returncode, flagged(done.stdout)) == (1, {CASE: "+"})
    assert "different Pythons" in done.stdout
    assert "`--no-stats` does not apply" in done.stdout
    _, document, _ = report(workspace, *pair)
    assert (document["base"]["kind"], codes(document)) == ("environment", ["different-pythons"])


def test_with_no_repository_it_measures_the_installed_torch_but_compares_no_refs(workspace):
    workspace.environ["DISPATCHBENCH_REPO"] = ""
    done = workspace.run("asv", "continuous", "main", "HEAD", "--quick", "-b", CASE)
    assert (done.returncode, "needs a repository" in " ".join(done.stdout.split())) == (2, True)
    done = workspace.run("asv", "run", "--quick", "-b", CASE, "-m", "box")
    assert (done.returncode, "No repository is named" in done.stdout) == (0, True)
    for command in (("asv", "compare"), ("dispatchbench", "report")):
        assert workspace.run(*command, "HEAD", "HEAD").returncode == 2
    workspace.run("asv", "publish", check=True)


def test_check(workspace):
    assert "No problems found" in workspace.run("asv", "check", check=True).stdout


def test_find_and_a_run_that_passes_over_a_commit_that_cannot_import(
    workspace, stub_checkout, tmp_path
):
    repo = clone(stub_checkout, tmp_path / "clone")
    for tag, source in (("a", "no-import"), ("b", "noop"), ("c", "noop")):
        torch_repo.git(repo, "checkout", source, "--", "torch/_tensor.py")
        torch_repo.write(repo / tag, "")
        torch_repo.commit(repo, tag)
    # A thousand times the call's own time, because a quick run can be off tenfold on a busy core.
    torch_repo.plant(repo, torch_repo.Change(*HOOK, "import time; time.sleep(0.01)"))
    torch_repo.commit(repo, "d")
    workspace.environ.update(DISPATCHBENCH_REPO=str(repo), DISPATCHBENCH_QUICK="1")
    found = workspace.run("asv", "find", "a..d", CASE, check=True)
    assert torch_repo.git(repo, "rev-parse", "d")[:8] in found.stdout.splitlines()[-1]

    done = workspace.run("asv", "run", "base..c", "-b", CASE)
    assert (done.returncode, done.stderr, done.stdout.count("fails to import")) == (2, "", 1)
    assert report(workspace, "b", "c")[2][CASE]["head_rounds"] == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["continuous", "base", "nope"], {}, "`nope` is not a branch"),
        (["run", "nope..base"], {}, "`nope..base` is not a branch"),
        (["continuous", "base", "native"], {}, "differ in native code"),
        (["run", "native"], {}, "differ in native code"),
        (["compare", "base", "native"], {}, "differ in native code"),
        (["continuous", "base", "no-import"], {}, "fails to import at `no-import`: `SyntaxError"),
        (["continuous", "base", "noop", "-b", "mul"], {}, "`mul` matches no case"),
        (["continuous", "base", "noop", "-a", "rounds=0"], {}, "would measure nothing"),
        (["continuous", "base", "noop", "--factor", "0"], {}, "not a ratio"),
        (["continuous", "base", "noop", "-b", "("], {}, "not a regular expression"),
        (["continuous", "base", "noop"], {"DISPATCHBENCH_PACKAGE": "x"}, "has no package `x`"),
        (["continuous", "base", "noop"], {"DISPATCHBENCH_REPO": "/nowhere"}, "is not a folder"),
    ],
)
def test_bad_input_gets_one_message_before_any_timing(workspace, arguments, variables, cause):
    workspace.environ.update(variables)
    done = workspace.run("asv", *arguments)
    assert (done.returncode, done.stderr, done.stdout.count(cause)) == (2, "", 1)
    assert "Benchmarking" not in done.stdout
