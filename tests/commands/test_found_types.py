"""A library with no cases file and no flags."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from dispatchbench.targets.found_types import FoundType
from dispatchbench.targets.git.checkout import Checkout
from dispatchbench.targets.packages import library_in
from dispatchbench.targets.resolve import Resolver
from dispatchbench.verdicts.untimed import untimed
from validation.torch_repo import commit, git, write
from validation.workspace import PROJECT

from ..builders import provenance
from ..checkouts import library, snapshot
from ..reports import before_fold, has_line

TYPES = {
    "zoo/__init__.py": "import torch\nfrom .plain import Plain\n",
    "zoo/plain.py": "import torch\nclass Plain(torch.Tensor):\n    pass\n",
    "zoo/script.py": "import os\nos.abort()\nclass Unrelated:\n    pass\n",
    "zoo/optional.py": "import torch, not_installed\nclass Optional(torch.Tensor):\n    pass\n",
    "zoo/deep/kinds.py": """\
import os
import torch

class Duck:
    def __init__(self, data, unit: str):
        self.data = data

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func is not torch.add or kwargs:
            return NotImplemented
        return cls(func(*(each.data for each in args)), "m")

class Weight(Duck):
    def __init__(self, data, scale, secret):
        assert secret == 42

    @classmethod
    def from_float(cls, weight):
        assert weight.dim() == 2
        made = cls(weight, 1.0, 42)
        made.data = weight
        return made

class Locked(Duck):
    def __init__(self, data):
        raise PermissionError("needs a license")

class Crashing(Duck):
    def __init__(self, data):
        os.abort()

