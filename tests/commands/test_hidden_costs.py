"""Changes that a hot loop hides, from a library's commits to the summary and the exit status."""

import json

import pytest

from validation import library_repo
from validation.library_repo import MAIN, SIBLING
from validation.torch_repo import commit, git, write
from validation.workspace import Workspace

from ..checkouts import clone
from ..reports import before_fold, by_id, has_line, report

pytestmark = pytest.mark.slow
ADD = "add/metres/cpu"
BRIEFLY = ("--max-time=0.1", "--no-profile", "--cores=1")


@pytest.fixture
def repo(tmp_path):
    return library_repo.make(tmp_path / "lib")


def with_cases(workspace, repo):
    workspace.environ.update(
        DISPATCHBENCH_PACKAGE="units", DISPATCHBENCH_CASES=str(repo / "cases.py")
    )
    return workspace


@pytest.fixture
def user(repo, tmp_path, on_stub):
    return with_cases(on_stub(tmp_path / "home", repo), repo)


@pytest.fixture
def torch_user(repo, tmp_path, cache):
    """Only real tensors hold memory in C++."""
    return with_cases(Workspace(tmp_path / "home", repo, cache), repo)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def compare(user, head, *flags):
    done = user.run("dispatchbench", "compare", "base", head, "--format=json", *BRIEFLY, *flags)
    assert done.stdout, done.stderr
    document = json.loads(done.stdout)
    return done.returncode, document, by_id(document)


def test_a_leak_a_new_import_and_code_that_never_ran_reach_asv_and_report(repo, torch_user):
    user = torch_user
    git(repo, "checkout", "-q", "--detach", "base")
    git(repo, "cherry-pick", "leak", "new-import", "never-run")
    git(repo, "tag", "all")
    done = user.run("asv", "continuous", "base", "all", "-b", ADD, "-a", "rounds=1")
    shown = before_fold(done.stdout)
    assert (done.returncode, "NOT SIGNIFICANTLY" in done.stdout) == (1, False), done.stdout
    assert has_line(shown, "### Regressed: ", "first call", "leaks memory")
    assert has_line(shown, "first call is slower", f"`{ADD}`", "`sympy`")
    assert has_line(shown, "More memory", f"`{ADD}`")
    assert has_line(shown, "Not measured", "`load_rules`", "`in_feet`")

    status, document, cases = report(user, "base", "all")
    covered = {change["function"]: change["cases"] for change in document["changes"]}
    assert (status, covered) == (1, {"<module>": [ADD], "load_rules": [], "in_feet": []})
    assert cases[ADD]["retained_bytes"]["base"] == 0 < 500 < cases[ADD]["retained_bytes"]["head"]
    status, _, cases = report(user, "all", "base")
    assert (status, cases[ADD]["first_call"]["verdict"]) == (4, "faster")


def test_a_new_cycle_is_named(torch_user):
    status, _, cases = compare(torch_user, "cycle", "-b", ADD)
    cycles = cases[ADD]["cycle_objects"]
    assert (status, cycles["base"], cycles["head"] >= 2, cycles["types"][0]) == (
        1,
        0,
        True,
        "Metres",
    )
    assert cases[ADD]["retained_bytes"] == {"base": 0, "head": 0, "verdict": "unchanged"}


def test_a_cache_of_the_last_call_never_hits(repo, user):
    git(repo, "checkout", "-q", "last-call-cache")
    edit(
        repo / MAIN,
        "    return _last[key]",
        "    else:\n        print('a hit')\n    return _last[key]",
    )
    _, document, _ = compare(user, "WORKTREE", "-b", ADD)
    (plan,) = (change for change in document["changes"] if change["function"] == "plan")
    lines = (repo / MAIN).read_text().splitlines()
    assert [lines[number - 1].strip() for number in plan["lines_not_run"]] == ["print('a hit')"]


def test_a_sibling_package_comes_from_each_side_even_if_it_is_installed(repo, user):
    user.environ["PYTHONPATH"] += f":{clone(repo, repo.with_name('installed'))}"
    edit(repo / SIBLING, "len(args)", "1 / 0")
    write(repo / "units" / "tests" / "test_new.py", "def test_it(): pass")
    write(repo / "units" / "table.json", "{}")
    status, document, cases = compare(user, "WORKTREE", "-b", ADD)
    assert (status, cases[ADD]["reason"].startswith("on head: ")) == (3, True)
    assert [(c["file"], c["function"]) for c in document["changes"]] == [(SIBLING, "check")]
    assert [each["file"] for each in document["changed_files"]] == ["units/table.json"]


