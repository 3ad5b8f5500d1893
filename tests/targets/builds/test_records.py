"""Builds that look current by their times, and that their own records show not to be."""

import os
import shutil
import subprocess
import time

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.targets.installation import locate
from dispatchbench.targets.preparer import prepare
from validation.native_repo import SOURCE
from validation.torch_repo import commit, git, write

from ...checkouts import snapshot as state_of
from ...stubs import SUFFIX, compiler
from .library import COMPILE, MODULE, build, build_with_setuptools, resolver, rows

pytestmark = pytest.mark.slow
needs_ninja = pytest.mark.skipif(not shutil.which("ninja"), reason="ninja is missing")

NINJA = f"""\
rule cc
  command = {compiler("$in", "$out", "-c").replace("'", "")} && sh ../after-compiling
rule link
  command = cc -shared $in -o $out
build native.c.o: cc ../{SOURCE}
build other.c.o: cc ../csrc/other.c
build _native{SUFFIX}: link native.c.o
build libother.so: link other.c.o
"""


def edit(file, old, new):
    time.sleep(0.02)
    file.write_text(file.read_text().replace(old, new))


def ninja(repo, install=("*.so",)):
    subprocess.run(["ninja", "-j1", "-k0"], cwd=repo / "build", capture_output=True)
    for pattern in install:
        for file in (repo / "build").glob(pattern):
            shutil.copy(file, repo / "fastunits")


@pytest.fixture
def two_libraries(repo, cli):
    write(repo / "csrc" / "other.c", "int other = 1;\n")
    write(repo / "after-compiling", "")
    commit(repo, "two")
    write(repo / "build" / "build.ninja", NINJA)
    ninja(repo)
    before = state_of(repo)
    assert (cli("snapshot")[0], state_of(repo)) == (0, before)
    return repo


@needs_ninja
def test_a_build_that_failed_after_linking_one_library_is_refused(two_libraries, cli):
    edit((repo := two_libraries) / SOURCE, "ROWS = 20", "ROWS = oops")
    edit(repo / "csrc" / "other.c", "1", "2")
    ninja(repo)
    assert f"`{SOURCE}` changed since" in cli("snapshot")[2]
    edit(repo / SOURCE, "oops", "33")
    ninja(repo, install=["libother.so"])
    assert f"`build/_native{SUFFIX}` changed since" in cli("snapshot")[2]
    ninja(repo)
    assert rows(repo, "two", "WORKTREE") == [("snapshot", 20), ("current", 33)]


@needs_ninja
def test_a_source_that_was_saved_while_it_was_compiled_is_refused(two_libraries, cli):
    edit((repo := two_libraries) / SOURCE, "ROWS = 20", "ROWS = 30")
    save = f"sleep 0.3; sed -i.old s/=\\ 30/=\\ 40/ ../{SOURCE}; sleep 0.1; touch native.c.o"
    write(repo / "after-compiling", save)
    ninja(repo)
    with pytest.raises(InputError, match=rf"`{SOURCE}` changed since"):
        rows(repo, "two", "WORKTREE")


@needs_ninja
def test_new_flags_that_were_not_built_are_refused(two_libraries, cli):
    os.utime(two_libraries / MODULE)
    edit(two_libraries / "build" / "build.ninja", "-O2", "-O1")
    assert "`build/native.c.o`" in cli("snapshot")[2]


def test_a_module_may_have_the_name_of_one_of_torchs(repo, stub_torch):
    build(repo)
    shutil.copy(repo / MODULE, repo / "fastunits" / f"_C{SUFFIX}")
    found = resolver(repo)
    assert prepare(found, found.resolve("base")).provenance.has_own_binaries


def test_the_steps_stash_an_edit_in_the_submodule_that_has_it(repo):
    write((module := repo / "third party") / "a.h", "")
    git(module, "init", "-q")
    commit(module, "first")
    commit(repo, "with-module")
    write(module / "a.h", "int edited;")
    build(repo)
    with pytest.raises(InputError) as refusal:
        rows(repo, "HEAD", "WORKTREE")
    stashes = [line.strip() for line in str(refusal.value).splitlines() if " stash " in line]
    assert [line.partition(" stash")[0] for line in stashes] == ["git -C 'third party'"] * 2


