"""The shapes of checkout that PyTorch's developers have."""

import json
import re
import shutil
import subprocess
import sysconfig
from importlib.metadata import requires
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from packaging.requirements import Requirement

from dispatchbench.base.errors import InputError
from dispatchbench.base.storage import package_dir
from dispatchbench.targets.common_binaries import common_binaries
from dispatchbench.targets.git.checkout import Checkout, Entry
from dispatchbench.targets.installation import Installation
from dispatchbench.targets.overlay import create_overlay
from dispatchbench.targets.packages import library_packages
from dispatchbench.targets.resolve import Resolver
from dispatchbench.workers.launcher import Launcher
from validation import checkout_shapes, native_repo
from validation.torch_repo import NATIVE, commit, git, write
from validation.workspace import PROJECT, Workspace

from ..checkouts import environment
from ..reports import CASE, codes
from .builds.library import COMPILE, build, resolver, rows

BRIEFLY = ("-b", CASE, "--max-time=1", "--allow-unproven", "--no-profile", "--format=json")


@pytest.fixture
def run(tmp_path, stub_site, stub_cache, monkeypatch):
    """Run the command with a given Python. The checkouts that are made get the stub's binaries."""
    monkeypatch.setattr(
        checkout_shapes,
        "package_dir",
        lambda name: stub_site / name if name == "torch" else package_dir(name),
    )
    workspace = Workspace(tmp_path / "home", None, stub_cache)
    return lambda python, cwd, *words: workspace.run(python, "-m", "dispatchbench", *words, cwd=cwd)


