"""Pairs that are forked from one import of torch."""

import random
import sys
from pathlib import Path

import pytest

from dispatchbench.measured import requests
from dispatchbench.workers.ancestor import SharedImports
from dispatchbench.workers.launcher import Launcher
from dispatchbench.workers.pair import Pairs
from validation.torch_repo import write

BOTH = ["torch", "torch._dynamo", "lib", "requests"]


def test_only_what_both_sides_import_is_shared():
    assert SharedImports.of(BOTH, BOTH, ["sympy"]) == SharedImports(BOTH[:2], ["sympy"])


def test_an_import_that_one_side_adds_is_never_made_for_it():
    """A module that a case needs could import it too."""
    assert SharedImports.of(BOTH[:1], BOTH, ["torch.onnx"]) == SharedImports(["torch"], [])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has ancestors")
@pytest.mark.parametrize(("shared", "imports"), [("", 2), ("import lib", 12)])
def test_pairs_share_torch_unless_it_imports_the_library(tmp_path, monkeypatch, shared, imports):
    log = tmp_path / "imports"
    write(tmp_path / "site" / "torch.py", f"open({str(log)!r}, 'a').write('.')\n{shared}")
    write(tmp_path / "site" / "lib.py", "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    for side in ("base", "head"):
        write(tmp_path / side / "lib" / "__init__.py", f"from . import {side}")
        write(tmp_path / side / "lib" / f"{side}.py", "")
    base, head = (Launcher(Path(sys.executable), {"lib": tmp_path / s}) for s in ("base", "head"))
    with Pairs(base, head, True, SharedImports()) as pairs:
        for _ in range(5):
            with pairs.start(random.Random()) as pair:
                pair.load("lib")
                for side, modules in pair.ask_both(requests.modules(), 30).items():
                    assert [name for name in modules if name[:4] == "lib."] == [f"lib.{side}"]
    assert len(log.read_text()) == imports
