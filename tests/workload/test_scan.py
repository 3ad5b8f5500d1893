import json
import runpy
import signal
import subprocess
import sys

import pytest
import torch

from validation.workspace import PROJECT

WORKLOADS = PROJECT / "examples" / "workloads"
HOT = """
import sys, torch
class Sub(torch.Tensor): pass
x = torch.ones(2).as_subclass(Sub)
for _ in range(150): x = x + x
"""


@pytest.fixture
def start(tmp_path):
    def start(source, *flags, arguments=(), name="work \xe9.py"):
        (tmp_path / name).write_text(source, encoding="utf-8")
        command = [sys.executable, "-m", "dispatchbench", "scan", *flags, name, *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, encoding="utf-8", **pipes)

    return start


@pytest.fixture
def scan(start):
    def scan(*arguments, stdin="", **options):
        process = start(*arguments, **options)
        out, err = process.communicate(stdin)
        return process.returncode, out, err

    return scan


@pytest.mark.slow
def test_the_script_runs_as_under_python_and_its_output_stays_out_of_the_report(scan, tmp_path):
    (tmp_path / "beside.py").write_text(HOT)
    source = """
import os, sys, threading, time
print("torch" in sys.modules, __name__, sys.argv, input(), flush=True)
import beside
os.write(1, b"written\\n")
import pickle, torch
class Late: pass
assert os.path.isabs(__file__)
list(torch.utils.data.DataLoader([1], num_workers=1))
threading.Thread(target=lambda: (time.sleep(0.2), pickle.dumps(Late()), beside.x.neg())).start()
sys.exit(0)
"""
    status, out, err = scan(source, "--format=json", arguments=["--format", "--", "x"], stdin="in")
    assert err.splitlines()[:2] == [
        "False __main__ ['work \xe9.py', '--format', '--', 'x'] in",
        "written",
    ]
    report = json.loads(out)
    assert (status, report["schema"], report["status"], report["entries"]) == (0, 1, "ok", 151)
    assert report["by_line"][0] == {"file": str(tmp_path / "beside.py"), "line": 5, "count": 150}


@pytest.mark.parametrize(
    ("ending", "last"),
    [
        ("raise ValueError('``` <b> @x')", "ValueError: ``` <b> @x"),
        ("import os; os._exit(4)", "SystemExit: 4"),
    ],
)
def test_a_script_that_fails_gets_its_report_and_its_traceback(scan, stub_torch, ending, last):
    status, out, err = scan(HOT + ending, "--format=markdown", name="a|b.py")
    assert status == 3
    assert "`Sub`, 150 calls" in out
    assert "| `a\\|b.py:5` | 150 |" in out
    assert f"{last}\n```" in out
    assert "scan_script" not in out + err


@pytest.mark.parametrize(
    ("source", "last"), [("import sys; sys.exit(5)", "SystemExit: 5"), ("def (", "SyntaxError")]
)
@pytest.mark.slow
def test_a_script_that_fails_before_torch(scan, source, last):
    status, out, _ = scan(source, "--format=json")
    assert status == 3
    assert json.loads(out)["traceback"].splitlines()[-1].startswith(last)


@pytest.mark.slow
def test_a_crash_is_named(scan):
    status, out, err = scan("import os; os.abort()")
    assert (status, out) == (3, "")
    assert "killed by signal 6" in err


def test_nothing_found_is_not_run_again(scan, stub_torch):
    status, out, err = scan(
        "import torch; print('ran', torch.ones(1) + torch.ones(1))", "--benchmark"
    )
    assert (status, err.count("ran")) == (0, 1)
    assert "nothing found" in out


@pytest.mark.slow
def test_benchmark_says_first_that_it_runs_the_script_again(scan, tmp_path):
    source = HOT + "print('output'); print(sys.gettrace() is None, file=open('runs', 'a'))"
    status, out, err = scan(source, "--benchmark", "--reruns=1")
    assert status == 0
    assert err.index("will run the script again, 1 time") < err.index("output")
    assert (tmp_path / "runs").read_text().split() == ["False", "True"]
    assert "Without the scan the workload took" in out
    assert "x as fast (" in out


def test_a_stopped_scan_reports_what_it_saw(start, stub_torch):
    process = start(HOT + "import time; print('ready', flush=True); time.sleep(600)")
    assert process.stderr.readline() == "ready\n"
    process.send_signal(signal.SIGTERM)
    out, _ = process.communicate()
    assert process.returncode == 130
    assert "`Sub`, 150 calls" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name a script"),
        (["missing.py"], "No such file"),
        (["."], "Is a directory"),
        (["--reruns=2", __file__], "needs `--benchmark`"),
        (["--python=nowhere", __file__], "Cannot start `nowhere`"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_named(cli, arguments, cause):
    status, out, err = cli("scan", *arguments)
    assert (status, out) == (2, "")
    assert cause in err


@pytest.fixture
def one_thread():
    """On a busy machine, torch's threads spend most of their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("tagged_input", "inherited-hook"),
        ("default_device", "mode-left-on"),
        ("wrapped_state", "pytree-in-dispatch"),
        ("shape_in_loop", "repeated-metadata"),
    ],
)
@pytest.mark.slow
def test_each_examples_fix_ends_its_pattern_and_keeps_its_result(name, pattern, one_thread):
    from dispatchbench import scan

    work, results, found = runpy.run_path(WORKLOADS / f"{name}.py")["work"], [], []
    for fixed in (False, True):
        with scan(format=None, torch_patterns=False) as done:
            results.append(work(fixed, steps=60))
        torch.set_default_device(None)
        found.append([each["id"] for each in done.to_json()["patterns"]])
    assert found == [[pattern], []]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "fork",
    [
        # On a busy machine, unloading torch takes long enough to look like waiting for the child.
        "atexit.register(os._exit, 0)\nif not os.fork(): linger()",
        "multiprocessing.get_context('fork').Process(target=linger).start()",
    ],
)
def test_a_child_that_outlives_the_script_does_not_hold_up_the_report(
    start, stub_torch, tmp_path, fork
):
    source = f"""{HOT}
import atexit, multiprocessing, os, time
def linger():
    for _ in range(3000):
        os.path.exists("stop") or time.sleep(0.1)
    os._exit(0)
{fork}
"""
    process = start(source, "--format=json")
    try:
        document = json.loads(process.communicate(timeout=100)[0])
    finally:
        (tmp_path / "stop").touch()
    assert (process.returncode, document["entries"]) == (0, 150)
    assert ("still-running" in str(document["warnings"])) == ("multiprocessing" in fork)
