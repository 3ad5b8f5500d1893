"""Unkind machines. The cache's faults are in test_overlay.py."""

import fcntl
import json
import os
import pty
import re
import resource
import signal
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from dispatchbench.asv_plugin import hooks
from dispatchbench.base.errors import InputError
from dispatchbench.base.storage import write_text
from validation.torch_repo import git
from validation.workspace import PROJECT, Workspace

from .checkouts import library
from .reports import method

ACCENTED = "d\xe9j\xe0 vu"
ASCII_ONLY = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
OWN = ("--package", "meters", "--cases", "cases.py", "-b", "add/meters/cpu", "--quick")


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def no_room():
    """Files can be made but not filled, as on a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.long
@pytest.mark.slow
def test_the_manuals_library_with_accents_an_ascii_locale_and_a_closed_pipe(
    tmp_path, cache, closed_pipe
):
    home = tmp_path / ACCENTED
    repo, workspace = library(home / "lib"), Workspace(home, None, cache)
    workspace.environ.update(ASCII_ONLY, TMPDIR=str(home))
    manual = (PROJECT / "docs" / "measure-your-library.md").read_text()
    (command,) = re.findall(r"^dispatchbench compare .*--cases.*", manual, re.MULTILINE)
    git(repo, "branch", "caf\xe9")
    words = command.replace("main...", "caf\xe9 ").split()
    # The plain tensors' cases would need process pairs of their own.
    words += ["-b", "^(add|mul|shape)/meters/cpu"]
    done = workspace.run(*words, "--quick", "--out", home / "out", cwd=repo, stdout=closed_pipe)
    assert (done.returncode, "Traceback" in done.stderr) == (141, False)

    document = json.loads((home / "out" / "report.json").read_text())
    slower = [case for case in document["cases"] if case["verdict"] == "slower"]
    assert {f"{call}/meters/cpu" for call in ("add", "mul", "shape")} <= {c["id"] for c in slower}
    (profiled,) = (case for case in slower if "frames" in case)
    assert profiled["frames"][0]["name"] == method("Meters.__torch_function__ (meters/__init__.py)")
    assert document["warnings"] == []
    summary = (home / "out" / "summary.md").read_text(encoding="utf-8")
    assert ("--cases cases.py" in summary, str(home) in summary) == (True, False)
    assert list(home.glob("out/*/flamegraph.svg"))

    done = workspace.run("dispatchbench", "report", home / "out" / "report.json")
    assert done.returncode == 1
    assert method("Meters.__torch_function__") in done.stdout
    assert r"caf\xe9" in done.stdout


@pytest.mark.usefixtures("stub_torch")
def test_a_cache_with_accents_serves_asv_in_an_ascii_locale(tmp_path, stub_cache):
    home = tmp_path / ACCENTED
    repo, workspace = library(home / "lib"), Workspace(home, None)
    (home / "cache").mkdir()
    (home / "cache" / "bytecode").symlink_to(stub_cache / "bytecode")
    (stub_cache / "bytecode").mkdir(exist_ok=True)
    workspace.environ.update(ASCII_ONLY)
    workspace.run("dispatchbench", "init", *OWN[:4], cwd=repo, check=True)
    workspace.environ["DISPATCHBENCH_ALLOW_UNPROVEN"] = "1"
    workspace.run("asv", "continuous", "main", "WORKTREE", *OWN[4:], cwd=repo, check=True)
    done = workspace.run("dispatchbench", "report", "main", "WORKTREE", "--format=json", cwd=repo)
    assert [case["head_rounds"] for case in json.loads(done.stdout)["cases"]] == [1]


def test_output_that_cannot_be_delivered_is_no_traceback(workspace, closed_pipe):
    (workspace.folder / "a").write_text("f 1\n")
    diff = ("dispatchbench", "diff", "a", "a")
    done = workspace.run(*diff, stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (141, "")
    assert workspace.run(*diff, stdout=closed_pipe, stderr=closed_pipe).returncode == 141
    with open("/dev/full", "w") as full:
        done = workspace.run(*diff, stdout=full)
    assert (done.returncode, done.stderr) == (2, "dispatchbench: No space left on device.\n")


# Nothing can be made in /proc, even by root.
@pytest.mark.parametrize(("out", "limit"), [("/proc", None), ("out", no_room)])
def test_an_output_folder_that_is_read_only_or_full_is_noticed_first(workspace, out, limit):
    command = ("dispatchbench", "compare", "base", "noop", "--out", out)
    done = workspace.run(*command, preexec_fn=limit)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"dispatchbench: Cannot write `{out}/")


def test_asv_notices_first_that_it_could_not_keep_its_results(workspace):
    (workspace.folder / ".asv").symlink_to("/proc")
    done = workspace.run("asv", "continuous", "base", "noop", stderr=subprocess.STDOUT)
    assert (done.returncode, "Cannot write" in done.stdout) == (2, True)
    assert "Discovering" not in done.stdout


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(monkeypatch):
    def half_of_it(path, *_):
        with open(path, "w") as file:
            file.write("half")
        raise OSError(28, "No space left on device")

    kept = Path("kept.json")
    kept.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", half_of_it)
    with pytest.raises(InputError, match="No space left"):
        write_text(kept, "new")
    with pytest.raises(InputError, match="No space left"):
        hooks._write_whole(half_of_it, str(kept), {})
    assert (os.listdir(), kept.read_text()) == (["kept.json"], "old")


@pytest.mark.usefixtures("stub_torch")
def test_damaged_cache_entries_are_made_again(tmp_path, stub_site):
    repo, workspace = library(tmp_path / "lib"), Workspace(tmp_path / "home", None)
    workspace.environ["PYTHONPATH"] = str(stub_site)
    command = ("dispatchbench", "compare", "main", "WORKTREE", *OWN, "--max-time=0.1")
    command += ("--allow-unproven",)
    workspace.run(*command, cwd=repo, check=True)
    cache = workspace.folder / "cache"
    names = ("_tensor.*.pyc", "functional.*.pyc", "socket.*.pyc", "*.calibration")
    sound = {file: file.read_bytes() for name in names for file in cache.rglob(name)}
    for number, (file, data) in enumerate(sound.items()):
        half = len(data) // 2
        file.write_bytes(data[:half] + bytes(len(data) - half) * (number % 2))
    workspace.run(*command, cwd=repo, check=True)
    assert len(sound) >= len(names)
    assert not any(file.read_bytes().endswith(bytes(50)) for file in sound)


@pytest.mark.parametrize("program", ["dispatchbench compare", "asv continuous"])
def test_a_lost_terminal_keeps_what_was_measured(workspace, program):
    longer = ["--margin=0.001", "--max-time=600"] if "compare" in program else ["-a", "rounds=500"]
    command = [*program.split(), "base", "noop", "-b", "^add/tensor/cpu", *longer]
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(workspace.folder)
        os.execvpe(command[0], command, workspace.environ)
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    shown = b""
    while not re.search(rb"decided after [1-9]", shown):
        shown += os.read(terminal, 65536)
    os.close(terminal)
    os.kill(pid, signal.SIGHUP)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 130
    (saved,) = [*workspace.folder.rglob("report.json"), *workspace.folder.rglob("*.comparison")]
    document = json.loads(saved.read_text())
    assert (document["partial"], document["cases"][0]["head_rounds"] > 0) == (True, True)


@pytest.mark.parametrize(
    ("program", "module"),
    [
        ("dispatchbench compare", "argparse"),
        ("dispatchbench compare", "numpy._core.multiarray"),
        ("asv continuous", "dispatchbench.comparison.pipeline"),
    ],
)
def test_ctrl_c_while_the_command_is_imported_is_no_traceback(workspace, program, module):
    (workspace.folder / "sitecustomize.py").write_text(
        "import signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "class Hook:\n"
        "    def find_spec(name, *rest):\n"
        f"        if name == {module!r}: signal.raise_signal(signal.SIGINT)\n"
        "sys.meta_path.insert(0, Hook)\n"
    )
    workspace.environ["PYTHONPATH"] = str(workspace.folder)
    done = workspace.run(*program.split(), "base", "noop")
    assert done.returncode in (130, -signal.SIGINT)
    assert done.stderr == "dispatchbench: interrupted\n"
