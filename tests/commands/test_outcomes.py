"""Commits that a hot loop would call harmless, from a checkout to the outcome."""

import json

import pytest

import dispatchbench
from validation.torch_repo import commit, git, write

from ..reports import before_fold

pytestmark = pytest.mark.usefixtures("stub_torch")
BASE = """\
import collections, itertools, threading, time
import torch
from .limits import PASSES

calls, log = itertools.count(1), collections.deque(maxlen=100_000)

def work():
    sum(range(PASSES))
    return 3

def label(row):
    if "label" not in row:
        row["label"] = 1

def in_thread():
    thread = threading.Thread(target=helper)
    thread.start()
    thread.join()

def helper():
    return 1
"""


@pytest.fixture
def edited(tmp_path):
    """Make a checkout whose working tree has these replacements."""

    def make(*replacements, passes=50):
        (repo := tmp_path / "repo").mkdir()
        git(repo, "init", "-q", "-b", "main")
        write(repo / "lib" / "__init__.py", source := BASE)
        write(repo / "lib" / "limits.py", "PASSES = 50\n")
        commit(repo, "base")
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert old in source
            source = source.replace(old, new)
        write(repo / "lib" / "__init__.py", source)
        write(repo / "lib" / "limits.py", f"PASSES = {passes}\n")
        return repo

    return make


@pytest.fixture
def compare(cli):
    def run(repo, *flags):
        sides = ("main", "WORKTREE", "--repo", repo)
        status, out, err = cli(
            "compare", *sides, "--quick", "--no-profile", "--format=json", *flags
        )
        assert out, err
        return status, json.loads(out)

    return run


def test_a_faster_call_that_returns_something_else_is_unproven(edited, compare, cli):
    repo = edited("    sum(range(PASSES))\n    return 3", "    return 4")
    status, document = compare(repo, "--stmt=lib.work()", "--out=run")
    (case,) = document["cases"]
    assert (status, document["outcome"], case["verdict"]) == (4, "unproven", "inconclusive")
    assert case["result_difference"] == {"kind": "value", "base": "3", "head": "4"}
    status, summary, _ = cli("report", "run/report.json", "--allow-unproven")
    assert (status, "results differ" in summary.splitlines()[0]) == (0, True)
    assert "went from `3` to `4`" in before_fold(summary)


def test_the_manuals_old_assertion_fails_on_a_head_that_crashes(edited):
    repo = edited("return 3", "raise ValueError")
    result = dispatchbench.compare("main", "WORKTREE", repo=repo, stmt="lib.work()")
    assert (result.outcome, result.regressed, result.status) == ("failed", True, 3)
    assert [reason.code for reason in result.outcome_reasons] == ["broken"]


def test_a_slow_import_is_a_regression_and_a_bounded_log_is_no_leak(edited, compare):
    log = "log.append(bytes(600))\n    return 3"
    repo = edited("import torch", "import torch\ntime.sleep(0.3)", "return 3", log)
    status, document = compare(repo, "--stmt=lib.work()")
    assert (status, document["import_time"]["verdict"]) == (1, "slower")
    assert document["cases"][0]["retained_bytes"]["verdict"] == "unchanged"


def test_only_lines_that_timed_calls_run_are_covered(edited, compare):
    repo = edited('"] = 1', '"] = 2', "return 1", "return 2", passes=51)
    statement = "lib.label(row); lib.in_thread(); lib.work()"
    _, document = compare(repo, "--setup=row = {}", "--stmt", statement, "--max-time=0.1")
    covered = {change["function"]: bool(change["cases"]) for change in document["changes"]}
    assert covered == {"label": False, "helper": True, "<module>": True}


def test_work_on_every_20000th_call_is_found_at_its_size(edited, compare):
    repo = edited("    return 3", "    next(calls) % 20_000 or sum(range(9**7))\n    return 3")
    status, document = compare(repo, "--stmt=lib.work()")
    (case,) = document["cases"]
    assert (status, case["head_ns"] > 2 * case["base_ns"]) == (1, True)
    assert "uneven-calls" in [warning["code"] for warning in document["warnings"]]
