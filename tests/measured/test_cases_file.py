"""A cases file and a subclass library: the manual's example, and what can go wrong with one."""

import json
import re
import sys
from pathlib import Path

import pytest

from dispatchbench.measured.errors import UserError
from dispatchbench.measured.sources import cases_file, registry
from validation.torch_repo import write
from validation.workspace import PROJECT, Workspace

from ..checkouts import EXAMPLE, library
from ..reports import report

MANUAL = (PROJECT / "docs" / "measure-your-library.md").read_text()
IMPORTS = "import torch\nfrom dispatchbench.suite.api import Call, Operand\n"
OWN = "add/meters/cpu"


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Load a cases file in this process, leaving its path as it was."""
    monkeypatch.setattr("sys.path", list(sys.path))

    def cases(source):
        write(tmp_path / "cases.py", IMPORTS + source)
        monkeypatch.setenv("DISPATCHBENCH_CASES", str(tmp_path / "cases.py"))
        return registry.all_cases()

    return cases


def test_the_manual_shows_the_example():
    """test_faults.py runs the manual's command."""
    assert (EXAMPLE / "cases.py").read_text() in MANUAL


@pytest.mark.slow
def test_asv_takes_each_commit_of_a_flat_library_over_the_installed_one(tmp_path, cache):
    repo = library(tmp_path / "lib", "flat")
    write(tmp_path / "site" / "meters" / "__init__.py", "raise ImportError('the installed one')")
    workspace = Workspace(tmp_path / "work", repo, cache)
    workspace.environ.update(
        DISPATCHBENCH_PACKAGE="meters",
        DISPATCHBENCH_CASES="../lib/cases.py",
        DISPATCHBENCH_DEVICE="cpu",
        DISPATCHBENCH_ALLOW_UNPROVEN="1",
        PYTHONPATH=str(tmp_path / "site"),
    )
    workspace.run("asv", "continuous", "main", "WORKTREE", "--quick", "-b", "meters", check=True)
    _, document, cases = report(workspace, "main", "WORKTREE")
    assert sorted(cases) == [f"{call}/meters/cpu" for call in ("add", "in_feet", "mul", "shape")]
    assert all(case["base_rounds"] == case["head_rounds"] == 1 for case in cases.values())
    repeat = "\n".join(document["commands"])
    assert all(f"DISPATCHBENCH_{name}=" in repeat for name in ("PACKAGE", "CASES", "DEVICE"))


@pytest.mark.slow
def test_run_and_record_on_an_installed_library(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE / "src"))
    flags = ("--cases", EXAMPLE / "cases.py", "--quick")
    status, out, _ = cli("run", "-b", "meters/cpu", "--format=json", *flags)
    assert status == 0
    assert [case["overhead_ratio"] > 0 for case in json.loads(out)["cases"]] == [True] * 4
    assert cli("record", OWN, "-o", "profile", *flags)[0] == 0
    assert "__torch_function__ (meters/__init__.py" in Path("profile").read_text()


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("x = (\n", "line 3: SyntaxError"),
        ("\nimport nowhere\n", "line 4: ModuleNotFoundError"),
        ("raise SystemExit(0)", "line 3: SystemExit"),
        ("CALLS = [\nCall('a.b', 'a')]", "line 4: ValueError: the name 'a.b' may contain only"),
        ("CALLS = [\nCall('x', 'a +')]", "line 4: ValueError: `expression` does not compile"),
        ("CALLS = [Call('x', 'a[0] = 1')]", "A statement needs `result`"),
        ("CALLS = [Call('x', lambda a: a)]", "line 3: TypeError: `expression` must be a string"),
        ("CALLS = [\nCall('add', 'a')]", "line 4: the name 'add' is taken"),
        ("\nCALLS = Call('x', 'a')", "line 4: `CALLS` must be a list"),
        ("OPERANDS = [Operand('x', calls='add')]", "line 3: TypeError: `calls` must be a list"),
        ("OPERANDS = [\nOperand('x', calls=['ad'])]", "line 4: there is no call 'ad'; try add"),
        ("OPERANDS = [Operand('x', torch.ones(2))]", "line 3: TypeError: `wrap` must be a"),
        ("CALLS = [Call('x', 'a', shape=3)]", "line 3: TypeError: `shape` must be a list"),
        ("OPERANDS = [Operand('x', function_hooks=int)]", "`function_hooks` must be a list"),
        ("operands = []", "must define `OPERANDS = [...]`"),
    ],
)
def test_a_mistake_in_the_file_is_reported_with_its_line(load, source, complaint):
    with pytest.raises(UserError, match=rf"cases\.py.*{re.escape(complaint)}"):
        load(source)


