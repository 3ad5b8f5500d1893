"""One `asv continuous` that finds a regression in real torch, and what is made of its results."""

import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest

from dispatchbench.base.storage import package_dir
from validation.workspace import Workspace, flagged

from ..checkouts import snapshot
from ..reports import CASE, HEAD, codes, report

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def regression(tmp_path_factory, pytorch, cache):
    """One real comparison."""
    workspace = Workspace(tmp_path_factory.mktemp("regression"), pytorch, cache)
    untouched = (pytorch, package_dir("torch"))
    before = snapshot(*untouched)
    done = workspace.run("asv", "continuous", "base", HEAD, "-b", f"^{CASE}$", "-a", "rounds=6")
    return workspace, done, before == snapshot(*untouched)


@pytest.fixture
def compared(regression, tmp_path, pytorch, cache):
    """A workspace of the test's own that holds that comparison's results."""
    workspace = Workspace(tmp_path / "work", pytorch, cache)
    shutil.copytree(regression[0].results, workspace.results)
    return workspace


def test_continuous_flags_the_regression_and_writes_nowhere_else(regression):
    _, done, untouched = regression
    assert (done.returncode, flagged(done.stdout)) == (1, {CASE: "+"})
    assert untouched


def test_continuous_ends_with_the_summary_that_report_gives(regression, compared):
    printed, again = regression[1].stdout, compared.run("dispatchbench", "report", "base", HEAD)
    assert again.stdout.startswith("### Regressed: ")
    assert "Cases: 1 slower" in again.stdout
    assert printed.endswith(again.stdout)
    (offered,) = re.findall("To print it again: (.*)", printed)
    assert compared.run(*shlex.split(offered)).stdout == again.stdout
    assert (
        printed.index("PERFORMANCE DECREASED") < printed.index("--profile") < printed.index("###")
    )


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
