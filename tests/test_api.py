import json
import signal
import subprocess
import sys

import psutil
import pytest

import dispatchbench

from .checkouts import library

CALLER = """
import json, signal, sys
import dispatchbench

signal.signal = None
result = dispatchbench.compare(
    "main", "WORKTREE", repo=sys.argv[1], bench=["^add/Meters/cpu"], profile=False, out="saved"
)
assert "torch" not in sys.modules
(case,) = result.cases
assert case.low_ns < case.delta_ns < case.high_ns and result.regressed
print(json.dumps([case.id, case.verdict, result.status, result.to_markdown(), result.to_json()]))
"""


@pytest.mark.usefixtures("stub_torch")
def test_it_imports_no_torch_and_sets_no_signal_handler(tmp_path):
    command = [sys.executable, "-c", CALLER, library(tmp_path / "lib")]
    *case, markdown, document = json.loads(subprocess.check_output(command))
    assert case == ["add/Meters/cpu", "slower", 1]
    assert markdown == (tmp_path / "saved" / "summary.md").read_text()
    assert document == json.loads((tmp_path / "saved" / "report.json").read_text())


@pytest.mark.usefixtures("stub_torch")
def test_it_shows_as_a_table_and_leaves_nothing_running(tmp_path, page):
    repo, handler = library(tmp_path / "lib"), signal.getsignal(signal.SIGTERM)
    children, statement = set(psutil.Process().children()), "'<img src=x onerror=alert(1)>' * 2"
    with pytest.raises(dispatchbench.InputError, match="NameError"):
        dispatchbench.compare("main", "WORKTREE", repo=repo, stmt="missing")
    result = dispatchbench.compare("main", "WORKTREE", repo=repo, stmt=statement, max_time=0.1)
    assert result.cases[0].statement == statement
    page.set_content(result._repr_html_())
    assert page.get_by_role("cell", name=statement).first.is_visible()
    assert set(psutil.Process().children()) <= children
    assert (signal.getsignal(signal.SIGTERM), result.out) == (handler, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"instrument": "sundial"}, "`instrument` is `sundial`"),
        ({"device": "tpu"}, "`device` is `tpu`"),
        ({"max_time": -1}, "above 0"),
        ({"margin": "wide"}, "is not a size"),
        ({"margin": "5instructions"}, "this run measures ns"),
        ({"bench": ["("]}, "not a regular expression"),
        ({"stmt": len}, "takes a string"),
        ({"stmt": "1 +"}, "not valid Python"),
        ({"repo": "nowhere"}, "nowhere"),
    ],
)
def test_bad_input_raises_our_error(arguments, cause):
    with pytest.raises(dispatchbench.Error, match=cause):
        dispatchbench.compare("main", "WORKTREE", **arguments)