class Mode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))
""",
}


def repository(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    git(folder, "init", "-q", "-b", "main")
    commit(folder, "base")
    return folder


@pytest.mark.parametrize(
    ("files", "package"),
    [
        ({"src/lib/__init__.py": "", "src/lib/a.py": "if 1:\n    from torch import nn"}, "lib"),
        ({"lib/__init__.py": "import torch", "tests/__init__.py": "import torch"}, "lib"),
        (
            {
                "a/__init__.py": "import torch",
                "b/__init__.py": "import torch",
                "b/c.py": "import torch",
            },
            "b",
        ),
        ({"lib/__init__.py": "import torchvision"}, None),
        ({"torch/__init__.py": "import torch", "functorch/__init__.py": "import torch"}, None),
    ],
)
def test_the_library_is_the_package_that_uses_torch_most(tmp_path, files, package):
    assert library_in(Checkout(repository(tmp_path / "repo", files))) == package


def test_our_own_checkout_is_not_taken_for_a_library():
    assert library_in(Checkout(PROJECT)) is None


def test_a_bare_repository_is_taken_for_pytorch(tmp_path):
    source = repository(tmp_path / "repo", {"torch/__init__.py": ""})
    git(source, "clone", "-q", "--bare", ".", "../bare.git")
    assert (
        Resolver.open(tmp_path / "bare.git", None, tmp_path, find_library=True).package == "torch"
    )


@pytest.mark.parametrize(
    ("head", "accepted", "verdict", "why"),
    [
        ("T(plain)", None, None, None),
        ("T(plain, unit=None)", None, None, None),
        ("T.wrap(plain)", None, "skipped", "T(plain) and T.wrap(plain)"),
        ("", (), "skipped", "does not accept our guess, T(plain)"),
        ("", ("T(plain)",), "failed", "it raised"),
    ],
)
def test_a_changed_constructor_is_timed_if_it_can_be_and_our_guess_is_never_the_heads_failure(
    head, accepted, verdict, why
):
    def side(constructor):
        found = FoundType("lib", "T", "T", constructor=constructor, accepted=accepted)
        cases = {"add/T/cpu": SimpleNamespace(skip_reason=None)} if constructor else {}
        origin = provenance("side", types=(found,))
        return SimpleNamespace(provenance=origin, cases=cases, why_missing=lambda _: "it raised")

    cost = untimed(side("T(plain)"), side(head), "add/T/cpu")
    assert (cost and cost.verdict) == verdict
    assert cost is None or why in cost.why


@pytest.mark.slow
def test_init_reports_each_type_and_writes_a_file_with_the_same_cases(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path / "repo", TYPES))

    def ids():
        status, out, err = cli("list", "--target=main", "--device=cpu", "--format=json")
        assert status == 0, err
        return {case["id"] for case in json.loads(out)["cases"] if "/tensor/" not in case["id"]}

    found = ids()
    assert {"add/Plain/cpu", "construct/Plain/cpu", "enter/Mode/cpu"} <= found
    assert "construct_Weight/Weight/cpu" in found
    assert {i for i in found if "/Duck/" in i} == {"add/Duck/cpu", "construct_Duck/Duck/cpu"}
    status, out, _ = cli("init", "--write-cases", "cases.py")
    assert status == 0
    for reason in ("needs a license", "crashed", "needs the module not_installed"):
        assert reason in out
    assert json.loads(Path("asv.conf.json").read_text())["dispatchbench"] == {"cases": "cases.py"}
    assert ids() == found
    assert cli("run", "--target=main", "--quick", "-b", "/(Duck|Weight)/cpu")[0] == 0
    before = snapshot(tmp_path / "repo")
    status, _, err = cli("init", "--write-cases", "cases.py")
    assert (status, "already exists" in err, snapshot(tmp_path / "repo")) == (2, True, before)


@pytest.mark.slow
def test_a_type_that_the_head_breaks_fails_and_those_not_made_are_listed(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(repo := repository(tmp_path / "repo", TYPES))
    kinds = repo / "zoo/deep/kinds.py"
    kinds.write_text(kinds.read_text().replace("not torch.add", "not torch.mul"))
    status, out, _ = cli("compare", "main...WORKTREE", "-b", "^add/Duck/cpu")
    top = before_fold(out)
    assert (status, "breaks 1 " in top, "on head: TypeError" in top) == (3, True, True)
    assert ("went untried" in out, "needs a license" in out) == (True, False)

    status, out, _ = cli("compare", "main...WORKTREE", "-b", "^add/(Duck|Locked|Crashing)/cpu")
    assert (status, "types of `zoo` could not be constructed" in out) == (3, True)
    assert has_line(out, "Locked`", "needs a license")
    assert has_line(out, "Crashing`", "crashed")


@pytest.mark.usefixtures("stub_torch")
def test_a_missing_dependency_is_named(cli, tmp_path, monkeypatch):
    files = {"lib/__init__.py": "import torch, absent_helper.part"}
    monkeypatch.chdir(repository(tmp_path / "repo", files))
    status, _, err = cli("compare", "main...WORKTREE")
    assert (status, "needs the module `absent_helper`" in err) == (2, True)


@pytest.mark.usefixtures("stub_torch")
def test_naming_the_package_keeps_torch_s_default_cases(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(library(tmp_path / "lib"))
    found, named = (cli("list", "--target=main", *flag)[1] for flag in ([], ["--package=meters"]))
    assert ("add/Meters/cpu" in found, "add/subclass/cpu" in found) == (True, False)
    assert ("add/Meters/cpu" in named, "add/subclass/cpu" in named) == (True, True)


def test_asv_needs_only_init(tmp_path, on_stub):
    repo, user = library(tmp_path / "lib"), on_stub(tmp_path / "home")
    assert "meters.Meters(plain)" in user.run("dispatchbench", "init", cwd=repo).stdout
    done = user.run("asv", "continuous", "main", "WORKTREE", "-b", "^add/Meters/cpu", cwd=repo)
    assert (done.returncode, "| `add/Meters/cpu` | slower |" in done.stdout) == (1, True)
    again = user.run("dispatchbench", "report", "main", "WORKTREE", cwd=repo)
    assert "| `add/Meters/cpu` | slower |" in again.stdout

    source, anchor = repo / "src/meters/__init__.py", "        for _ in range(5000): pass"
    source.write_text(source.read_text().replace(anchor, "        assert func.__name__ != 'add'"))
    flags = ["--quick", "-b", "^(add|dim)/Meters/cpu"]
    assert user.run("asv", "continuous", "main", "WORKTREE", *flags, cwd=repo).returncode == 2
    assert user.run("dispatchbench", "report", "main", "WORKTREE", cwd=repo).returncode == 3
    done = user.run("asv", "run", "WORKTREE", *flags[:2], "^dim/Meters/cpu", cwd=repo)
    assert (done.returncode, "failed" in done.stdout) == (0, False), done.stdout
