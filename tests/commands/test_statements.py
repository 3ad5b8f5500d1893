import json
import re
import shlex

import pytest
from markdown_it import MarkdownIt

from dispatchbench.targets import statements
from dispatchbench.verdicts.verdict import DEFAULT_MARGIN

from ..checkouts import library

SUBCLASS = ("--setup=class Sub(torch.Tensor): pass", "--setup=x = torch.ones(2).as_subclass(Sub)")
AWKWARD = "if x is not None:\n\ty = x + x  # a | b, ``` <b>$(c) '../d'"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--stmt", "a = 1\nb +"], "Line 2 of the statement, `b +`"),
        (["--stmt", "return 1"], "'return' outside function"),
        (["--stmt", "x", "--setup", "a = 1", "--setup", "x = ("], "Line 2 of the setup, `x = (`"),
        (["--stmt", "# nothing"], "has no code to time"),
        (["--setup", "x = 1"], "needs a statement"),
    ],
)
def test_bad_code_is_refused_before_any_process_starts(cli, flags, cause):
    status, _, err = cli("compare", "a", "b", *flags)
    assert (status, cause in err) == (2, True)


def test_a_name_is_safe_and_follows_the_code_and_not_the_order():
    first, second, again = statements.parse([AWKWARD, "\N{GREEK SMALL LETTER PI}", AWKWARD])
    assert all(re.fullmatch(r"\w{1,40}", s.name, re.ASCII) for s in (first, second, again))
    assert len({first.name, second.name, again.name}) == 3
    assert statements.parse(["1", AWKWARD])[1] == first
    assert statements.parse([AWKWARD], ["x = 1"])[0].name != first.name


def test_the_default_margin_follows_a_call_s_size():
    shares = [DEFAULT_MARGIN.at(ns) / ns for ns in (50, 1e5, 1e6, 1e9)]
    assert shares == pytest.approx([0.1, 0.02, 0.05, 0.1])


@pytest.mark.usefixtures("stub_torch")
def test_a_statement_is_timed_traced_and_profiled_and_stays_text(cli, stub_checkout, tmp_path):
    flags = ["--repo", stub_checkout, *SUBCLASS, "--stmt", AWKWARD, "--quick", "--out", "out"]
    status, out, _ = cli("compare", "base", "slow-hook-huge", *flags)
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    (case,) = report["cases"]
    assert (status, case["verdict"], case["statement"]) == (1, "slower", AWKWARD)
    assert report["changes"][0]["cases"] == [case["id"]]
    assert case["frames"][0]["name"].startswith("Tensor.__torch_function__")
    assert case["first_call"]
    assert (tmp_path / "out" / case["id"].replace("/", "-") / "flamegraph.svg").exists()
    markdown = MarkdownIt().enable("table")
    assert "<b>" not in markdown.render(out)
    command = [token for token in markdown.parse(out) if token.info == "sh"][-1].content
    assert {f"--stmt={AWKWARD}", *SUBCLASS} <= set(shlex.split(command))
    assert cli("report", "out/report.json")[1] == out


@pytest.mark.usefixtures("stub_torch")
def test_a_failure_is_a_result_on_the_head_alone_and_otherwise_bad_input(cli, stub_checkout):
    flags = ["--repo", stub_checkout, *SUBCLASS, "--stmt", "x + x", "--format=json"]
    status, out, _ = cli("compare", "base", "broken", *flags)
    (case,) = json.loads(out)["cases"]
    assert (status, case["verdict"]) == (3, "failed")
    assert case["reason"].startswith("on head: line 1 of the statement (x + x) raised RuntimeError")
    status, out, err = cli("compare", "base", "noop", *flags, "--setup", "y = missing")
    assert (status, out, "line 3 of the setup (y = missing)" in err) == (2, "", True)


@pytest.mark.usefixtures("stub_torch")
def test_a_statement_that_hangs_names_the_limit(cli, stub_checkout):
    flags = ["--repo", stub_checkout, "--stmt", "while True: pass", "--timeout=1"]
    status, _, err = cli("compare", "base", "noop", *flags)
    assert (status, "a call took over 1 s" in err) == (2, True)


@pytest.mark.usefixtures("stub_torch")
def test_run_compares_each_spelling_with_the_first(cli):
    sums = [f"--stmt=sum(range({size}))" for size in (500, 50_000, 5)]
    status, out, _ = cli("run", *sums, "--format=json", "--quick")
    more, fewer = json.loads(out)["cases"]
    assert (status, more["verdict"], fewer["verdict"]) == (0, "slower", "faster")
    assert fewer["ratio"] < fewer["ratio_high"] < 1 < more["ratio_low"] < more["ratio"]


@pytest.mark.usefixtures("stub_torch")
def test_a_slow_statement_gets_few_calls_and_a_warning_if_it_grows(cli):
    flags = ["--setup=import time; log = []", "--stmt=time.sleep(0.03); log.append(1)", "--quick"]
    status, out, _ = cli("run", *flags, "--format=json")
    run = json.loads(out)
    assert (status, run["calls_per_block"], run["nrepreps"]) == (0, 1, 5)
    assert [warning["code"] for warning in run["warnings"]] == ["drifting-statement"]


@pytest.mark.slow
def test_record_profiles_a_statement_on_real_torch(cli, tmp_path):
    assert cli("record", *SUBCLASS, "--stmt=x + x", "-o", "x.folded", "--quick")[0] == 0
    assert "Tensor.__torch_function__" in (tmp_path / "x.folded").read_text()


@pytest.mark.usefixtures("stub_torch")
def test_instructions_of_a_slow_statement_are_counted_per_call(cli):
    flags = ["--stmt=sum(range(200_000))", "--instrument=instructions", "--quick", "--format=json"]
    status, out, err = cli("run", *flags)
    assert status == 0, err
    assert 20 * 200_000 < json.loads(out)["cases"][0]["instructions"] < 600 * 200_000


def test_asv_takes_statements_from_its_configuration(tmp_path, on_stub):
    repo, user = library(tmp_path / "lib"), on_stub(tmp_path / "home")
    flags = ["--setup=x = torch.ones(2).as_subclass(meters.Meters)", "--stmt=x + x"]
    assert user.run("dispatchbench", "init", *flags, cwd=repo).returncode == 0
    done = user.run("asv", "continuous", "main", "WORKTREE", cwd=repo)
    assert (done.returncode, "| `x + x` | slower |" in done.stdout) == (1, True), done.stdout
    again = user.run("dispatchbench", "report", "main", "WORKTREE", cwd=repo)
    assert "| `x + x` | slower |" in again.stdout
    user.environ["PYTHONPATH"] += f":{repo / 'src'}"
    for target in (["main^!"], ["--python=same"]):
        done = user.run("asv", "run", "--quick", *target, cwd=repo)
        assert (done.returncode, "/stmt/cpu" in done.stdout) == (0, True), done.stdout
        assert "failed" not in done.stdout
