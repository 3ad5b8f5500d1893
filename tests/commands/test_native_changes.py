"""A change in C, from one checkout to its summary, through real asv, valgrind and py-spy."""

import json
import os
import re
import shutil

import pytest

from validation import native_repo
from validation.torch_repo import git
from validation.workspace import Workspace

from ..reports import before_fold, codes, has_line, method, report
from ..targets.builds.library import COMPILE, build

pytestmark = pytest.mark.slow
needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is missing")
CASE = "add/metres/cpu"
HOOK = method("Metres.__torch_function__")


@pytest.fixture
def repo(native_library, tmp_path):
    return shutil.copytree(native_library, tmp_path / "lib")


@pytest.fixture
def user(repo, tmp_path, stub_site, stub_cache):
    workspace = Workspace(tmp_path / "home", repo, stub_cache)
    workspace.environ.update(
        PYTHONPATH=str(stub_site),
        DISPATCHBENCH_PACKAGE="fastunits",
        DISPATCHBENCH_CASES=str(repo / "cases.py"),
    )
    return workspace


@needs_valgrind
def test_asv_continuous_names_the_function_its_caller_and_the_python_call(repo, user):
    build(repo)
    user.run("dispatchbench", "snapshot", check=True)
    build(repo, "slow-c-huge")
    done = user.run("asv", "continuous", "base", "slow-c-huge", "-b", CASE)
    row = rf"\| `look_up_unit \(.*\| `check` \| `fastunits._native.check` in `{HOOK}` \|.* 100% \|"
    assert (done.returncode, bool(re.search(row, done.stdout))) == (1, True), done.stdout

    assert "Not measured" not in done.stdout
    assert has_line(before_fold(done.stdout), "`look_up_unit", "called from `check`")

    # The stored run outlives the build, and reads the other way around too.
    build(repo, "noop-c")
    status, _, cases = report(user, "slow-c-huge", "base")
    cause = cases[CASE]["explanation"]["causes"][0]
    assert (status, cases[CASE]["verdict"], cause["head"] < cause["base"]) == (0, "faster", True)
    assert cases[CASE]["frames"][0]["name"] == cause["name"]


@needs_valgrind
def test_counts_of_stripped_builds_blame_the_python_call_and_say_how_to_get_symbols(user):
    stripped = f"{COMPILE} && strip fastunits/*.so"
    flags = ("--build", stripped, "--instrument=instructions", "-b", CASE)
    done = user.run("dispatchbench", "compare", "base", "slow-c", *flags)
    assert done.returncode == 1, done.stderr
    assert "| native code under `fastunits._native.check` |" in done.stdout
    assert ("without stripping" in done.stdout, "timed_loop" in done.stdout) == (True, False)


@needs_valgrind
def test_a_harmless_change_is_clear_unless_no_case_runs_it(repo, user):
    def compare():
        flags = ("--build", COMPILE, "-b", CASE, "--format=json", "--margin=20%")
        done = user.run("dispatchbench", "compare", "base", "WORKTREE", *flags)
        document = json.loads(done.stdout)
        return done.returncode, {c["function"]: c["cases"] for c in document["changes"]}

    source = repo / native_repo.SOURCE
    original = source.read_text()
    source.write_text(original.replace("last_row += operand", "last_row ^= operand"))
    assert compare() == (0, {"look_up_unit": [CASE]})
    source.write_text(original.replace("enum {", "int unused(int n) { return n * n; }\nenum {"))
    assert compare() == (4, {"unused": []})


@pytest.mark.parametrize("on_the_head", ["slow-c-huge", "WORKTREE"])
def test_the_cases_that_run_a_native_function_are_known(repo, user, on_the_head):
    git(repo, "checkout", "-q", "slow-c-huge")
    module = repo / "fastunits" / "__init__.py"
    module.write_text(module.read_text().replace("check(args)", "check(tuple(args))"))
    flags = (
        "--build",
        COMPILE,
        "--format=json",
        "--no-profile",
        "--quick",
        "-b",
        "^add/(metres|tensor)/cpu",
    )
    done = user.run("dispatchbench", "compare", "base", on_the_head, *flags)
    ran = {c["function"]: c["cases"] for c in json.loads(done.stdout)["changes"]}
    assert (CASE in ran["ROWS"], "add/tensor/cpu" in ran["ROWS"]) == (True, False)
    assert ("Metres.__torch_function__" in ran) == (on_the_head == "WORKTREE")


@pytest.mark.long
@pytest.mark.usefixtures("stub_torch")
def test_without_valgrind_the_native_code_is_sampled(repo, cli, tmp_path, monkeypatch):
    # The change is most of the head's time, so short recordings show it.
    monkeypatch.setattr("dispatchbench.instruments.pyspy.both_sides._NATIVE_SECONDS", 1)
    monkeypatch.setenv("DISPATCHBENCH_BUILD", native_repo.BUILD)
    (programs := tmp_path / "programs").mkdir()
    (programs / "valgrind").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    flags = ("--repo", repo, "--package=fastunits", "--cases", repo / "cases.py", "-b", CASE)
    _, out, _ = cli("compare", "base", "slow-c-huge", *flags, "--format=json")
    (case,) = json.loads(out)["cases"]
    cause = case["explanation"]["causes"][0]
    assert (case["verdict"], case["explanation"]["unit"]) == ("slower", "ns")
    assert (cause["name"].split()[0], cause["callers"][0].split()[0]) == ("look_up_unit", "check")
    assert cause["python_call"]["name"] in (HOOK, "__torch_function__")


def test_asv_run_gives_each_commit_its_own_binaries_under_one_environment_name(repo, user):
    def run(ref):
        return user.run("asv", "run", f"{ref}^!", "--quick", "-b", CASE)

    build(repo)
    refused = run("slow-c-huge")
    assert (refused.returncode, "dispatchbench snapshot" in refused.stdout) == (2, True)
    assert run("base").returncode == 0
    build(repo, "noop-c")
    user.environ["DISPATCHBENCH_BUILD"] = COMPILE
    assert run("slow-c-huge").returncode == 0
    _, document, _ = report(user, "base", "slow-c-huge")
    origins = [document[side]["binaries"]["origin"] for side in ("base", "head")]
    assert (origins, "two-builds" in codes(document)) == (["current", "snapshot"], True)
    assert any("export DISPATCHBENCH_BUILD=" in command for command in document["commands"])
