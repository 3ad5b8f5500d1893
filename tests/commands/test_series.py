"""A stack of commits, several heads, and runs with very many cases."""

import json
from pathlib import Path

import pytest

from dispatchbench.targets.found_types import FoundType, TypeFilter
from dispatchbench.targets.series import is_series
from validation.torch_repo import commit, git, write

SOURCE = "import torch\n\ndef work():\n    return sum(range({})) * 0\n"
WORK = ("--stmt", "lib.work()", "--no-profile", "--package=lib")
TYPES = """\
import torch

class Unit(torch.Tensor):
    passes = 1

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        sum(range(cls.passes))
        return super().__torch_function__(func, types, args, kwargs)
""" + "".join(f"\nclass Unit{n}(Unit):\n    passes = {n}\n" for n in range(10, 70))


@pytest.fixture
def repo(tmp_path, monkeypatch, stub_torch):
    (folder := tmp_path / "repo").mkdir()
    git(folder, "init", "-q", "-b", "main")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def stack(repo):
    sources = map(SOURCE.format, (10, 900, 200))
    for tag, source in zip(("base", "slow|`<b>", "better"), sources, strict=True):
        write(repo / "lib" / "__init__.py", source)
        commit(repo, tag)
    return repo


@pytest.mark.parametrize("name", ["a...b", "..", "../env", "~/x/..", "../../env/bin/python", "a"])
def test_a_path_or_a_merge_base_is_no_range(name):
    assert not is_series(name, [])
    assert is_series(name, ["b", "c"])


def test_each_commit_of_a_stack_is_compared_with_its_parent(cli, stack, tmp_path):
    write(stack / "lib" / "__init__.py", SOURCE.format(20))
    out = tmp_path / "out"
    status, printed, _ = cli("compare", "base..WORKTREE", *WORK, "--format=json", "--out", out)
    document = json.loads(printed)
    assert (status, document["schema"], document["outcome"]) == (1, 1, "regressed")
    steps = document["comparisons"]
    assert [step["cases"][0]["verdict"] for step in steps] == ["slower", "faster", "faster"]
    assert [step["base"]["id"] for step in steps[1:]] == [step["head"]["id"] for step in steps[:2]]
    assert json.loads((out / "2" / "report.json").read_text()) == steps[1]

    status, summary, _ = cli("report", out / "report.json")
    assert (status, summary) == (1, (out / "summary.md").read_text())
    rows = [line for line in summary.splitlines() if "`lib.work()` |" in line]
    assert [row.count("% to ") for row in rows] == [1, 1, 1]
    assert "slow\\|`<b>" in rows[0]
    assert str(tmp_path) not in summary


def test_a_head_that_does_not_import_costs_the_others_nothing(cli, stack):
    write(stack / "lib" / "__init__.py", "1 / 0")
    commit(stack, "broken")
    heads = "base", "broken", "better"
    status, printed, _ = cli("compare", "slow|`<b>", *heads, *WORK, "--format=json")
    document = json.loads(printed)
    assert (status, document["outcome"]) == (2, "unproven")
    verdicts = [(c["head"]["name"], c["cases"][0]["verdict"]) for c in document["comparisons"]]
    assert verdicts == [("base", "faster"), ("better", "faster")]
    (failure,) = document["not_compared"]
    assert (failure["position"], "ZeroDivisionError" in failure["message"]) == (2, True)


@pytest.mark.parametrize(
    ("sides", "cause"),
    [
        (["better..base"], "no commit"),
        (["base..better", "base"], "no other HEAD"),
        (["base..nowhere"], "nowhere"),
        (["base", *["better"] * 31], "at most 30"),
    ],
)
def test_a_bad_series_is_refused(cli, stack, sides, cause):
    status, printed, errors = cli("compare", *sides, *WORK)
    assert (status, printed, cause in errors) == (2, "", True)


def test_a_time_limit_that_cannot_be_kept_is_refused_with_an_estimate(cli, stack):
    slow = "--setup=import time", "--stmt=time.sleep(0.8)", "--cores=1"
    status, printed, errors = cli("compare", "better", *slow, "--package=lib", "--max-time=5")
    assert (status, printed, "Verdicts would take about" in errors) == (2, "", True)


def test_a_sample_of_alike_types_has_the_one_that_changed(cli, repo):
    write(file := Path("lib/__init__.py"), TYPES)
    commit(repo, "base")
    write(file, TYPES.replace("passes = 33", "passes = 3000"))
    status, printed, _ = cli("compare", "WORKTREE", "--no-profile", "--format=json")
    report = json.loads(printed)
    slower = {case["id"].split("/")[1] for case in report["cases"] if case["verdict"] == "slower"}
    assert (status, slower) == (1, {"Unit33"})
    assert sum(not each["left_out"] for each in report["head"]["types"]) == 4

    status, printed, _ = cli("compare", "HEAD", "HEAD", "-b", "^add/Unit27/cpu", "--format=json")
    assert (status, [case["id"] for case in json.loads(printed)["cases"]]) == (
        0,
        ["add/Unit27/cpu"],
    )


def test_a_sample_gains_the_types_that_are_new_or_that_only_one_side_tried():
    def found(**left_out):
        return [FoundType("lib", name, name, left_out=is_out) for name, is_out in left_out.items()]

    base = found(tried=False, neither=True, pushed_out=False)
    head = found(tried=False, neither=True, pushed_out=True, new=True)
    assert TypeFilter(is_sample=True).widened(base, head).also == ("pushed_out", "new")
    assert TypeFilter(("^add",)).widened(base, head).also == ()
