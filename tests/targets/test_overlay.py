"""What an overlay holds and what a process then imports, on a package small enough to read."""

import os
import stat
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.targets import overlay, overlay_cache
from dispatchbench.targets.git.checkout import Checkout
from dispatchbench.targets.installation import Installation
from dispatchbench.targets.resolve import Resolver
from dispatchbench.workers.launcher import Launcher
from validation.torch_repo import commit, git, write
from validation.workspace import PROJECT

from ..checkouts import snapshot

SOURCES = {
    "__init__.py": "ORIGIN = 'base'",
    "kernel.jinja": "base",
    "lib/libshm/core.cpp": "",
    "nn/__init__.py": "",
}
BUILT = {
    **dict.fromkeys(SOURCES, "ORIGIN = 'installed'"),
    "_C.so": "",
    "lib/libtorch.so": "",
    "version.py": "",
    "nn/generated.py": "",
    "nn/deleted.py": "",
    "gone/__init__.py": "",
    "deleted.jinja": "",
}


@pytest.fixture
def repo(tmp_path, stub_cache, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_CACHE", str(stub_cache))
    repo = tmp_path / "repo"
    for name, text in SOURCES.items():
        write(repo / "torch" / name, text)
    write(repo / ".gitignore", "generated.py\n")
    write(repo / ".gitattributes", "*.jinja export-ignore\n")
    git(repo, "init", "-q", "-b", "main")
    commit(repo, "base")
    return repo


@pytest.fixture
def wheel(tmp_path):
    for name, text in BUILT.items():
        write(tmp_path / "site" / "torch" / name, text)
    return tmp_path / "site" / "torch"


def create_overlay(repo, name, *installed):
    resolver = Resolver(Checkout.open(repo), "torch")
    tree, prefix = resolver.tree(resolver.resolve(name))
    return overlay.create_overlay(
        resolver.checkout, tree, prefix, Installation("torch", "1", installed)
    )


def files(folder):
    walk = os.walk(folder / "torch", followlinks=True)
    return {
        Path(parent, name).relative_to(folder / "torch").as_posix(): Path(parent, name).read_text()
        for parent, _, names in walk
        for name in names
    }


def test_the_wheel_lends_only_what_its_build_made(repo, wheel):
    laid = create_overlay(repo, "base", wheel)
    held = files(laid)
    assert BUILT.keys() - held.keys() == {"nn/deleted.py", "gone/__init__.py", "deleted.jinja"}
    assert (held["__init__.py"], held["kernel.jinja"]) == ("ORIGIN = 'base'", "base")
    assert (laid / "torch" / "lib").readlink() == wheel / "lib"


def test_libraries_beside_the_package_are_lent_too(repo, wheel):
    write(wheel.with_name("torch.libs") / "libgomp.so", "")
    assert (create_overlay(repo, "base", wheel) / "torch.libs" / "libgomp.so").exists()


def test_an_in_tree_build_leaks_nothing_of_the_head_into_the_base(repo):
    write(repo / "torch" / "added.py", "")
    write(repo / "torch" / "added.yaml", "")
    commit(repo, "head")
    for name in ("_C.so", "lib/libtorch.so", "version.py", "not_yet_added.py"):
        write(repo / "torch" / name, "")
    assert files(create_overlay(repo, "base", repo / "torch")).keys() == {
        *SOURCES,
        "_C.so",
        "lib/libtorch.so",
        "version.py",
    }


def test_a_library_that_writes_beside_itself_does_not_write_to_the_checkout(repo):
    write(repo / "lib" / "__init__.py", "import torch")
    write(repo / ".gitignore", "build/\nnative/\n")
    commit(repo, "library")
    for name in ("native/kernel.so", "build/build.ninja", "build/on_demand.so"):
        write(repo / "lib" / name, "")
    resolver = Resolver(Checkout.open(repo), "lib")
    tree, prefix = resolver.tree(resolver.resolve("library"))
    installed = Installation("lib", None, (repo / "lib",))
    laid = overlay.create_overlay(resolver.checkout, tree, prefix, installed) / "lib"
    write(laid / "native" / "lock", "")
    assert (laid / "native" / "kernel.so").exists()
    assert not (repo / "lib" / "native" / "lock").exists()
    assert not (laid / "build").exists()


def test_binaries_installed_apart_from_editable_sources_are_found(repo, wheel):
    laid = create_overlay(repo, "base", repo / "torch", wheel)
    assert (laid / "torch" / "_C.so").readlink() == wheel / "_C.so"
    assert (laid / "torch" / "lib").readlink() == wheel / "lib"


def test_a_folder_linked_into_the_checkout_is_lent(repo, wheel):
    (repo / "torch" / "share").symlink_to(wheel / "nn")
    assert "share/deleted.py" in files(create_overlay(repo, "base", repo / "torch"))


def test_a_tracked_link_to_a_folder_leads_to_the_commits_own_files(repo):
    (repo / "torch" / "alias").symlink_to("nn")
    commit(repo, "link")
    write(repo / "torch" / "nn" / "__init__.py", "edited")
    assert files(create_overlay(repo, "link", repo / "torch"))["alias/__init__.py"] == ""


def test_a_bare_repository_will_do(repo, wheel, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", str(repo), "bare")
    assert (
        files(create_overlay(tmp_path / "bare", "base", wheel))["__init__.py"] == "ORIGIN = 'base'"
    )


def test_worktree_is_the_edits_and_the_checkout_is_not_written_to(repo, wheel):
    write(repo / "torch" / "__init__.py", "edited")
    write(repo / "torch" / "new \u00e9.py", "new")
    write(repo / "torch" / "generated.py", "ignored")
    (repo / "torch" / "nn" / "__init__.py").unlink()
    # Unchanged but touched, which tempts git to refresh its index.
    os.utime(repo / "torch" / "kernel.jinja", (0, 0))
    before = snapshot(repo, wheel)
    held = files(create_overlay(repo, "WORKTREE", wheel))
    assert (held["__init__.py"], held["new \u00e9.py"]) == ("edited", "new")
    assert not {"nn/__init__.py", "generated.py"} & held.keys()
    assert snapshot(repo, wheel) == before


def test_a_damaged_overlay_is_made_again(repo, wheel):
    (create_overlay(repo, "base", wheel) / "torch" / "__init__.py").write_text("damaged")
    assert files(create_overlay(repo, "base", wheel))["__init__.py"] == "ORIGIN = 'base'"


@pytest.fixture
def earlier(repo, wheel, monkeypatch):
    """The base's overlay, alone in its cache, after an edit that makes the next one differ."""
    monkeypatch.setenv("DISPATCHBENCH_CACHE", "own-cache")
    write(repo / "torch" / "__init__.py", "edited")
    return create_overlay(repo, "base", wheel)


def test_git_is_not_asked_for_a_file_that_an_earlier_overlay_has(repo, wheel, earlier):
    blob = Checkout.open(repo).output("rev-parse", "base:torch/kernel.jinja")
    (repo / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    held = files(create_overlay(repo, "WORKTREE", wheel))
    assert held == {**files(earlier), "__init__.py": "edited"}


def test_damage_to_an_earlier_overlay_is_not_passed_on(repo, wheel, earlier):
    expected = {**files(earlier), "__init__.py": "edited"}
    _damage_in_place(earlier / "torch" / "kernel.jinja")
    (earlier / "torch" / "nn" / "__init__.py").unlink()
    write(earlier / "torch" / "stray.py", "")
    assert files(create_overlay(repo, "WORKTREE", wheel)) == expected


def test_a_write_to_one_overlay_does_not_reach_another(repo, wheel, earlier):
    (create_overlay(repo, "WORKTREE", wheel) / "torch" / "kernel.jinja").write_text("written")
    assert files(earlier)["kernel.jinja"] == "base"


def test_a_copied_file_has_the_mode_of_its_own_commit(repo, wheel, earlier):
    (repo / "torch" / "kernel.jinja").chmod(0o755)
    laid = create_overlay(repo, "WORKTREE", wheel)
    modes = [(each / "torch" / "kernel.jinja").stat().st_mode & 0o100 for each in (earlier, laid)]
    assert modes == [0, 0o100]


def test_a_cache_without_hard_links_will_do(repo, wheel, earlier, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    write(overlay_cache.bytecode_of(earlier) / "torch" / "nn" / "__init__.pyc", "")
    monkeypatch.setattr(os, "link", refuse)
    assert files(create_overlay(repo, "WORKTREE", wheel))["__init__.py"] == "edited"


def test_bytecode_is_inherited_past_an_overlay_that_was_hardly_imported(repo, wheel, earlier):
    second = create_overlay(repo, "WORKTREE", wheel)
    for laid, names in ((earlier, "ab"), (second, "c")):
        for name in names:
            write(overlay_cache.bytecode_of(laid) / "torch" / f"{name}.pyc", "")
    write(repo / "torch" / "__init__.py", "edited again")
    inherited = overlay_cache.bytecode_of(create_overlay(repo, "WORKTREE", wheel)) / "torch"
    assert sorted(os.listdir(inherited)) == ["a.pyc", "b.pyc"]


def test_a_new_overlay_compiles_only_what_changed_and_runs_its_own_code(repo, wheel, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_CACHE", "own-cache")
    write(repo / "torch" / "nn" / "__init__.py", "def f(): pass")
    script = Path("script.py").resolve()
    script.write_text("import torch.nn; print(torch.ORIGIN, torch.nn.f.__code__.co_filename)")

    def run(origin):
        """Return the inode of each module's bytecode, after importing a new overlay."""
        write(repo / "torch" / "__init__.py", f"ORIGIN = {origin!r}")
        folder = create_overlay(repo, "WORKTREE", wheel)
        launcher = Launcher(Path(sys.executable), {"torch": folder})
        command, environ = launcher.command([str(script)]), launcher.environ(os.environ)
        printed = subprocess.check_output(command, env=environ, text=True)
        assert printed == f"{origin} {folder / 'torch' / 'nn' / '__init__.py'}\n"
        compiled = Path("own-cache").glob(f"bytecode/**/{folder.name}/**/*.pyc")
        return {file.parent.name: file.stat().st_ino for file in compiled}

    # The two sources are equally long, so only their times tell Python that they differ.
    first, second = run("one"), run("two")
    assert (first["nn"] == second["nn"], first["torch"] == second["torch"]) == (True, False)
    assert run("one") == first


def test_old_overlays_are_dropped_without_harm_to_what_they_link_to(repo, wheel, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_CACHE", "own-cache")
    laid = []
    for number in range(13):
        write(repo / "torch" / "__init__.py", str(number))
        laid.append(create_overlay(repo, "WORKTREE", wheel))
        os.utime(laid[-1], (number, number))
    assert [folder.exists() for folder in laid] == [False] * 3 + [True] * 10
    assert files(wheel.parent) == BUILT


@pytest.fixture
def surplus(earlier, monkeypatch):
    """An overlay that the next one pushes out."""
    monkeypatch.setattr(overlay_cache, "_KEPT_OVERLAYS", 1)
    return earlier


def push_out(surplus, repo, wheel):
    os.utime(surplus, (0, 0))
    laid = create_overlay(repo, "WORKTREE", wheel)
    assert list(laid.parent.iterdir()) == [laid]
    return laid


def test_a_surplus_overlay_becomes_the_new_one(repo, wheel, surplus):
    expected = {**files(surplus), "__init__.py": "edited"}
    with (surplus / "torch" / "kernel.jinja").open() as same:
        laid = push_out(surplus, repo, wheel)
        assert os.path.samestat(os.fstat(same.fileno()), (laid / "torch" / "kernel.jinja").stat())
    assert files(laid) == expected
    assert files(wheel.parent) == BUILT


def _damage_in_place(file):
    before = file.stat()
    file.write_text("BASE")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "use",
    [
        _damage_in_place,
        lambda file: file.chmod(0o755),
        lambda file: file.touch(),
        lambda file: os.link(file, "elsewhere"),
        lambda file: file.symlink_to(file.rename(Path("elsewhere").resolve())),
        lambda file: (file.unlink(), write(file / "inside", "")),
        lambda file: write(file.with_name("stray") / "deep" / "module.py", ""),
        lambda file: file.with_name("link").symlink_to(Path("site").resolve()),
    ],
    ids=["content", "mode", "time", "hard link", "symlink", "folder", "stray", "stray link"],
)
def test_nothing_that_was_done_to_a_surplus_overlay_is_inherited(
    repo, wheel, surplus, use, monkeypatch
):
    def state(top):
        found = {path.relative_to(top): path.lstat() for path in top.rglob("*")}
        own = {path: s for path, s in found.items() if stat.S_ISREG(s.st_mode)}
        return (
            {*found},
            {p: (s.st_mode, s.st_mtime, s.st_nlink) for p, s in own.items()},
            files(top),
        )

    use(surplus / "torch" / "kernel.jinja")
    recycled = push_out(surplus, repo, wheel)
    monkeypatch.setenv("DISPATCHBENCH_CACHE", "empty-cache")
    assert state(recycled) == state(create_overlay(repo, "WORKTREE", wheel))
    assert files(wheel.parent) == BUILT


def test_an_overlay_that_was_used_lately_is_not_taken(repo, wheel, surplus):
    before = files(surplus)
    create_overlay(repo, "WORKTREE", wheel)
    assert files(surplus) == before


def test_what_is_dropped_is_deleted_even_if_an_earlier_run_left_it(repo, wheel, surplus):
    create_overlay(repo, "WORKTREE", wheel)
    write(Path("own-cache/discarded/left/file"), "")
    write(overlay_cache.bytecode_of(surplus) / "torch" / "module.pyc", "")
    os.utime(surplus, (0, 0))
    create_overlay(repo, "WORKTREE", wheel)
    deadline = time.monotonic() + 60
    while os.listdir("own-cache/discarded") and time.monotonic() < deadline:
        time.sleep(0.01)
    assert os.listdir("own-cache/discarded") == []
    assert (surplus.exists(), overlay_cache.bytecode_of(surplus).exists()) == (False, False)
    assert files(wheel.parent) == BUILT


def test_the_cache_is_bounded_however_new_its_overlays_are(repo, wheel, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_CACHE", "own-cache")
    for number in range(33):
        write(repo / "torch" / "__init__.py", str(number))
        last = create_overlay(repo, "WORKTREE", wheel)
    assert (len(list(last.parent.iterdir())), last.exists()) == (30, True)


LAY = """
import os, signal, sys, time
from pathlib import Path
from dispatchbench.targets import overlay
from tests.targets.test_overlay import create_overlay
made, write = [], overlay._write
def midway(*file):
    made.append(file)
    if len(made) == 2:
        print("midway", flush=True)
        input()
    write(*file)
overlay._write = midway
print(create_overlay(Path(sys.argv[1]), "base", Path(sys.argv[2])))
"""


def preparing(repo, wheel):
    """A process that has laid one file of the commit, and waits for a line to go on."""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    command = [sys.executable, "-c", LAY, repo, wheel]
    process = subprocess.Popen(command, cwd=PROJECT, text=True, **pipes)
    assert process.stdout.readline() == "midway\n"
    return process


@pytest.mark.slow
def test_two_runs_that_prepare_one_commit_at_once_share_it(repo, wheel, monkeypatch, tmp_path):
    monkeypatch.setenv("DISPATCHBENCH_CACHE", str(tmp_path / "own-cache"))
    first, second = preparing(repo, wheel), preparing(repo, wheel)
    laid = Path(first.communicate("\n")[0].strip())
    in_use = (laid / "torch" / "__init__.py").stat().st_ino
    assert second.communicate("\n")[0].strip() == str(laid)
    assert (laid / "torch" / "__init__.py").stat().st_ino == in_use
    assert list(laid.parent.iterdir()) == [laid]


@pytest.mark.slow
def test_a_run_that_is_killed_while_it_prepares_can_be_repeated(repo, wheel, monkeypatch, tmp_path):
    monkeypatch.setenv("DISPATCHBENCH_CACHE", str(tmp_path / "own-cache"))
    with preparing(repo, wheel) as process:
        process.kill()
    (leftover,) = (tmp_path / "own-cache" / "overlays").iterdir()
    os.utime(leftover, (0, 0))
    laid = create_overlay(repo, "base", wheel)
    assert (laid / "torch" / "nn" / "__init__.py").exists()
    assert list(laid.parent.iterdir()) == [laid]


def test_a_cache_that_cannot_be_written_is_named(repo, wheel, monkeypatch):
    Path("a-file").touch()
    monkeypatch.setenv("DISPATCHBENCH_CACHE", "a-file")
    with pytest.raises(InputError, match="DISPATCHBENCH_CACHE"):
        create_overlay(repo, "base", wheel)


EDITABLE_HOOK = """
import sys
from importlib.util import spec_from_file_location
FILES = {{"torch": {0!r} + "/__init__.py", "torch.gone": {0!r} + "/gone/__init__.py"}}
class Finder:
    def find_spec(self, name, path=None, target=None):
        return spec_from_file_location(name, FILES[name]) if name in FILES else None
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.slow
def test_an_overlay_beats_an_editable_install_and_the_current_folder(repo, wheel, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = next((tmp_path / "env").glob("lib/python*/site-packages"))
    write(site / "hook.py", EDITABLE_HOOK.format(str(wheel)))
    write(site / "hook.pth", "import hook\n")
    write(
        tmp_path / "show.py",
        "import importlib.util, torch, asv_runner\n"
        "print(torch.ORIGIN, importlib.util.find_spec('torch.gone') is not None)",
    )

    def imported(pinned):
        launcher = Launcher(tmp_path / "env" / "bin" / "python", pinned)
        command = launcher.command([str(tmp_path / "show.py")])
        environ = launcher.environ({**os.environ, "PYTHONPATH": "."})
        return subprocess.check_output(command, env=environ, cwd=wheel.parent, text=True).split()

    before = snapshot(tmp_path / "env", wheel)
    assert imported({}) == ["installed", "True"]
    assert imported({"torch": create_overlay(repo, "base", wheel)}) == ["base", "False"]
    assert snapshot(tmp_path / "env", wheel) == before


def test_only_absolute_search_paths_are_kept_and_only_for_our_own_interpreter():
    environ = {"PYTHONPATH": os.pathsep.join([".", "", "/opt/modules"])}
    assert Launcher(Path(sys.executable)).environ(environ)["PYTHONPATH"] == "/opt/modules"
    assert "PYTHONPATH" not in Launcher(Path("/other/bin/python")).environ(environ)
