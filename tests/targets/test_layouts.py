"""Finding a library wherever its repository keeps it, and importing all of a commit from there."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import dispatchbench
from dispatchbench.base.errors import InputError
from dispatchbench.changes.changed_code import changed_code
from dispatchbench.measured import file_watch
from dispatchbench.targets import outside_files
from dispatchbench.targets.packages import library_packages
from dispatchbench.targets.preparer import prepare
from dispatchbench.targets.resolve import Resolver
from dispatchbench.targets.side import launcher_of
from validation.torch_repo import commit, git, make_tagged, write

from ..checkouts import environment, snapshot

# The search sees an import of torch in this, and the tests do not pay for one.
INIT = "def later():\n    import torch\nSIDE = 'base'\n"
TOP = "import pathlib\nTOP = pathlib.Path(__file__).resolve().parent.parent\n"


def repository(files, **changes):
    """Each change is a tagged child of `base`, given as (file, old text, new text)."""
    return make_tagged(Path("repo").resolve(), files, changes)


def found_in(repo, package=None):
    return Resolver.open(None, package, around=repo, find_library=True)


def side(repo, name):
    resolver = found_in(repo)
    return launcher_of(resolver, resolver.resolve(name))


def printed(launcher, source, python=sys.executable, inspecting=False):
    write(script := Path("script.py").resolve(), source)
    launcher = replace(
        launcher, python=Path(python), variables={file_watch.VARIABLE: "1"} if inspecting else {}
    )
    command, environ = launcher.command([str(script)]), launcher.environ(os.environ)
    return subprocess.check_output(command, env=environ, text=True).split()


@pytest.mark.parametrize(
    ("folder", "others", "package"),
    [
        ("python/qty", {}, "qty"),
        ("engine/qty", {}, "qty"),
        ("packages/qty-core/src/qty", {}, "qty"),
        ("libs/core/qty", {"libs/core/setup.py": ""}, "qty"),
        ("src/qty", {"src/__init__.py": ""}, "qty"),
        ("src/acme/qty", {}, "acme.qty"),
        ("src/acme/torch", {}, "acme.torch"),
        ("src/main/qty", {"README.md": ">>> import qty"}, "qty"),
        ("acme/qty", {"test/a.py": "from acme.qty import a"}, "acme.qty"),
        ("acme/qty", {"test/a.py": "from acme import qty"}, "acme.qty"),
        ("qty", {"recipes/big/__init__.py": INIT, "recipes/big/more.py": INIT}, "qty"),
        ("examples/demo", {}, None),
        ("third_party/other/other", {}, None),
    ],
)
def test_the_package_is_found_and_named(folder, others, package):
    repo = repository({f"{folder}/__init__.py": INIT, **others})
    resolver = found_in(repo)
    assert (resolver.checkout and resolver.package) == package
    for each in (resolver, found_in(repo, package)) if package else ():
        assert each.tree(each.resolve("WORKTREE"))[1] == f"{folder}/"


def test_the_packages_beside_it_are_those_of_its_root_its_namespace_and_other_projects():
    own = {
        "acme.qty": "code/acme/qty/",
        "acme.units": "code/acme/units/",
        "helpers": "code/helpers/",
        "plugin": "plugins/one/plugin/",
    }
    others = ("code/tests/", "code/acme/qty/nn/", "bench/metrics/", "vendor/six/src/six/")
    paths = [f"{folder}__init__.py" for folder in (*own.values(), *others)]
    assert library_packages([*paths, "plugins/one/pyproject.toml"], "acme.qty") == own


@pytest.mark.slow
@pytest.mark.parametrize("parent", [{}, {"acme/__init__.py": ""}])
def test_a_namespace_keeps_the_parts_of_other_distributions(parent, monkeypatch):
    init = "src/acme/qty/__init__.py"
    repo = repository({init: INIT}, head=(init, "base", "head"))
    installed = {"acme/other/__init__.py": INIT, "acme/qty/__init__.py": "", **parent}
    for name, text in installed.items():
        write(Path("site", name), text.replace("base", "installed"))
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    show = "import acme.qty, acme.other; print(acme.qty.SIDE, acme.other.SIDE)"
    assert printed(side(repo, "head"), show) == ["head", "installed"]


@pytest.mark.slow
def test_a_package_that_moves_has_an_equally_long_path():
    repo = repository({"qty/__init__.py": INIT})
    (repo / "python").mkdir()
    (repo / "qty").rename(repo / "python" / "qty")
    old, new = (str(side(repo, name).pinned["qty"]) for name in ("base", "WORKTREE"))
    assert (len(old), new.endswith("/python")) == (len(new), True)


GENERATED = "from ._version import __version__"
METADATA = "from importlib.metadata import version; __version__ = version({!r})"
IGNORED = {".gitignore": "_version.py"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "files", "version"),
    [
        ("__version__ = open(__path__[0] + '/../VERSION').read()", {"VERSION": "1.0"}, "1.0"),
        (GENERATED, {**IGNORED, "qty/_version.py": "__version__ = '1.1'"}, "1.1"),
        (GENERATED, IGNORED, "0.0.0"),
        (METADATA.format("qty"), {}, "0.0.0"),
        (METADATA.format("Py_Qty"), {"pyproject.toml": "project={name='py-qty',version='2'}"}, "2"),
        (METADATA.format("q"), {"setup.py": "NAME = 'q'\nsetup(name=NAME, version='3')"}, "3"),
    ],
)
def test_a_library_that_is_not_installed_can_read_its_version(line, files, version):
    repo = repository({"qty/__init__.py": f"{INIT}{line}\n", **files})
    assert printed(side(repo, "base"), "import qty; print(qty.__version__)") == [version]


@pytest.mark.slow
def test_an_import_error_blames_no_binaries_if_there_are_none(stub_torch):
    resolver = found_in(repository({"qty/__init__.py": f"{INIT}1 / 0\n"}))
    with pytest.raises(InputError, match=r"fails to import at `base`: .*by zero`\.$"):
        prepare(resolver, resolver.resolve("base"))


@pytest.mark.slow
def test_refs_without_a_repository_are_refused(cli):
    for command in ("compare", "bisect"):
        status, _, errors = cli(command, "main", "HEAD")
        assert (status, "`--repo DIR`" in errors) == (2, True)
    assert cli("compare", "main", sys.executable)[0] == 2
    with pytest.raises(InputError, match="a ref needs a repository"):
        dispatchbench.compare("main", "HEAD")


def test_a_ref_that_does_not_exist_is_refused_in_any_layout(cli, monkeypatch):
    monkeypatch.chdir(repository({"python/qty/__init__.py": INIT}))
    status, _, errors = cli("compare", "base", "nope")
    assert (status, "`nope` is not a branch, tag or commit" in errors) == (2, True)


READS = f"""{INIT}{TOP}
def level():
    file = TOP / "conf" / "deep" / "level.txt"
    return file.read_text() if file.exists() else "absent"