@pytest.mark.parametrize(
    ("source", "case", "complaint"),
    [
        ("def f(t):\n  1 / 0\nOPERANDS = [Operand('x', f)]", "add/x", "line 4: ZeroDivisionError"),
        ("CALLS = [\nCall('x', 'nothing(a)')]", "x/subclass", "line 4: NameError"),
        ("OPERANDS = [Operand('x')]", "add/x", "line 3: RouteError: add/x/cpu would time a plain"),
        (
            "n = iter(range(999)); CALLS = [Call('x', 'next(n)')]",
            "x/tensor",
            "line 3: RouteError: x/tensor/cpu gave",
        ),
    ],
)
def test_a_case_that_fails_names_its_line(load, source, case, complaint):
    with pytest.raises(UserError, match=re.escape(f"cases.py, {complaint}")):
        load(source)[f"{case}/cpu"].prepare()


@pytest.mark.parametrize(
    "call",
    [
        "'F.dropout(a), torch.rand_like(a)'",
        "'a.numpy()'",
        "'dict(sum=a + b)'",
        "'a.data_ptr()', check_result=False",
        "'a + context + device', setup='assert wrap == 3'",
    ],
)
def test_calls_that_are_random_give_no_tensor_or_use_the_files_names(load, call):
    cases = load(f"context, device, wrap = 1, 2, 3\nCALLS = [Call('x', {call})]")
    assert cases["x/subclass/cpu"].prepare().ns_per_call(10) > 0


def test_an_edit_to_a_helper_makes_another_version(load, tmp_path):
    digests = set()
    for text in ("", "# edited"):
        write(tmp_path / "metres_helper.py", text)
        cases_file._cases.cache_clear()
        cases = load("import metres_helper\nCALLS = [Call('x', 'a + b')]")
        digests.add(cases["x/subclass/cpu"].source_digest)
    del sys.modules["metres_helper"]
    assert len(digests) == 2


def test_what_the_file_does_to_torch_reaches_no_built_in_case(cli, workspace):
    write(Path("cases.py"), f"{IMPORTS}torch.add = None\nCALLS = [Call('x', 'a + b')]")
    chosen = ("--quick", "-b", "^(add|x)/subclass/cpu")
    assert cli("run", "--cases", "cases.py", *chosen)[0] == 0
    workspace.environ.update(DISPATCHBENCH_CASES=str(Path("cases.py").absolute()))
    workspace.environ.update(DISPATCHBENCH_REPO="")
    assert workspace.run("asv", "run", *chosen).returncode == 0


def test_a_mode_of_ones_own_is_an_operand(load):
    cases = load(
        "class Mode(torch.overrides.TorchFunctionMode):\n"
        "    def __torch_function__(self, func, types, args=(), kwargs=None):\n"
        "        return func(*args, **(kwargs or {}))\n"
        "OPERANDS = [Operand('mode', context=Mode, calls=['max'])]"
    )
    entered = {code.co_name for code in cases["max/mode/cpu"].prepare().functions()}
    assert "__torch_function__" in entered
    assert cases["max/tensor/cpu"].default


@pytest.mark.parametrize(
    ("file", "cause"),
    [("broken.py", "broken.py, line 2: NameError"), ("absent.py", "does not exist")],
)
@pytest.mark.usefixtures("stub_torch")
def test_a_bad_file_is_bad_input(cli, file, cause):
    Path("broken.py").write_text("\nmistake\n")
    status, out, err = cli("list", "--cases", file)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
