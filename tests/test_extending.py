"""The steps in docs/architecture.md for a new metric, cost, source of cases, format and reader."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dispatchbench.comparison import metrics
from dispatchbench.comparison.metrics.registry import COSTS, INSPECTED
from dispatchbench.profiles import readers
from dispatchbench.render import formats
from validation.workspace import PROJECT

from .checkouts import library

CASE = "add/meters/cpu"
CSV_FORMAT = """
def render(blocks, data):
    return "".join(f"{frame['name']},{frame['head_self']}\\n" for frame in data["frames"])
"""
PAIRS_READER = """
import json
from ..model import Profile, Reading

LINE_BY_LINE = False

def confidence(start):
    return 1 if start.startswith('{"pairs"') else 0

def read(text, source, rename):
    profile = Profile.of(((rename(name),), n) for name, n in json.load(text)["pairs"])
    return Reading(source, profile, profile.total)
"""
DISTINCT_LINES = """
from ...instruments.inspector import Samples
from ...verdicts.model import Metric
from .inspection import Inspected

FILE = "src/meters/__init__.py"

def count(inspector, earlier):
    return {
        case: Samples(*([len(side.get(FILE, ()))] for side in traced.lines))
        for case, traced in inspector.trace(list(earlier), [FILE]).items()
    }

def judge(base, head):
    return Metric("slower" if min(head) > max(base) else "unchanged", min(base), min(head))

METRIC = Inspected(count, judge)
"""
ALIASES = """
import json
from pathlib import Path

import torch

from ...suite.api import Call
from ...suite.catalog import OPERANDS
from ..cases.operand_case import on_each_device
from ..replies import Search
from .source import Offer

def offer(settings):
    search = Search("aliases_file", "torch's aliases of `abs`", "Try another torch.")
    return Offer(lambda: cases(settings["aliases_file"]), True, search, find)

def find():
    rows = [{"name": name} for name in ("absolute", "absolutely")]
    return [row if hasattr(torch, row["name"]) else {**row, "error": "missing"} for row in rows]

def cases(file):
    for row in json.loads(Path(file).read_text()):
        call = Call(row["name"], f"torch.{row['name']}(a)")
        yield from on_each_device(call, OPERANDS["tensor"], default=True, source_digest="1")
"""


@pytest.fixture
def add_module(monkeypatch, tmp_path):
    """Make a file appear in one of the package's folders."""
    added = []

    def add(package, name, source):
        (folder := tmp_path / name).mkdir()
        (folder / f"{name}.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
        added.append(f"{package.__name__}.{name}")

    yield add
    for name in added:
        del sys.modules[name]


def test_an_output_format_is_one_file(cli, add_module):
    add_module(formats, "csv", CSV_FORMAT)
    Path("a").write_text("f 7\n")
    assert cli("diff", "a", "a", "--format=csv")[:2] == (0, "f,7\n")


def test_a_profile_reader_is_one_file(cli, add_module):
    add_module(readers, "pairs", PAIRS_READER)
    Path("a").write_text("f 7\n")
    Path("b").write_text('{"pairs": [["f", 9]]}')
    (frame,) = json.loads(cli("diff", "a", "b", "--format=json")[1])["frames"]
    assert (frame["name"], frame["base_self"], frame["head_self"]) == ("f", 7, 9)


@pytest.mark.usefixtures("stub_torch")
def test_a_metric_and_a_cost_are_each_one_module_and_one_line(
    cli, monkeypatch, tmp_path, add_module
):
    add_module(metrics, "distinct_lines", DISTINCT_LINES)
    monkeypatch.setitem(INSPECTED, "distinct_lines", f"{metrics.__name__}.distinct_lines:METRIC")
    monkeypatch.setitem(COSTS, "lines", "tests.instruments.lines:Lines")
    own = ("--repo", library(tmp_path / "lib"), "--package=meters", "--cases=lib/cases.py")
    flags = ("--instrument=lines", "-b", "^add/(meters|tensor)/cpu", "--margin=3lines", "--out=run")
    status, summary, _ = cli("compare", "main", "WORKTREE", *own, *flags)
    assert status == 1
    assert "1 slower, 0 faster, 1 unchanged (within 3 lines)" in summary
    assert "in lines per call" in summary
    assert "The lines of Python that one call runs" in summary
    report = json.loads(Path("run/report.json").read_text())
    cases = {case["id"]: case for case in report["cases"]}
    assert cases[CASE]["delta_lines"] >= 5000

    metric = cases[CASE]["metrics"]["distinct_lines"]
    assert (metric["verdict"], metric["head"] - metric["base"]) == ("slower", 1)
    assert "raises `distinct_lines`" in summary.splitlines()[0]
    assert f"| `{CASE}` | slower | {metric['base']} | {metric['head']} |" in summary
    # A saved run needs neither module, and the new metric alone decides the exit status.
    del INSPECTED["distinct_lines"], COSTS["lines"]
    assert cli("report", "run/report.json")[:2] == (1, summary)
    for verdict, status in (("slower", 1), ("unchanged", 0)):
        cases[CASE]["verdict"], metric["verdict"] = "unchanged", verdict
        Path("edited.json").write_text(json.dumps(report))
        assert cli("report", "edited.json")[0] == status


@pytest.mark.slow
def test_a_source_of_cases_is_one_module_and_one_line(tmp_path):
    # The measured process loads the package's own files, so those are what must be edited.
    package = shutil.copytree(PROJECT / "tools/dispatchbench", tmp_path / "site/dispatchbench")
    (package / "measured/sources/aliases.py").write_text(ALIASES)
    registry = package / "measured/sources/registry.py"
    registry.write_text(
        registry.read_text().replace('"statements",\n', '"statements",\n"aliases",\n')
    )

    command = [sys.executable, "-m", "dispatchbench", "run", "--quick", "--format=json"]
    printed = subprocess.check_output(
        command, env={**os.environ, "PYTHONPATH": str(package.parent)}
    )
    (case,) = (case for case in json.loads(printed)["cases"] if case["id"].endswith("/cpu"))
    assert (case["id"], case["status"]) == ("absolute/tensor/cpu", "ok")