def plugins():
    return [file.name for file in (TOP / "plugins").glob("*/*.txt")]
"""
WITH_DATA = {
    "qty/__init__.py": READS,
    "conf/deep/level.txt": "one",
    "plugins/a/first.txt": "",
    "data/unused.bin": "unused",
    "README.md": "one",
}


@pytest.mark.slow
@pytest.mark.parametrize("deferred", [False, True])
def test_each_side_reads_its_own_files_outside_the_package(deferred, monkeypatch):
    if deferred:
        monkeypatch.setattr(outside_files, "_ROOM", outside_files._ROOM._replace(files=1))
    repo = repository(WITH_DATA, head=("conf/deep/level.txt", "one", "two"))
    write(repo / "conf" / "deep" / "level.txt", "edited")
    before, show = snapshot(repo), "import qty; print(qty.level(), *qty.plugins())"
    for name, level in (("base", "one"), ("head", "two"), ("WORKTREE", "edited")):
        launcher = side(repo, name)
        if deferred:
            printed(launcher, show, inspecting=True)
        assert printed(launcher, show) == [level, "first.txt"]
        assert (launcher.repository.overlay / "data" / "unused.bin").exists() != deferred
    assert snapshot(repo) == before


@pytest.mark.slow
def test_a_partial_clone_fetches_only_the_outside_files_that_are_read():
    repo = repository(WITH_DATA)
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(repo, "clone", "-q", "--filter=blob:none", "--sparse", repo.as_uri(), "../clone")
    git(clone := repo.with_name("clone"), "sparse-checkout", "set", "qty")
    assert printed(side(clone, "base"), "import qty; print(qty.level())", inspecting=True) == [
        "one"
    ]
    listing = git(clone, "rev-list", "--objects", "--missing=print", "base")
    assert f"?{git(repo, 'rev-parse', 'base:data/unused.bin')}" in listing


@pytest.mark.slow
def test_large_files_are_not_copied_unless_they_are_read():
    repo = repository({**WITH_DATA, "weights.bin": "0" * 600_000})
    write(repo / "checkpoint.bin", "1" * 600_000)
    write(repo / "new.json", "{}")
    overlay = side(repo, "WORKTREE").repository.overlay
    names = ("weights.bin", "checkpoint.bin", "new.json")
    assert [(overlay / name).exists() for name in names] == [False, False, True]


def test_worktree_is_another_target_after_an_edit_to_a_tracked_file_but_not_to_prose():
    repo = repository(WITH_DATA)
    clean = found_in(repo).resolve("WORKTREE")
    write(repo / "README.md", "two")
    assert found_in(repo).resolve("WORKTREE") == clean
    write(repo / "conf" / "deep" / "level.txt", "two")
    assert found_in(repo).resolve("WORKTREE") != clean


@pytest.mark.slow
def test_a_changed_file_outside_the_package_is_a_change_only_if_it_is_read():
    repo = repository(WITH_DATA)
    for name in ("conf/deep/level.txt", "README.md", ".github/test.yml", "data/unused.bin"):
        write(repo / name, "two")
    commit(repo, "head")
    resolver, launcher = found_in(repo), side(repo, "head")
    code = changed_code(resolver, *resolver.resolve_pair("base", "head"))
    printed(launcher, "import qty; qty.level()", inspecting=True)
    read = code.after_reading(launcher.repository.files_read())
    assert (code.others, [*read.others]) == (set(), ["conf/deep/level.txt"])


@pytest.mark.slow
def test_a_package_may_import_a_module_from_a_folder_of_its_own_commit():
    init = f"{INIT}{TOP}import sys\nsys.path.insert(0, str(TOP))\nfrom about import NAME\n"
    files = {"qty/__init__.py": init, "about.py": "NAME = 'one'"}
    launcher = side(repository(files, head=("about.py", "one", "two")), "head")
    # The second import uses cached bytecode, and opens no source.
    for inspecting in (False, True):
        assert printed(launcher, "import qty; print(qty.NAME)", inspecting=inspecting) == ["two"]
    assert "about.py" in launcher.repository.files_read()


EDITABLE_HOOK = """
import sys
from importlib.util import spec_from_file_location
class Finder:
    def find_spec(self, name, path=None, target=None):
        return spec_from_file_location(name, {!r}) if name == "qty" else None
