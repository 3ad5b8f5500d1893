"""Names, the pairs that may be compared, and the proof of what is imported."""

import os
import venv
from dataclasses import replace
from unittest import mock

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.targets import installation
from dispatchbench.targets import side as sides
from dispatchbench.targets.git.checkout import Checkout
from dispatchbench.targets.installation import Installation
from dispatchbench.targets.native import is_native
from dispatchbench.targets.preparer import prepare
from dispatchbench.targets.provenance import side_notices
from dispatchbench.targets.resolve import Resolver
from validation.torch_repo import commit, git, write

from ..checkouts import clone, environment


@pytest.fixture
def resolver(stub_checkout, stub_torch):
    return Resolver(Checkout.open(stub_checkout), "torch")


def test_three_dots_mean_the_merge_base(resolver):
    base, head = resolver.resolve_pair("native...noop", None)
    assert (base, head) == resolver.resolve_pair("base", "noop")
    resolver.check_comparable(base, head)


@pytest.mark.slow
def test_one_process_finds_the_packages_of_both_sides(stub_checkout, stub_torch, tmp_path):
    repo = clone(stub_checkout, tmp_path / "clone")
    for name in ("functorch", "torchgen"):
        write(repo / name / "__init__.py", "")
    commit(repo, "siblings")
    write(repo / "functorch" / "__init__.py", "EDITED = True")
    resolver = Resolver(Checkout.open(repo), "torch")
    with mock.patch.object(installation, "Worker", wraps=installation.Worker) as started:
        pair = resolver.comparable_pair("WORKTREE", None)
        pinned = [set(sides.launcher_of(resolver, target).pinned) for target in pair]
    assert pinned == [{"torch", "functorch", "torchgen"}] * 2
    assert started.call_count == 1


def test_changing_a_tree_does_not_change_the_next_reading_of_it(resolver):
    head = resolver.checkout.commit("HEAD")
    del resolver.checkout.tree(head)["torch/__init__.py"]
    assert "torch/__init__.py" in resolver.checkout.tree(head)


def test_each_question_about_ignored_paths_gets_its_own_answer(tmp_path):
    git(tmp_path, "init", "-q")
    write(tmp_path / ".gitignore", "*.so\n")
    checkout = Checkout.open(tmp_path)
    assert checkout.ignored(["a.so", "b.so", "a.py"]) == {"a.so", "b.so"}
    assert checkout.ignored(["b.so", "c.so", "a.py", "c.py"]) == {"b.so", "c.so"}


def test_one_name_means_its_parent_against_it(resolver):
    assert resolver.resolve_pair("day5", None) == resolver.resolve_pair("day4", "day5")
    assert resolver.resolve_pair("WORKTREE", None)[0] == resolver.resolve("HEAD")


@pytest.mark.parametrize("name", ["nope", "--all", "^base", "base:torch", "", "a b"])
def test_an_unknown_ref(resolver, name):
    with pytest.raises(InputError, match="is not a branch, tag or commit"):
        resolver.resolve(name)


@pytest.mark.parametrize(
    ("base", "head", "words"),
    [
        (
            "native",
            "noop",
            ["python_arg_parser.cpp", "merge base, `native...noop`", "own environment"],
        ),
        (
            "base",
            "native-yaml",
            ["native_functions.yaml", "dispatchbench snapshot", "own environment"],
        ),
    ],
)
def test_native_differences_are_refused_with_the_way_out(resolver, base, head, words):
    with pytest.raises(InputError) as refusal:
        resolver.check_comparable(*resolver.resolve_pair(base, head))
    assert all(word in str(refusal.value) for word in words)


def test_worktree_changes_identity_with_its_edits_and_native_ones_are_refused(
    stub_checkout, stub_torch, tmp_path
):
    repo = clone(stub_checkout, tmp_path / "clone")
    resolver = Resolver(Checkout.open(repo / "torch"), "torch")
    clean = resolver.resolve("WORKTREE")
    write(repo / "notes.txt", "outside the package")
    assert resolver.resolve("WORKTREE") == clean
    write(repo / "c10" / "new.h", "")
    assert resolver.resolve("WORKTREE") != clean
    with pytest.raises(InputError, match=r"c10/new\.h"):
        resolver.check_comparable(*resolver.resolve_pair("main...WORKTREE", None))


@pytest.mark.parametrize(
    ("path", "package", "native"),
    [
        ("third_party/fmt", "torch", True),
        ("torchgen/gen.py", "torch", True),
        ("tools/autograd/derivatives.yaml", "torch", True),
        ("torch/headeronly/macros.h", "torch", True),
        ("CMakeLists.txt", "torch", True),
        ("torch/library.h", "torch", True),
        ("torch/_inductor/codegen/prefix.h", "torch", False),
        ("aten/src/README.md", "torch", False),
        ("test/cpp/CMakeLists.txt", "torch", False),
        ("torch/_inductor/codegen/runtime.cpp", "torch", False),
        ("torch/nativert/__init__.py", "torch", False),
        ("lib/csrc/op.cu", "lib", True),
        ("lib/op.py", "lib", False),
    ],
)
def test_what_the_binaries_are_made_from(path, package, native):
    assert is_native(path, package) is native


def test_a_repository_without_the_package(stub_checkout):
    resolver = Resolver(Checkout.open(stub_checkout), "torchao")
    with pytest.raises(InputError, match="has no package `torchao`"):
        resolver.tree(resolver.resolve("base"))