def compared(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def origins(document):
    return [document[side]["binaries"]["origin"] for side in ("base", "head")]


def test_torch_in_scikit_build_cores_editable_install(stub_checkout, tmp_path, run):
    checkout, python = checkout_shapes.scikit_build(stub_checkout, tmp_path)
    assert run(python, checkout, "snapshot").returncode == 0
    write(checkout / NATIVE["native"], "edited")
    # A leftover is no rebuild, however new it is.
    next(checkout.glob("torch/_C.*so")).touch()
    refused = run(python, checkout, "compare", "main", "WORKTREE", *BRIEFLY)
    assert (refused.returncode, "older than its native sources" in refused.stderr) == (2, True)
    next(python.parents[1].glob("lib/*/site-packages/torch/_C.*so")).touch()
    document = compared(run(python, checkout, "compare", "main", "WORKTREE", *BRIEFLY))
    assert (origins(document), codes(document)) == (["snapshot", "current"], ["identical-binaries"])
    assert document["cases"][0]["head_ns"] > 0
    assert run(python, checkout, "snapshot", "--remove", "all").returncode == 0


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_a_library_that_scikit_build_core_really_built(stub_site, tmp_path, run):
    repo = native_repo.make(tmp_path / "lib", native_repo.SCIKIT_BUILD)
    build(repo, "slow-c-huge")
    git(repo, "checkout", "-q", "main")
    python = environment(tmp_path / "env", stub_site) / "bin" / "python"
    site = next(tmp_path.glob("env/lib/python*/site-packages"))
    for editable in Path(sysconfig.get_path("purelib")).glob("__editable__*dispatchbench*"):
        if editable.suffix == ".pth":
            shutil.copy(editable, site / "z.pth")
    install = "python -m pip install --quiet --no-index --no-build-isolation --editable ."
    subprocess.run([python, *install.split()[1:]], cwd=repo, check=True, capture_output=True)
    write(repo / "cases.py", (repo / "cases.py").read_text() + CHECKS_THE_BUILD)
    installed = {file: file.read_bytes() for file in site.rglob("*fastunits*") if file.is_file()}

    flags = ("--package=fastunits", "--cases=cases.py", "--build", install, "-b", "add/metres/cpu")
    document = compared(run(python, repo, "compare", "base", "noop-c", *flags, *BRIEFLY[2:]))
    assert origins(document) == ["current", "snapshot"]
    assert {file: file.read_bytes() for file in installed} == installed


CHECKS_THE_BUILD = "import fastunits\nassert fastunits.check(()) == 20, 'this is the leftover'\n"


def test_a_nightly_checkout_runs_on_the_binaries_of_the_commit_that_they_name(
    stub_checkout, stub_site, tmp_path, run
):
    checkout, python = checkout_shapes.nightly(stub_checkout, tmp_path, built_from="native")
    # The binaries are newer than every source, but were not built from these sources.
    document = compared(run(python, checkout, "compare", "base", "noop", *BRIEFLY))
    assert (origins(document), codes(document)) == (["borrowed"] * 2, ["stale-binaries"])
    assert document["head"]["native_mismatch"] == [NATIVE["native"]]
    assert "no snapshot of `base`." in run(python, checkout, "compare", "base", "native").stderr

    (next(python.parents[1].glob("lib/*/site-packages")) / "torch").symlink_to(stub_site / "torch")
    document = compared(run(python, checkout, "compare", "base", "noop", *BRIEFLY))
    assert "shadowed-checkout" in codes(document)


def test_a_source_build_that_pip_does_not_know_is_no_nightly(stub_checkout, tmp_path, run):
    checkout, python = checkout_shapes.nightly(stub_checkout, tmp_path, built_from="base")
    version = checkout / "torch" / "version.py"
    write(version, f"{version.read_text()}__version__ = '2.14.0a0+git1a2b3c4'\n")
    write(checkout / NATIVE["native"], "edited")
    assert "older than its native sources" in run(python, checkout, "snapshot").stderr


def test_a_second_worktree_knows_the_edits_in_the_first_ones_build(stub_checkout, tmp_path, run):
    checkout, python = checkout_shapes.nightly(stub_checkout, tmp_path, built_from="base")
    version, second = checkout / "torch" / "version.py", tmp_path / "second"
    write(version, f"{version.read_text()}__version__ = '2.14.0a0+git1a2b3c4'\n")
    git(checkout, "worktree", "add", "-q", "--detach", str(second), "base")
    write(checkout / NATIVE["native"], "edited")
    next(checkout.glob("torch/_C.*so")).touch()
    refused = run(python, second, "snapshot")
    assert (refused.returncode, f"differ in `{NATIVE['native']}`" in refused.stderr) == (2, True)
    write(second / NATIVE["native"], "edited")
    assert "with your edits" in run(python, second, "snapshot").stdout


def test_pytorchs_own_tools_hide_nobodys_and_a_script_keeps_its_own_modules(tmp_path):
    paths = [f"{name}/__init__.py" for name in ("torch", "torchgen", "tools")]
    assert list(library_packages(paths, "torch")) == ["torch", "torchgen"]
    for name in ("lib", "utils"):
        write(tmp_path / f"{name}.py", "")
    launcher = Launcher(Path("python"), dict.fromkeys(["lib", "tools", "utils"], Path()), "lib")
    assert list(launcher.for_script_in(tmp_path).pinned) == ["lib", "tools"]


def test_two_builds_of_torch_share_the_libraries_that_do_not_differ(tmp_path):
    def built(name, edited):
        (folder := tmp_path / name / "lib").mkdir(parents=True)
        needs = {
            "torch_global_deps": [],
            "c10": [],
            "torch_cpu": ["c10"],
            "shm": [],
            "opened_later": [],
        }
        for library, needed in {**needs, "torch_python": ["torch_cpu", "shm"]}.items():
            command = ["cc", "-shared", "-xc", "-", "-o", f"lib{library}.so", "-L."]
            command += ["-Wl,--no-as-needed", *(f"-l{each}" for each in needed)]
            source = b"int %s = %d;" % (library.encode(), 1 + (library == edited))
            subprocess.run(command, input=source, cwd=folder, check=True)
        (folder / "libtorch_python.so.2").hardlink_to(folder / "libtorch_python.so")
        return SimpleNamespace(installation=Installation("torch", None, (folder.parent,)))

    tree = {"torch/__init__.py": Entry("100644", "1")}
    found = SimpleNamespace(binaries=lambda build: build, tree=lambda build: (tree, "torch/"))
    base = built("base", None)
    for edited, shared in (("torch_python", ["torch_cpu", "shm"]), ("c10", ["shm"])):
        names = [Path(each).name for each in common_binaries(found, [base, built(edited, edited)])]
        assert names == [f"lib{each}.so" for each in ("torch_global_deps", *shared)]
    assert common_binaries(found, [base, built("later", "opened_later")]) == []


def test_installing_dispatchbench_brings_no_torch():
    project = msgspec.toml.decode((PROJECT / "pyproject.toml").read_bytes())["project"]
    seen, waiting = set(), project["dependencies"]
    while waiting:
        needed = Requirement(waiting.pop())
        if needed.name not in seen and (not needed.marker or needed.marker.evaluate({"extra": ""})):
            seen.add(needed.name)
            waiting += requires(needed.name) or []
    assert ("asv" in seen, "torch" in seen) == (True, False)


@pytest.mark.parametrize(("without", "fetches"), [("blob:none", 1), ("tree:0", 3)])
def test_a_partial_clone_fetches_in_batches(
    stub_checkout, stub_torch, tmp_path, capsys, without, fetches
):
    clone = checkout_shapes.partial_clone(stub_checkout, tmp_path / "clone", without)
    refs, found = git(clone, "for-each-ref"), Resolver(Checkout.open(clone), "torch")
    for target in found.comparable_pair("slow-relu", "broken"):
        overlay = create_overlay(
            found.checkout, *found.tree(target), found.binaries(target).installation
        )
    assert "planted failure" in (overlay / "torch" / "_tensor.py").read_text()
    assert (capsys.readouterr().err.count("Fetching"), git(clone, "for-each-ref")) == (
        fetches,
        refs,
    )


@pytest.mark.slow
def test_a_partial_clone_can_be_built_and_says_when_its_remote_is_gone(native_library, tmp_path):
    original = shutil.copytree(native_library, tmp_path / "original")
    clone = checkout_shapes.partial_clone(original, tmp_path / "clone")
    assert rows(clone, "slow-c", command=COMPILE) == [("snapshot", 400)]
    shutil.rmtree(original)
    with pytest.raises(InputError, match=r"partial clone that lacks 1 object.*`origin` failed"):
        resolver(clone).comparable_pair("base", "slow-flags")


@pytest.mark.parametrize("remote", ["origin/main", "upstream/main", "origin/viable/strict"])
def test_a_local_main_that_is_behind_is_not_the_base(stub_checkout, tmp_path, remote):
    clone = checkout_shapes.behind_main(stub_checkout, tmp_path / "clone", "day6", remote)
    write(clone / "torch" / "mine.py", "")
    found = Resolver(Checkout.open(clone), "torch")
    start = found.resolve("day6")
    assert found.resolve_pair("main...WORKTREE", None)[0] == start
    commit(clone, "mine")
    base, _ = found.resolve_pair("main...work", None)
    assert base == start
    assert re.search(
        f"`{remote}`, and your local `main` is 6 commits behind", base.notices[0].message
    )

    # Two names are taken as given, and so is a commit.
    base, _ = found.resolve_pair("main", "work")
    assert (base, "`main...work`" in base.notices[0].remedy) == (found.resolve("base"), True)
    assert found.resolve_pair("base...work", None)[0].notices == ()
    # Once the work is merged, the remote branch is no longer where it starts.
    git(clone, "update-ref", f"refs/remotes/{remote}", "work")
    assert found.resolve_pair("main...work", None)[0] == found.resolve("base")


def test_a_default_branch_that_is_not_main(stub_checkout, stub_torch, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(
        checkout_shapes.with_default_branch(stub_checkout, tmp_path / "clone", "stable")
    )
    assert "asv continuous stable...WORKTREE" in cli("init")[1]
    status, _, error = cli("compare", "main...WORKTREE")
    assert (status, "Its default branch is `stable`." in error) == (2, True)
