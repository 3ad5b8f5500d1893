"""Instruction counts: bytecodes, and the counter's processes under real valgrind."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dispatchbench.instruments.callgrind import valgrind
from dispatchbench.instruments.callgrind.valgrind import Counter, Valgrind
from dispatchbench.measured.inspection import counting
from dispatchbench.measured.sources.catalog import CASES
from dispatchbench.measured.timing.loop import Loop
from dispatchbench.targets.preparer import prepare
from dispatchbench.targets.resolve import Resolver
from validation.torch_repo import write

from ...processes import eventually, running
from ...reports import method

needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is missing")
COUNT = ("--instrument", "instructions")
HOOK = method("Tensor.__torch_function__ (torch/_tensor.py)")


def test_work_that_comes_now_and_then_is_traced_in_its_share():
    def work():
        return 1

    once = dict(counting.bytecodes(Loop("work()", {"work": work}))[0])
    turns = itertools.cycle(range(30))
    stacks, varies = counting.bytecodes(
        Loop("next(turns) or work()", {"work": work, "turns": turns})
    )
    assert (dict(stacks), varies) == ({stack: n / 30 for stack, n in once.items()}, True)


def test_bytecodes_are_counted_by_stack_and_only_below_the_loop():
    assert counting.bytecodes(CASES["add/tensor/cpu"].prepare()) == ([], False)
    stacks = dict(counting.bytecodes(CASES["add/subclass/cpu"].prepare())[0])
    assert {stack[0] for stack in stacks} == {HOOK}
    assert stacks[HOOK, "_convert (torch/_tensor.py)"] > 0


def test_cases_that_fail_natively_never_start_valgrind(stub_checkout, stub_torch):
    resolver = Resolver.open(stub_checkout, None, around=Path())
    side = prepare(resolver, resolver.resolve("faults"))
    cases = ["relu/subclass/cpu", "relu/wrapper/cpu"]
    counter = Counter(Valgrind("/nowhere", "/nowhere", "0"), side, cases, 1, (1, 1))
    counter.run()
    assert "signal 6" in counter.failures[cases[0]]
    assert "ZeroDivisionError" in counter.failures[cases[1]]


@needs_valgrind
def test_run_skips_what_it_cannot_count_and_has_the_unit_in_its_names(cli, stub_torch):
    status, out, _ = cli("run", *COUNT, "-b", "^add/tensor/cuda", "--format=json")
    (case,) = json.loads(out)["cases"]
    assert (status, case["instructions"], case["overhead_instructions"]) == (2, None, None)
    assert (case["status"], "CPU only" in case["reason"]) == ("skipped", True)


@needs_valgrind
def test_ctrl_c_during_the_long_start_leaves_no_valgrind(stub_checkout, stub_torch):
    command = [sys.executable, "-m", "dispatchbench", "compare", *["hangs-in-valgrind"] * 2, *COUNT]
    command += ["--repo", stub_checkout, "-b", "^add/tensor/cpu"]

    def family_with_valgrind():
        family = psutil.Process(process.pid).children(recursive=True)
        with contextlib.suppress(psutil.NoSuchProcess):
            return any("callgrind" in member.name() for member in running(family)) and family

    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            family = eventually(family_with_valgrind)
        finally:
            process.send_signal(signal.SIGINT)
        summary = process.communicate(timeout=60)[0]
    assert (process.returncode, running(family)) == (130, [])
    assert summary.startswith(b"### Partial: unproven")
    assert b"0 slower, 0 faster, 0 unchanged, 1 inconclusive" in summary


@needs_valgrind
def test_a_torch_without_the_hooks_is_refused(cli, stub_torch, monkeypatch, tmp_path):
    write(tmp_path / "unhooked" / "__init__.py", "import torch\ndel torch._C._valgrind_toggle\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    status, _, err = cli("run", *COUNT, "--package", "unhooked", "-b", "^add/tensor/cpu")
    assert (status, "built without valgrind's hooks" in err) == (2, True)


def test_the_memory_hooks_of_ucx_are_off_under_valgrind(cli, stub_torch, monkeypatch, tmp_path):
    for name in ("valgrind", "vgdb"):
        write(tmp_path / name, '#!/bin/sh\necho "hooks: $UCX_MEM_EVENTS"; [ "$1" = --version ]\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UCX_MEM_EVENTS", "yes")
    assert "hooks: no" in cli("run", *COUNT, "-b", "^add/tensor/cpu")[2]


def test_a_valgrind_that_cannot_run_the_program_is_named(cli, stub_torch, monkeypatch, tmp_path):
    for name in ("valgrind", "vgdb"):
        write(tmp_path / name, '#!/bin/sh\necho "no such opcode"; [ "$1" = --version ]\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, err = cli("run", *COUNT, "-b", "^add/tensor/cpu")
    assert (status, "exited with status 1: no such opcode" in err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", *COUNT], "needs `valgrind`"),
        (["compare", "a", "b", *COUNT], "needs `valgrind`"),
        (["compare", "a", "b", *COUNT, "--max-time=5"], "`--max-time` is for timing"),
        (["compare", "a", "b", *COUNT, "--margin=5ns"], "this run measures instructions"),
        (["compare", "a", "b", "--margin=5instructions"], "this run measures ns"),
    ],
)
def test_bad_input_gets_one_message(cli, monkeypatch, arguments, cause):
    monkeypatch.setenv("PATH", "/nowhere")
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n"), cause in err) == (2, "", 1, True)


@needs_valgrind
def test_a_python_with_few_version_tags_goes_on_counting_in_a_new_process(
    cli, stub_torch, monkeypatch, tmp_path
):
    monkeypatch.setattr(valgrind, "_LIMITS_VERSION_TAGS", (3, 0))
    # The empty loop and the plain Tensor take six of these, which leaves two for the subclass.
    monkeypatch.setattr(valgrind, "_MOST_BLOCKS_IN_A_PROCESS", 8)
    starts, program = tmp_path / "starts", tmp_path / "programs" / "valgrind"
    write(
        program, f"#!/bin/sh\necho \"$1\" >> '{starts}'\nexec '{Valgrind.find().program}' \"$@\"\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    assert cli("run", *COUNT, "-b", "^add/subclass/cpu$", "-m", 5, "--out", "out")[0] == 0
    blocks = json.loads(Path("out/run.json").read_text())["samples_instructions"][
        "add/subclass/cpu"
    ]
    processes = starts.read_text().count("--tool=callgrind")
    assert (processes, len(blocks), max(blocks) < 1.02 * min(blocks)) == (2, 5, True)
