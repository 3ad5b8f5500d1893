"""Snapshots of a real C extension, and the binaries that each ref then finds."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.targets.builds import snapshots
from dispatchbench.targets.builds.store import store_dir
from dispatchbench.targets.preparer import Preparer, prepare
from dispatchbench.targets.provenance import pair_notices, same_binaries
from validation.native_repo import SOURCE
from validation.torch_repo import commit, git, write
from validation.workspace import Workspace

from ...checkouts import snapshot as state_of
from .library import COMPILE, MODULE, build, build_with_setuptools, resolver, rows

pytestmark = pytest.mark.slow


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def listed(cli):
    return json.loads(cli("snapshot", "--list", "--format=json")[1])["snapshots"]


def stored_binary():
    (file,) = store_dir().glob("*-*/fastunits/*.so")
    return file


def test_build_snapshot_edit_rebuild_compare(repo, cli):
    build_with_setuptools(repo)
    before = state_of(repo)
    assert cli("snapshot")[0] == 0
    assert state_of(repo) == before
    edit(repo / SOURCE, "ROWS = 20", "ROWS = 33")
    with pytest.raises(InputError, match=r"older than its native sources: `csrc/native\.c`"):
        rows(repo, "main", "WORKTREE")
    assert "`csrc/native.c` changed since" in cli("snapshot")[2]
    build_with_setuptools(repo)
    assert rows(repo, "main", "WORKTREE") == [("snapshot", 20), ("current", 33)]

    # The snapshot of an uncommitted edit serves the commit that is made of it later.
    assert "with your edits to `csrc/native.c`" in cli("snapshot")[1]
    commit(repo, "mine")
    build(repo, "slow-c")
    assert rows(repo, "noop", "mine") == [("snapshot", 20), ("snapshot", 33)]


def test_a_snapshot_survives_a_linker_that_overwrites_in_place(repo, cli):
    build(repo)
    cli("snapshot")
    next(repo.glob("fastunits/*.so")).write_bytes(b"half linked")
    git(repo, "checkout", "-q", "slow-c")
    assert rows(repo, "base") == [("snapshot", 20)]


def test_a_stale_build_is_refused_without_any_snapshot(repo, cli):
    build(repo)
    git(repo, "checkout", "-q", "slow-c")
    status, _, error = cli("snapshot")
    assert (status, "older than its native sources: `csrc/native.c`" in error) == (2, True)
    assert listed(cli) == []
    assert cli("snapshot", "--force")[0] == 0
    assert rows(repo, "slow-c") == [("current", 20)]
    git(repo, "checkout", "-q", "noop-c")
    assert "The files are identical to those of" in cli("snapshot", "--force")[1]


@pytest.mark.parametrize("with_snapshot", [True, False])
def test_new_flags_are_never_measured_on_the_old_binaries(repo, cli, with_snapshot):
    build_with_setuptools(repo)
    os.utime(next(repo.glob("build/lib*/*/*.so")), (n := int(os.stat(MODULE).st_mtime) + 1, n))
    build_with_setuptools(repo, force=False)
    if with_snapshot:
        cli("snapshot")
    git(repo, "checkout", "-q", "slow-flags")
    os.utime("setup.py", (n + 5, n + 5))
    # setuptools does not notice new flags, and only copies the old binary into place again.
    build_with_setuptools(repo, force=False)
    with pytest.raises(
        InputError, match=r"(?s)`setup\.py` changed since.*Delete the folder `build`"
    ):
        rows(repo, "base", "slow-flags")


def test_new_flags_need_every_extension_rebuilt(repo):
    build(repo)
    git(repo, "checkout", "-q", "slow-flags")
    (module,) = repo.glob("fastunits/*.so")
    shutil.copy(module, module.with_name("_rebuilt.abi3.so"))
    with pytest.raises(InputError, match=r"`setup\.py` changed since"):
        resolver(repo).builds.snapshot_current()


def test_a_source_that_was_deleted_after_the_build_makes_it_stale(repo, cli):
    write(repo / "csrc" / "optional.h", "")
    commit(repo, "with-header")
    build(repo)
    (repo / "csrc" / "optional.h").unlink()
    assert "`csrc/optional.h` changed since" in cli("snapshot")[2]
    build(repo)
    assert cli("snapshot")[0] == 0


def test_a_commit_from_before_the_extension_gets_no_binaries(repo):
    git(repo, "rm", "-q", SOURCE)
    commit(repo, "pure")
    build(repo, "slow-c")
    for pair in (("pure", "slow-c"), ("pure", "pure")):
        found = resolver(repo)
        files = found.binaries(found.comparable_pair(*pair)[0]).installation.files
        assert ("__init__.py" in files, any(name.endswith(".so") for name in files)) == (
            True,
            False,
        )


def test_settings_do_not_matter_while_an_optional_extension_is_not_built(repo, stub_torch):
    write(repo / "fastunits" / "__init__.py", "")
    commit(repo, "optional")
    edit(repo / "setup.py", "-O2", "-O0")
    found = resolver(repo)
    base, head = Preparer(found).sides(*found.comparable_pair("optional", "WORKTREE"))
    assert same_binaries(base.provenance, head.provenance)


def test_a_rebuild_during_a_run_is_an_error(repo, stub_torch):
    build(repo)
    preparer = Preparer(found := resolver(repo))
    preparer.side(target := found.resolve("base"))
    build(repo, "slow-c")
    with pytest.raises(InputError, match="rebuilt during the run"):
        preparer.side(target)


def test_a_new_version_number_needs_no_rebuild(repo):
    build(repo)
    edit(repo / "setup.py", '"1.0"', '"2.0"')
    os.utime("setup.py", (later := os.stat("setup.py").st_mtime + 5, later))
    assert rows(repo, "new-version", "WORKTREE") == [("current", 20)] * 2
    # Whatever was reverted here may have been in the build.
    git(repo, "checkout", "setup.py")
    os.utime("setup.py", (later, later))
    assert rows(repo, "WORKTREE") == [("borrowed", 20)]


def test_switching_branches_does_not_make_a_snapshotted_build_stale(repo, cli):
    build(repo)
    cli("snapshot")
    git(repo, "checkout", "-q", "slow-c")
    git(repo, "checkout", "-q", "main")
    assert rows(repo, "WORKTREE") == [("current", 20)]


@pytest.mark.parametrize("dirty", [False, True])
def test_the_steps_in_the_refusal_work_as_printed(repo, tmp_path, dirty):
    git(repo, "checkout", "-q", "-b", "it's-mine", "slow-c")
    if dirty:
        edit(repo / SOURCE, "400", "77")
    build(repo)
    with pytest.raises(InputError, match="no snapshot of `main`") as refusal:
        rows(repo, "main", "WORKTREE")
    steps = "\n".join(re.findall(r"(?m)^    (.*)", str(refusal.value)))
    script = steps.replace("# Build as you usually do.", COMPILE)
    workspace = Workspace(tmp_path / "home", None)
    workspace.environ["DISPATCHBENCH_SNAPSHOTS"] = str(store_dir())
    identity = "git config user.name a; git config user.email a@example.invalid\n"
    workspace.run("sh", "-ec", identity + script, cwd=repo, check=True)
    assert git(repo, "branch", "--show-current") == "it's-mine"
    assert [n for _, n in rows(repo, "main", "WORKTREE")] == [20, 77 if dirty else 400]


def test_a_library_that_was_never_built_gets_the_steps(repo, stub_torch):
    found = resolver(repo)
    with pytest.raises(InputError, match=r"(?s)fails to import.*Nothing is built.*--build"):
        prepare(found, found.resolve("noop"))


def test_borrowed_binaries_are_named_and_asv_run_never_borrows_a_local_build(repo, stub_torch):
    build(repo, "slow-c")
    found = resolver(repo)
    sides = Preparer(found).sides(*found.comparable_pair("base", "noop"))
    notices = {n.code: n for n in pair_notices(*(side.provenance for side in sides))}
    assert notices["stale-binaries"].level == "warning"
    assert re.search(
        "`base` and `noop` run on .* `csrc/native.c`", notices["stale-binaries"].message
    )
    found.builds.borrows_local_build = False
    with pytest.raises(InputError, match="Cannot measure `base`"):
        found.binaries(found.resolve("base"))


def test_unchanged_files_are_shared_listed_and_removed(repo, cli):
    (repo / "fastunits" / "libbig.so").write_bytes(os.urandom(2_000_000))
    for ref in ("base", "slow-c"):
        build(repo, ref)
        cli("snapshot")
    new, old = listed(cli)
    assert (old["commit"], new["commit"]) == tuple(git(repo, "rev-parse", "base", "slow-c").split())
    assert [(s["bytes"] - s["own_bytes"]) for s in (old, new)] == [2_000_000] * 2
    assert re.search(r"2 snapshots, 2\.0\dMB in all", cli("snapshot", "--list")[1])

    assert "names no snapshot" in cli("snapshot", "--remove", old["id"], "noop-c")[2]
    assert len(listed(cli)) == 2
    assert cli("snapshot", "--remove", new["id"][:7])[0] == 0
    assert rows(repo, "base") == [("snapshot", 20)]
    assert cli("snapshot", "--remove", "base")[0] == 0
    assert listed(cli) == []


def test_a_second_snapshot_of_the_same_sources_replaces_the_first(repo, cli):
    built = []
    for flags in ([], ["-fno-inline", "-g3"]):
        build(repo, flags=flags)
        cli("snapshot")
        built.append((repo / MODULE).read_bytes())
    assert built[0] != built[1] == stored_binary().read_bytes()


def _flip_a_bit(file):
    content, status = bytearray(file.read_bytes()), file.stat()
    content[-200] ^= 1
    file.chmod(0o755)
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        _flip_a_bit,
        os.remove,
        lambda file: file.with_name("extra.py").touch(),
        lambda file: write(file.parents[1] / "manifest.json", '{"schema": 1'),
    ],
)
def test_a_damaged_snapshot_is_refused_and_can_be_made_again(repo, cli, damage):
    build(repo)
    cli("snapshot")
    build(repo, "slow-c")
    damage(stored_binary())
    for names in (["base", "slow-c"], ["base", "noop"]):
        with pytest.raises(InputError, match=r"is damaged.*--remove"):
            rows(repo, *names)
    assert cli("snapshot", "--list")[0] == 0
    assert rows(repo, "base", "slow-c", command=COMPILE) == [("snapshot", 20), ("current", 400)]


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [(OSError(errno.ENOSPC, "No space left"), 2, "No space left"), (KeyboardInterrupt, 130, "")],
)
def test_a_snapshot_that_fails_midway_leaves_nothing(repo, cli, monkeypatch, fault, status, words):
    def copy_half(source, copy):
        copy.write_bytes(b"half")
        raise fault

    build(repo)
    monkeypatch.setattr(shutil, "copyfile", copy_half)
    done = cli("snapshot")
    assert (done[0], words in done[2], listed(cli)) == (status, True, [])
    assert not list(store_dir().rglob("*.so"))


def test_a_rebuild_during_the_copy_is_noticed(repo, cli, monkeypatch):
    build(repo)
    copy = shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda a, b: (copy(a, b), a.write_bytes(b"new")))
    assert ("changed while they were copied" in cli("snapshot")[2], listed(cli)) == (True, [])


def test_runs_share_the_store_and_none_removes_what_another_uses(repo, cli):
    build(repo)
    command = [sys.executable, "-m", "dispatchbench", "snapshot"]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert ([run.wait() for run in runs], len(listed(cli))) == ([0] * 3, 1)
    snapshots.stored()[0].use()
    removal = subprocess.run([*command, "--remove", "all"], capture_output=True, text=True)
    assert (removal.returncode, "Another run is using" in removal.stderr) == (2, True)
    assert snapshots.stored()[0].damaged_files() == []


def test_a_snapshot_that_loads_the_current_build_is_refused(repo, cli, stub_torch):
    helper = repo / "fastunits" / "libhelper.so"
    subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", helper], check=True)
    linked = "-Wl,--no-as-needed", str(helper)
    build(repo, flags=linked)
    cli("snapshot")
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", helper], input=b"int new;", check=True)
    build(repo, "slow-c", linked)
    found = resolver(repo)
    with pytest.raises(InputError, match=r"loads `libhelper\.so` from the current build"):
        prepare(found, found.resolve("base"))


def test_there_is_nothing_to_keep_before_a_build_or_outside_a_checkout(repo, cli, monkeypatch):
    assert "has no binaries" in cli("snapshot")[2]
    monkeypatch.chdir(repo.parent)
    assert "not in a git checkout" in cli("snapshot")[2]