sys.meta_path.insert(0, Finder())
"""
CHILDREN = """
import multiprocessing, os, subprocess, sys
from asv_runner.benchmarks.timeraw import _SeparateProcessTimer
SHOW = "import qty, on_path, sitecustomize; print(qty.SIDE, sitecustomize.OWN, flush=True)"
if __name__ == "__main__":
    subprocess.run([sys.executable, "-c", SHOW], check=True)
    forwarding = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SHOW], check=True, env=forwarding)
    child = multiprocessing.get_context("spawn").Process(target=exec, args=[SHOW])
    child.start()
    child.join()
    _SeparateProcessTimer(lambda: "import qty; assert qty.SIDE == 'head'").timeit(1)
"""


@pytest.mark.slow
def test_a_child_interpreter_imports_the_same_side_despite_an_editable_install(monkeypatch):
    repo = repository({"qty/__init__.py": INIT}, head=("qty/__init__.py", "base", "head"))
    env = environment(Path("env").resolve())
    site = next(env.glob("lib/python*/site-packages"))
    write(site / "hook.py", EDITABLE_HOOK.format(str(repo / "qty" / "__init__.py")))
    write(site / "hook.pth", "import hook\n")
    write(Path("extra", "sitecustomize.py"), "OWN = 'kept'")
    write(Path("extra", "on_path.py"), "")
    launcher = side(repo, "head")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("extra"))
    # Only the controlling process's interpreter is given PYTHONPATH.
    monkeypatch.setattr(sys, "executable", python := str(env / "bin" / "python"))
    assert printed(launcher, CHILDREN, python) == ["head", "kept"] * 3


HOOK = f"""{INIT}{TOP}LEVEL = (TOP.parent.parent / "level.txt").read_text()
class Quantity:
    def __init__(self):
        raise ValueError
    def __torch_function__(self): ...
def unit():
    return (TOP.parent.parent / "unit.txt").read_text()
"""


@pytest.mark.slow
def test_a_comparison_in_a_namespace_names_the_data_files_that_are_read(
    cli, monkeypatch, stub_torch
):
    changed = ("level.txt", "unit.txt", "README.md")
    repo = repository({"src/acme/qty/__init__.py": HOOK, **dict.fromkeys(changed, "1")})
    for name in changed:
        write(repo / name, "2")
    monkeypatch.chdir(repo)
    flags = ("--quick", "--no-profile", "--format=json", "--stmt=acme.qty.unit()")
    document = json.loads(cli("compare", "base", "WORKTREE", *flags)[1])
    files = {each["file"]: len(each["cases"]) for each in document["changed_files"]}
    assert (document["head"]["package"], files) == ("acme.qty", {"level.txt": 0, "unit.txt": 1})
    resolver = found_in(repo)
    (found,) = prepare(resolver, resolver.resolve("base")).provenance.types
    assert found.full_name == "acme.qty.Quantity"
