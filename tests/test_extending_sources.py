"""The steps in docs/architecture.md for a new source of cases."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from validation.workspace import PROJECT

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
