"""How our code is loaded where dispatchbench is not installed, and under asv's name for it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from dispatchbench.base.storage import package_dir
from dispatchbench.workers.launcher import BOOTSTRAP
from validation.workspace import PROJECT

DISCOVER = """
import collections, json, os, sys, torch
from asv_runner.discovery import disc_benchmarks, update_sys_path

touched = []
for name in ("is_available", "device_count", "_lazy_init"):
    setattr(torch.cuda, name, lambda name=name: touched.append(name))
update_sys_path(folder := os.path.abspath("theirs"))
names = [benchmark.name for benchmark in disc_benchmarks(folder)]
ours = {m for name, m in sys.modules.items() if name.startswith(("theirs.", "dispatchbench."))}
short = (m.__name__.removeprefix("dispatchbench.suite.").removeprefix("theirs.") for m in ours)
print(json.dumps([names, touched, collections.Counter(short)]))
"""


@pytest.mark.slow
def test_asv_finds_a_copy_of_the_suite_without_loading_a_module_twice_or_touching_cuda(tmp_path):
    shutil.copytree(PROJECT / "benchmarks", tmp_path / "theirs")
    (tmp_path / "theirs/mine.py").write_text("from .operands import Duck\ndef track_mine(): pass")
    # Without `site`, nothing installs the hook that finds an editable dispatchbench.
    variables = {
        "PYTHONPATH": str(package_dir("torch").parent),
        "DISPATCHBENCH_BOOTSTRAP": BOOTSTRAP,
    }
    command = [sys.executable, "-S", "-c", DISCOVER]
    names, touched, loads = json.loads(subprocess.check_output(command, env=os.environ | variables))

    assert {"mine.track_mine", "normalised.track_add/subclass/cpu"} < set(names)
    assert len(set(names)) == len(names)
    assert (loads["operands"], set(loads.values())) == (1, {1})
    # asv forks after the import, and CUDA cannot be used in a fork once it has been touched.
    assert touched == []
