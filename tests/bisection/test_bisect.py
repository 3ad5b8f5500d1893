import json
import os

import pytest

from dispatchbench.targets.git.checkout import Checkout
from validation.torch_repo import commit, git, write

from ..checkouts import snapshot

STATEMENT = ("--stmt", "lib.work()", "--margin=20%")
# Importing this is like pressing Ctrl-C, if the command's pid is given.
INTERRUPTING = """
import os, signal, time
if pid := os.environ.get("INTERRUPTED_PID"):
    os.kill(int(pid), signal.SIGINT)
    time.sleep(1000)
"""


def library(folder, *sizes, interrupting=None):
    """One commit, tagged `c0` and so on, for each size of the work. None does not import."""
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")
    for number, size in enumerate(sizes):
        body = f"def work():\n    return sum(range({size}))" if size else "raise OSError('broken')"
        body += INTERRUPTING * (number == interrupting)
        write(folder / "lib" / "__init__.py", f"import torch\n# {number}\n{body}\n")
        commit(folder, f"c{number}")
    return folder


def bisect(cli, repo, good, bad):
    status, out, err = cli("bisect", good, bad, "--repo", repo, *STATEMENT, "--format=json")
    assert out, err
    return status, json.loads(out), err


@pytest.mark.long
@pytest.mark.usefixtures("stub_torch")
def test_it_steps_over_a_broken_commit_and_goes_on_after_an_interrupt(cli, tmp_path, monkeypatch):
    repo = library(tmp_path / "lib", 900, 900, None, 900, 100, interrupting=3)
    before = snapshot(repo)
    with monkeypatch.context() as patch:
        patch.setenv("INTERRUPTED_PID", str(os.getpid()))
        status, found, _ = bisect(cli, repo, "c0", "c4")
    assert (status, found["commit"]) == (130, None)
    assert found["candidates"] == git(repo, "rev-parse", "c2", "c3", "c4").split()

    status, found, err = bisect(cli, repo, "c0", "c4")
    assert (status, found["schema"], found["commit"]) == (0, 1, git(repo, "rev-parse", "c4"))
    assert found["comparison"]["cases"][0]["verdict"] == "faster"
    assert "Going on from 1 commit" in err
    assert "Comparing `c0` with `c4`" not in err
    assert snapshot(repo) == before


@pytest.mark.usefixtures("stub_torch")
def test_a_change_next_to_a_broken_commit_gives_both_as_candidates(cli, tmp_path):
    repo = library(tmp_path / "lib", 100, None, 900)
    status, found, _ = bisect(cli, repo, "c0", "c2")
    assert (status, found["commit"]) == (4, None)
    assert found["candidates"] == git(repo, "rev-parse", "c1", "c2").split()
    assert "skipped-commits" in [warning["code"] for warning in found["warnings"]]
    assert "broken" in found["steps"][0]["skipped"]


@pytest.mark.usefixtures("stub_torch")
def test_a_second_commit_that_moved_the_case_is_named_too(cli, tmp_path):
    repo = library(tmp_path / "lib", 9000, 900, 300)
    status, found, _ = bisect(cli, repo, "c0", "c2")
    named = [found["commit"], *(other["commit"] for other in found["other_commits"])]
    assert (status, named) == (0, git(repo, "rev-parse", "c1", "c2").split())


@pytest.mark.usefixtures("stub_torch")
def test_no_commit_is_named_if_nothing_moved(cli, tmp_path):
    status, found, _ = bisect(cli, library(tmp_path / "lib", 100, 100, 100), "c0", "c2")
    assert (status, found["commit"], found["warnings"][0]["code"]) == (4, None, "no-change")


@pytest.mark.parametrize(
    ("ends", "cause"),
    [
        (("c2", "c0"), "Give the older commit first"),
        (("c1", "c1"), "the same commit"),
        (("c0", "WORKTREE"), "`WORKTREE` is not one"),
    ],
)
def test_a_bad_range_is_refused(cli, tmp_path, ends, cause):
    status, _, err = cli("bisect", *ends, "--repo", library(tmp_path / "lib", 1, 2, 3))
    assert (status, cause in err) == (2, True)


def test_the_line_of_commits_enters_a_merged_branch_only_to_reach_its_start(tmp_path):
    repo = library(tmp_path / "lib", 1, 2)
    git(repo, "checkout", "-q", "-b", "side", "c0")
    for tag in ("s1", "s2"):
        write(repo / tag, "")
        commit(repo, tag)
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-edit", "side")
    c0, c1, s1, s2, merge = git(repo, "rev-parse", "c0", "c1", "s1", "s2", "main").split()
    assert Checkout(repo).line_between(c0, merge) == [c1, merge]
    assert Checkout(repo).line_between(s1, merge) == [s2, merge]
    assert Checkout(repo).line_between(c1, s2) == []


@pytest.mark.usefixtures("stub_torch")
def test_the_commit_that_hangs_is_named(cli, tmp_path):
    repo = library(tmp_path / "lib", 100, 100, 10**12, 10**12)
    status, out, err = cli("bisect", "c0", "c3", "--repo", repo, *STATEMENT, "--timeout=1")
    assert (status, git(repo, "rev-parse", "c2")[:8] in out.splitlines()[0]) == (0, True), out + err