def test_the_checkout_that_one_stands_in_is_used_only_if_it_has_the_package(stub_checkout):
    assert (
        Resolver.open(None, None, around=stub_checkout / "tools").checkout.root
        == stub_checkout.resolve()
    )
    assert Resolver.open(None, "torchao", around=stub_checkout).checkout is None


def test_a_mistyped_path_is_not_taken_for_the_installed_torch():
    with pytest.raises(InputError, match="neither a Python interpreter"):
        Resolver(None, "torch").resolve("./no-such-env")


def test_two_environments_of_one_build_are_refused(resolver, stub_site, tmp_path):
    pair = resolver.resolve_pair(*(str(environment(tmp_path / name, stub_site)) for name in "ab"))
    with pytest.raises(InputError, match="they are the same build"):
        resolver.check_comparable(*pair)


def test_two_builds_with_one_version_number_are_told_apart(tmp_path):
    for name in "ab":
        write(tmp_path / name / "_C.so", name)
    assert len({Installation("torch", "2.13", (tmp_path / n,)).build_id for n in "ab"}) == 2


def test_environments_that_cannot_run_torch(resolver, tmp_path):
    venv.create(tmp_path / "empty", symlinks=True)
    write(tmp_path / "broken-site" / "torch" / "__init__.py", "raise OSError('libcudart is gone')")
    environment(tmp_path / "broken", tmp_path / "broken-site")
    for name, cause in (
        ("empty", "torch is not installed for"),
        ("./broken", "fails to import .* libcudart is gone"),
        ("/usr/bin/false", "does not work as a Python"),
    ):
        with pytest.raises(InputError, match=cause):
            prepare(resolver, resolver.resolve(name))


def test_the_proof_catches_a_torch_that_was_imported_before_the_overlay(
    resolver, stub_site, tmp_path
):
    env = environment(tmp_path / "env", stub_site)
    write(next(env.glob("lib/python*/site-packages")) / "eager.pth", "import torch\n")
    target = replace(resolver.resolve("base"), python=env / "bin" / "python")
    with pytest.raises(InputError, match=r"Cannot measure .* was imported from"):
        prepare(resolver, target)


def test_binaries_from_other_sources_warn_and_from_unknown_ones_get_a_note(
    resolver, stub_checkout, stub_torch, tmp_path
):
    side = prepare(resolver, resolver.resolve("base")).provenance
    assert [(n.code, n.level) for n in side_notices(side)] == [("unknown-build-commit", "note")]

    # A tracked version.py takes the place of the wheel's, and so can name any build commit.
    repo = clone(stub_checkout, tmp_path / "clone")
    installed = (stub_torch / "version.py").read_text()
    resolver = Resolver(Checkout.open(repo), "torch")
    for built_from, codes in (("noop", []), ("native", ["stale-binaries"])):
        named = git(repo, "rev-parse", built_from)
        write(repo / "torch" / "version.py", f"{installed}\ngit_version = {named!r}\n")
        side = prepare(resolver, resolver.resolve("WORKTREE")).provenance
        assert [notice.code for notice in side_notices(side)] == codes


def test_a_library_need_not_be_installed_and_is_imported_where_the_timing_is(
    stub_torch, tmp_path, cli
):
    breaks_relu = "import torch\ntorch.nn.functional.relu = None\n"
    write(tmp_path / "lib" / "src" / "mylib" / "__init__.py", breaks_relu)
    git(tmp_path / "lib", "init", "-q", "-b", "main")
    commit(tmp_path / "lib", "base")
    target = ("--repo", "lib", "--package", "mylib", "--target", "base")
    status, out, _ = cli("run", "--quick", "-b", "relu/tensor/cpu", *target)
    assert (status, "not callable" in out, "No case uses a type from `mylib`" in out) == (
        3,
        True,
        True,
    )


@pytest.mark.slow
def test_an_environment_is_another_target_once_its_sources_change(tmp_path):
    write(tmp_path / "site" / "torch" / "__init__.py", "")
    env = str(environment(tmp_path / "env", tmp_path / "site"))
    before = Resolver(None, "torch").resolve(env)
    assert Resolver(None, "torch").resolve(env) == before
    os.utime(tmp_path / "site" / "torch" / "__init__.py", (0, 0))
    assert Resolver(None, "torch").resolve(env) != before


@pytest.mark.slow
def test_an_edit_that_git_status_hides_is_a_change(tmp_path):
    repo = tmp_path / "repo"
    module, nested = repo / "third_party" / "fmt", repo / "third_party" / "fmt" / "inner"
    write(repo / "torch" / "__init__.py", "")
    write(repo / ".gitmodules", '[submodule "fmt"]\npath = third_party/fmt\nignore = dirty\n')
    write(module / ".gitmodules", '[submodule "inner"]\npath = inner\nignore = all\n')
    for folder in (nested, module, repo, repo / "third_party" / "left-behind"):
        write(folder / "file", "")
        git(folder, "init", "-q", "-b", "main")
        commit(folder, "base")
    write(module / "left-by-the-build.c", "")
    git(repo, "update-index", "--assume-unchanged", "file")
    assert Checkout.open(repo).changed_paths() == []

    for folder in (module, nested):
        write(folder / "file", "edited")
        resolver = Resolver(Checkout.open(repo), "torch")
        with pytest.raises(InputError, match=r"differ in native code \(`third_party/fmt`\)"):
            resolver.check_comparable(*resolver.resolve_pair("HEAD", "WORKTREE"))
        write(folder / "file", "")
    write(repo / "file", "edited")
    commit(module, "moved")
    assert sorted(Checkout.open(repo).changed_paths()) == ["file", "third_party/fmt"]