def test_a_header_that_setuptools_did_not_compile_again_is_refused(repo, cli):
    write(repo / "csrc" / "rows.h", "enum { ROWS = 20 };\n")
    edit(repo / SOURCE, "enum { ROWS = 20 };", '#include "rows.h"')
    build_with_setuptools(repo)
    edit(repo / "csrc" / "rows.h", "20", "30")
    time.sleep(0.02)
    os.utime(repo / MODULE)
    assert "`csrc/rows.h` changed since" in cli("snapshot")[2]
    build_with_setuptools(repo)
    assert cli("snapshot")[0] == 0


def test_without_records_every_extension_must_be_newer_than_the_edit(repo, cli):
    build(repo)
    shutil.copy(repo / MODULE, repo / "fastunits" / "_second.abi3.so")
    edit(repo / SOURCE, "ROWS = 20", "ROWS = 30")
    build(repo)
    assert f"`{SOURCE}` changed since" in cli("snapshot")[2]


def test_builds_with_other_options_are_refused_unless_the_change_sets_those(repo, cli):
    build(repo, flags=["-g"])
    cli("snapshot")
    build(repo, "slow-c", ["-g", "-O0"])
    with pytest.raises(InputError, match=r"different options.*optimization.*`-O2` and `-O0`"):
        rows(repo, "base", "slow-c")
    build(repo, "slow-flags", ["-g", "-O0"])
    assert rows(repo, "base", "slow-flags") == [("snapshot", 20), ("current", 20)]


@needs_ninja
def test_an_option_in_the_cache_of_cmake_counts_too(two_libraries, cli):
    write((repo := two_libraries) / "build" / "CMakeCache.txt", "CMAKE_BUILD_TYPE:STRING=Release\n")
    cli("snapshot")
    edit(repo / "build" / "CMakeCache.txt", "Release", "Debug")
    edit(repo / SOURCE, "ROWS = 20", "ROWS = 30")
    ninja(repo)
    with pytest.raises(InputError, match="`CMAKE_BUILD_TYPE`, which is `Release` and `Debug`"):
        rows(repo, "two", "WORKTREE")


def test_a_binary_that_git_does_not_ignore_is_still_the_build(repo, cli):
    write(repo / ".gitignore", "")
    commit(repo, "ignores-nothing")
    build(repo)
    assert cli("snapshot")[0] == 0
    edit(repo / SOURCE, "ROWS = 20", "ROWS = 30")
    build(repo)
    assert rows(repo, "HEAD", "WORKTREE") == [("snapshot", 20), ("current", 30)]


def test_a_generated_module_is_kept_if_installed_and_refused_if_it_could_be_an_edit(
    repo, tmp_path, stub_torch, monkeypatch
):
    optional = "try:\n    from ._made import tables\nexcept ImportError:\n    pass\n"
    write(repo / "fastunits" / "gone.py", "")
    commit(repo, "with-gone")
    git(repo, "rm", "-q", "fastunits/gone.py")
    write(repo / "fastunits" / "__init__.py", optional + "def later():\n    from . import gone\n")
    commit(repo, "generates")
    site = shutil.copytree(repo / "fastunits", tmp_path / "site-packages" / "fastunits")
    for name in ("_made/__init__.py", "_made/tables.py", "gone.py", "of_a_later_release.py"):
        write(site / name, "")
    monkeypatch.setenv("PYTHONPATH", str(site.parent), prepend=os.pathsep)
    folder = prepare(found := resolver(repo), found.resolve("HEAD")).launcher.pinned["fastunits"]
    assert sorted(os.listdir(folder / "fastunits")) == ["__init__.py", "_made"]

    shutil.move(site / "_made", repo / "fastunits")
    shutil.rmtree(site)
    locate.cache_clear()
    with pytest.raises(InputError, match=r"_made/__init__\.py.* neither tracks nor ignores"):
        prepare(found := resolver(repo), found.resolve("HEAD"))


def test_a_library_that_the_search_path_replaces_is_refused(
    repo, tmp_path, stub_torch, monkeypatch
):
    for number, folder in enumerate((repo / "fastunits", tmp_path)):
        command = ["cc", "-shared", "-xc", "-", "-o", folder / "libhelper.so"]
        subprocess.run(command, input=b"int helper = %d;" % number, check=True)
    linked = "-Lfastunits -Wl,--no-as-needed,--enable-new-dtags -lhelper '-Wl,-rpath,$ORIGIN'"
    subprocess.run(f"{COMPILE} {linked}", shell=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"loads `libhelper\.so` from .*LD_LIBRARY_PATH"):
        prepare(found := resolver(repo), found.resolve("base"))
