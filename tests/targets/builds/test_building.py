"""`--build`: real builds in a scratch copy."""

import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.targets.builds import snapshots
from dispatchbench.targets.builds.store import store_dir
from validation.native_repo import BUILD, SOURCE
from validation.torch_repo import commit, git, write
from validation.workspace import PROJECT

from ...checkouts import snapshot as state_of
from ...processes import eventually, running
from .library import COMPILE, build, rows

pytestmark = pytest.mark.slow


def test_only_a_missing_side_is_built_once_and_the_checkout_is_left_alone(repo, tmp_path, capsys):
    build(repo)
    before, command = state_of(repo), f"echo compiling; echo >> '{tmp_path}/builds'; {COMPILE}"
    for _ in range(2):
        assert rows(repo, "base", "slow-c", command=command) == [("current", 20), ("snapshot", 400)]
    assert ((tmp_path / "builds").read_text(), state_of(repo)) == ("\n", before)
    (log,) = store_dir().glob("logs/*")
    assert (log.read_text(), str(log) in capsys.readouterr().err) == ("compiling\n", True)
    assert not list(store_dir().glob("scratch/*/*"))


def test_the_working_tree_is_built_with_its_edits_in_a_repository_that_has_the_tags(repo):
    write(repo / "csrc" / "rows.h", "#define COUNT 55\n")
    source = (repo / SOURCE).read_text().replace("ROWS = 20", "ROWS = COUNT")
    write(repo / SOURCE, f'#include "rows.h"\n{source}')
    command = f'test "$(git describe --tags)" = base && {BUILD}'
    assert rows(repo, "main", "WORKTREE", command=command) == [("snapshot", 20), ("snapshot", 55)]


@pytest.mark.parametrize(
    "command",
    [
        "pip install --no-index --no-build-isolation .",
        "python -m pip install --no-index --no-build-isolation --editable .",
        f"'{sys.executable}' -c 'import sys; assert \"scratch\" in sys.prefix' && {COMPILE}",
    ],
)
def test_a_build_installs_into_a_scratch_environment(repo, command):
    site = Path(sysconfig.get_path("purelib"))
    before = set(site.iterdir())
    assert rows(repo, "slow-c", command=command) == [("snapshot", 400)]
    assert set(site.iterdir()) == before


def test_a_submodule_is_built_at_each_sides_commit_and_with_its_edits(repo):
    module = repo / "vendor"
    write(repo / SOURCE, '#include "../vendor/rows.h"\n' + (repo / SOURCE).read_text())
    write(repo / SOURCE, (repo / SOURCE).read_text().replace("ROWS = 20", "ROWS = COUNT"))
    module.mkdir()
    git(module, "init", "-q", "-b", "main")
    for number in (1, 2):
        write(module / "rows.h", f"#define COUNT {number}\n")
        commit(module, f"v{number}")
        commit(repo, f"uses-{number}")
    for edited in (3, 4):
        write(module / "rows.h", f"#define COUNT {edited}\n")
        assert [n for _, n in rows(repo, "uses-1", "WORKTREE", command=COMPILE)] == [1, edited]


@pytest.mark.parametrize(
    ("ref", "command", "words"),
    [
        ("broken-c", BUILD, r"(?s)exited with status 1.*log is.*planted failure"),
        ("slow-c", f"{COMPILE} && exit 3", "exited with status 3"),
        ("slow-c", "no-such-compiler", "not found"),
        ("slow-c", "python setup.py -q build_ext", "left no binaries"),
    ],
)
def test_a_failed_build_keeps_its_log_and_nothing_else(repo, ref, command, words):
    with pytest.raises(InputError, match=words):
        rows(repo, ref, command=command)
    assert (snapshots.stored(), len(list(store_dir().glob("logs/*")))) == ([], 1)
    assert not list(store_dir().rglob("*.so"))


def test_a_store_that_cannot_be_written_is_named(repo, tmp_path, monkeypatch):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("DISPATCHBENCH_SNAPSHOTS", str(tmp_path / "a-file"))
    with pytest.raises(InputError, match=r"Cannot build `base`.*DISPATCHBENCH_SNAPSHOTS"):
        rows(repo, "base", command=COMPILE)


def _building(repo, command):
    script = "import sys, pathlib; from tests.targets.builds.library import rows\n"
    script += "from dispatchbench.base.signals import interruptible\n"
    script += "with interruptible(): "  # Every command runs in this.
    script += "print(rows(pathlib.Path(sys.argv[1]), 'slow-c', command=sys.argv[2]))"
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", script, repo, command], cwd=PROJECT, **pipes)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_build_that_is_stopped_leaves_no_snapshot_and_can_be_repeated(repo, tmp_path, stop):
    with _building(repo, f"{COMPILE}; touch '{tmp_path}/built'; sleep 1000") as run:
        eventually((tmp_path / "built").exists)
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(stop)
        run.communicate()
    eventually(lambda: not running(children))
    assert snapshots.stored() == []
    assert rows(repo, "slow-c", command=COMPILE) == [("snapshot", 400)]


def test_two_runs_at_once_build_a_side_once(repo, tmp_path):
    command = (
        f"echo >> '{tmp_path}/builds'; until [ -e '{tmp_path}/go' ]; do sleep 0.1; done; {COMPILE}"
    )
    with _building(repo, command) as first:
        eventually((tmp_path / "builds").exists)
        with _building(repo, command) as second:
            assert b"Waiting for another build" in second.stderr.readline()
            (tmp_path / "go").touch()
            assert [run.communicate()[0] for run in (first, second)] == [
                b"[('snapshot', 400)]\n"
            ] * 2
    assert (tmp_path / "builds").read_text() == "\n"