def test_a_module_of_the_repository_from_anywhere_else_is_an_error(repo, user):
    write(repo / "loose.py", "")
    edit(repo / "cases.py", "import units", "import loose, units")
    edit(
        repo / MAIN,
        "import functools",
        "import functools\ntry: import loose\nexcept ImportError: pass",
    )
    commit(repo, "loose")
    user.environ["PYTHONPATH"] += f":{repo}"
    done = user.run("dispatchbench", "compare", "base", "loose", "-b", ADD)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Cannot measure `loose`: `loose` is a module of the repository" in done.stderr


def test_a_cases_file_that_only_the_head_breaks_fails_its_cases(repo, user):
    edit(repo / "cases.py", "import units", "import units\nfrom units import Metres")
    done = user.run("asv", "continuous", "base", "renamed", "-b", ADD, "--quick")
    assert (done.returncode, "cannot import name 'Metres'" in done.stdout) == (2, True)
    status, _, cases = report(user, "base", "renamed")
    assert (status, cases[ADD]["verdict"]) == (3, "failed")
    backward = user.run("dispatchbench", "compare", "renamed", "base")
    assert (backward.returncode, "does not load on `renamed`" in backward.stderr) == (2, True)


def test_a_run_that_proves_nothing_fails_unless_that_is_allowed(user):
    assert compare(user, "never-run", "-b", ADD)[0] == 4
    command = ("asv", "continuous", "base", "never-run", "-b", ADD, "--quick")
    for variable, status in (("STRICT", 4), ("ALLOW_UNPROVEN", 0)):
        user.environ[f"DISPATCHBENCH_{variable}"] = "1"
        done = user.run(*command)
        assert (done.returncode, "NOT SHOWN TO BE HARMLESS." in done.stdout) == (status, True)
        assert "NOT SIGNIFICANTLY CHANGED" not in done.stdout
        del user.environ[f"DISPATCHBENCH_{variable}"]
    assert user.run("dispatchbench", "report", "base", "never-run").returncode == 4


@pytest.mark.parametrize(
    "command",
    [
        "dispatchbench compare base noop",
        "dispatchbench run --target=base",
        "asv continuous base noop",
        "asv run base^! --quick",
    ],
)
def test_measuring_nothing_is_no_success(user, command):
    user.environ["CUDA_VISIBLE_DEVICES"] = ""
    done = user.run(*command.split(), "-b", "add/metres/cuda")
    printed = (done.stdout + done.stderr).lower()
    assert (done.returncode, "nothing was measured" in printed) == (2, True)


def test_the_diff_adds_the_cases_that_run_it_or_that_it_breaks(pytorch, tmp_path, cache):
    repo = clone(pytorch, tmp_path / "torch")
    edit(
        repo / "torch/nn/modules/linear.py",
        "return F.linear(input, self.weight",
        "return F.linear(input, self.weight.data",
    )
    edit(
        repo / "torch/_tensor.py",
        "    def __len__(self):\n",
        "    def __len__(self):\n        id(self)\n",
    )
    user = Workspace(tmp_path / "home", repo, cache)
    user.environ["DISPATCHBENCH_DEVICE"] = "cpu"
    done = user.run("asv", "continuous", "base", "WORKTREE", "--quick")
    assert "track_linear/tensor/cpu" in user.run("asv", "compare", "base", "WORKTREE").stdout, (
        done.stdout
    )
    _, document, cases = report(user, "base", "WORKTREE")
    covered = {change["function"]: change["cases"] for change in document["changes"]}
    assert {"linear/tensor/cpu", "linear/subclass/cpu"} <= set(covered["Linear.forward"])
    assert set(document["added_cases"]) >= set(covered["Linear.forward"])
    assert "linear_relu/tensor/cpu" not in cases
    running = {case for own in covered.values() for case in own}
    assert all(cases[case]["first_call"] and cases[case]["retained_bytes"] for case in running)
    screened = [case for name, case in cases.items() if name not in running]
    assert {(case.get("first_call"), case.get("retained_bytes")) for case in screened} == {
        (None, None)
    }
