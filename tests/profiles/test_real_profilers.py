"""Each profiler records one script in two folders. The head shifts lines and slows `wrap`."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
SCRIPT = """\
def wrap():
    total = 0
    for number in range({size}):
        total += number
    inner()

def inner():
    for _ in range(300_000): pass

def steady():
    total = 0
    for number in range(200_000):
        total += number

def work():
    for _ in range(10):
        wrap(); steady()

"""
TORCH = """\
import torch
from torch._C._profiler import _ExperimentalConfig
verbose = _ExperimentalConfig(verbose=True)
x = torch.ones(2)
with torch.profiler.profile(with_stack=True, experimental_config=verbose) as profiler:
    torch.add(x, x); work()
profiler.export_stacks("stacks")
profiler.export_chrome_trace("trace.json.gz")
"""
# The jobs share one import of torch, and of the compiler, which its profiler imports at the start.
EACH_IN_A_FORK = """\
import os, sys, torch._inductor.config
for folder in sys.argv[1:]:
    if not os.fork():
        os.chdir(folder)
        sys.path[0] = folder
        exec(compile(open("job.py").read(), os.path.abspath("job.py"), "exec"), {})
        os._exit(0)
    assert os.wait()[1] == 0
"""
ATTACHABLE = """\
import ctypes, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(0x59616D61, *map(ctypes.c_ulong, (-1, 0, 0, 0)))
print(flush=True)
while True:
    wrap(); steady()
"""
PROGRAM = """\
volatile long total;
void wrap(void) {{ for (long n = 0; n < {size}; n++) total += n; }}
long depth(int n) {{ return n ? 1 + depth(n - 1) : 0; }}
int main(void) {{ wrap(); return depth(50) != 50; }}
"""


def tool(name):
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def folders(text, name="job.py", under=Path()):
    for side, shift, size in (("base", 0, 100_000), ("head", 3, 3_000_000)):
        (folder := under / side).mkdir(parents=True)
        (folder / name).write_text("\n" * shift + text.replace("{size}", str(size)).format())
        yield folder.absolute()


def unmatched(frames, file):
    """`export_stacks` omits an event of under 1 us, so one of a few us may be on one side only."""
    least = 20 if file == "stacks" else 0
    one_sided = {name: f for name, f in frames.items() if "status" in f}
    return [n for n, f in one_sided.items() if f["base_inclusive"] + f["head_inclusive"] >= least]


@pytest.fixture
def check(diff):
    def run(file, unit):
        document, frames = diff(f"base/{file}", f"head/{file}")
        first = document["frames"][0]
        assert (first["name"].partition(" ")[0], first["head_self"] > first["base_self"]) == (
            "wrap",
            True,
        )
        assert (document["unit"], document["warnings"]) == (unit, [])
        assert unmatched(frames, file) == []
        return frames

    return run


@pytest.fixture(scope="module")
def recorded_by_torch(tmp_path_factory):
    """In `loop`, the slow code is in `wrap` itself. In `call`, it is in a function of its own."""
    top, jobs = tmp_path_factory.mktemp("torch"), []
    calling = SCRIPT.replace("def wrap():", "def wrap(): loop()\ndef loop():")
    for name, script in (("loop", SCRIPT), ("call", calling)):
        jobs += folders(script + TORCH, under=top / name)
    subprocess.run([sys.executable, "-c", EACH_IN_A_FORK, *jobs], check=True)
    return top


def test_torch_profiler(recorded_by_torch, check, diff, monkeypatch):
    monkeypatch.chdir(recorded_by_torch / "loop")
    assert "aten::add" in check("trace.json.gz", "microseconds")
    # This format has only the callers of each event, so the loop's time lies with `wrap`'s.
    document, frames = diff("base/stacks", "head/stacks")
    assert document["frames"][0]["name"] == "work (job.py)"
    assert "callers-only" in [note["code"] for note in document["notes"]]
    assert unmatched(frames, "stacks") == []


def test_torch_profilers_stacks_name_the_function_whose_calls_cost_more(
    recorded_by_torch, check, monkeypatch
):
    monkeypatch.chdir(recorded_by_torch / "call")
    check("stacks", "microseconds")


def test_cprofile(check):
    for folder in folders(SCRIPT + "work()"):
        subprocess.run(
            [sys.executable, "-m", "cProfile", "-o", "out", folder / "job.py"],
            cwd=folder,
            check=True,
        )
    frames = check("out", "milliseconds")
    parts = sum(
        frames[f"{name} (job.py)"]["head_self"] for name in ("work", "wrap", "inner", "steady")
    )
    assert frames["work (job.py)"]["head_inclusive"] == pytest.approx(parts)


def test_speedscope_events_from_pyinstrument(check):
    profiled = "import pyinstrument.renderers\nwith pyinstrument.Profiler() as p: work()\n"
    profiled += "options = {{'filter_threshold': 0}}\n"
    profiled += "renderer = pyinstrument.renderers.SpeedscopeRenderer(processor_options=options)\n"
    saved = "open('out', 'w').write(p.output(renderer))"
    for folder in folders(SCRIPT + profiled + saved):
        subprocess.run([sys.executable, "job.py"], cwd=folder, check=True)
    check("out", "milliseconds")


@pytest.mark.parametrize(
    ("form", "unit"), [("flamegraph", "samples"), ("chrometrace", "microseconds")]
)
def test_py_spy(check, form, unit):
    # The head is recorded for longer, so that `wrap` gains more samples than any other loses.
    script = SCRIPT.replace(
        "def work", "def other():\n    for _ in range(500_000): pass\n\ndef work"
    )
    for folder in folders(script + ATTACHABLE.replace("steady()", "steady(); other()")):
        with subprocess.Popen(
            [sys.executable, "job.py"], cwd=folder, stdout=subprocess.PIPE
        ) as job:
            job.stdout.readline()
            flags = [
                "-f",
                form,
                "-o",
                folder / "out",
                "-d",
                "2" if folder.name == "head" else "1",
                "-r",
                "300",
                "--pid",
                str(job.pid),
            ]
            subprocess.run([tool("py-spy"), "record", *flags], capture_output=True)
            job.kill()
    check("out", unit)


@pytest.mark.skipif(not tool("valgrind"), reason="valgrind is not installed")
@pytest.mark.parametrize(
    "flags",
    [[], ["--separate-callers=3", "--dump-instr=yes", "--collect-jumps=yes", "--cache-sim=yes"]],
)
def test_callgrind(check, flags):
    for folder in folders(PROGRAM, "job.c"):
        subprocess.run(["cc", "-g", "-O0", "job.c"], cwd=folder, check=True)
        command = [
            "valgrind",
            "-q",
            "--tool=callgrind",
            "--callgrind-out-file=out",
            *flags,
            "./a.out",
        ]
        subprocess.run(command, cwd=folder, check=True)
    frames = check("out", "instructions")
    assert frames["depth (job.c)"]["head_inclusive"] == frames["depth (job.c)"]["head_self"]
    parts = sum(frames[f"{name} (job.c)"]["head_self"] for name in ("main", "wrap", "depth"))
    assert frames["main (job.c)"]["head_inclusive"] == parts
