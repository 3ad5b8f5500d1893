"""Instruction counts: the dump's format, and one run under real valgrind."""

import contextlib
import itertools
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.instruments.callgrind import parsing, valgrind
from dispatchbench.instruments.callgrind.counts import Count, Trace
from dispatchbench.instruments.callgrind.prices import ALLOCATION_PRICE
from dispatchbench.instruments.callgrind.valgrind import Counter, Valgrind
from dispatchbench.measured.inspection import counting
from dispatchbench.measured.sources.catalog import CASES
from dispatchbench.measured.timing.loop import Loop
from dispatchbench.profiles.model import Profile
from dispatchbench.targets.resolve import Resolver
from dispatchbench.targets.side import prepare
from validation.torch_repo import write

from ...processes import eventually, running
from ...reports import method

needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is missing")
COUNT = ("--instrument", "instructions")
HOOK = method("Tensor.__torch_function__ (torch/_tensor.py)")


def dump(heap=300, mallocs=2):
    """`main` calls `loop`, which calls `add` through a stub, which calls `malloc`."""
    return f"""\
# callgrind format
positions: line
events: Ir

ob=(1) /usr/lib/libpython3.11.so.1.0
fl=(1) ceval.c
fn=(1) main
fn=(2) loop.part.0
fn=(10) (2)'(1)
12 5
+3 2
fi=(2) object.h
* 1
cob=(2) ???
fn=(3) 0x0000000004936718
cfn=(11) (3)'(2)'(1)
calls=1 0
-1 {41 + heap}

ob=(2)
fn=(11)
0 1

ob=(3) /site/torch/lib/libtorch.so
fn=(4) at::add(a, b) [clone .isra.0]
fn=(5) malloc
fn=(12) (4)'(3)'(2)'(1)
0 20
cob=(4) /lib/libc.so.6
cfn=(13) (5)'(4)'(3)'(2)'(1)
calls={mallocs} 0
0 {20 + heap}

ob=(4)
fn=(13)
0 20
fn=(6) _int_malloc
fn=(14) (6)'(5)'(4)'(3)'(2)'(1)
0 {heap}

totals: {49 + heap}
"""


def test_a_dump_becomes_stacks_from_the_loop_down():
    loop, add = "loop (libpython.so.1.0)", "at::add(a, b) (libtorch.so)"
    assert parsing.parse(dump()).stacks == {
        (loop,): 9,
        (loop, add): 20,
        (loop, add, "malloc (libc.so.6)"): 2 * ALLOCATION_PRICE,
    }


@given(st.integers(1, 10**6), st.integers(1, 50))
def test_the_heaps_state_counts_for_nothing_and_each_allocation_for_its_price(heap, mallocs):
    total = parsing.parse(dump(heap, mallocs)).total
    assert total == 29 + mallocs * ALLOCATION_PRICE


@pytest.mark.parametrize(
    ("caller", "cost"), [("PyObject_GetAttr", 0), ("PyObject_GetAttrString", 300)]
)
def test_a_miss_in_the_method_cache_counts_only_where_it_is_certain(caller, cost):
    names = {"at::add(a, b)": caller, "_int_malloc": "find_name_in_mro", "malloc": "_PyType_Lookup"}
    text = dump(heap=300)
    for old, new in names.items():
        text = text.replace(old, new)
    assert parsing.parse(text).total == 49 + cost


@pytest.mark.parametrize(("caller", "cost"), [("_PyType_Lookup", 0), ("PyObject_GetAttr", 300)])
def test_a_name_that_the_method_cache_lets_go_counts_for_nothing(caller, cost):
    text = dump(heap=300).replace("_int_malloc", "_Py_Dealloc").replace("malloc", caller)
    assert parsing.parse(text).total == 49 + cost


def test_how_far_a_set_is_probed_counts_for_nothing():
    text = dump().replace("_int_malloc", "compare").replace("malloc", "set_lookkey")
    further = text.replace("fn=(13)\n0 20", "fn=(13)\n0 120").replace("totals: 349", "totals: 449")
    assert parsing.parse(text).total == parsing.parse(further).total > 349


@pytest.mark.parametrize("text", ["", dump()[:-12], dump().replace("+3 2\n", "")])
def test_a_dump_that_does_not_add_up_is_refused(text):
    with pytest.raises(ValueError, match="does not add up"):
        parsing.parse(text)


def test_the_loop_is_taken_out_and_the_least_block_gives_the_profile():
    empty = Profile({("eval",): 50, ("eval", "mark"): 400})
    blocks = [Profile({**empty.stacks, ("eval",): 80, ("eval", "add"): n}) for n in (900, 700)]
    counted = Count.of(blocks, empty, 10, Trace(Profile({}), False))
    assert counted.blocks == (93, 73)
    assert counted.profile.stacks == {("timed_loop", "eval"): 3, ("timed_loop", "eval", "add"): 70}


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


@needs_valgrind
def test_a_change_too_small_for_a_clock_is_found_explained_and_kept(cli, pytorch):
    flags = ["--repo", pytorch, "--all", "-b", "^add/(tensor|subclass)/(cpu|cuda)$", "--out", "out"]
    status, summary, log = cli(
        "compare", "base", "slow-hook-tiny", *COUNT, *flags, "-b", "^add/duck/cpu/c"
    )
    assert status == 1
    assert summary.startswith("### 1 slower, 0 faster, 1 unchanged (within 50 instructions or 1%)")
    for words in ("Instructions are not time", "| base instructions |", "CPU only", "compiled"):
        assert words in summary
    assert "under valgrind" in log
    assert cli("report", "out/report.json")[:2] == (1, summary)

    text = Path("out/report.json").read_text()
    assert '_ns"' not in re.sub(r'"first_call": \{[^}]*\}', "", text)
    (case,) = (case for case in json.loads(text)["cases"] if case["verdict"] == "slower")
    assert 0 < case["low_instructions"] <= case["delta_instructions"] <= case["high_instructions"]
    changes = {frame["name"]: frame["head_self"] - frame["base_self"] for frame in case["frames"]}
    assert sum(changes.values()) == pytest.approx(case["delta_instructions"])
    # The change calls `id` twice, and each makes an integer.
    assert changes["malloc (libc.so.6)"] == pytest.approx(2 * ALLOCATION_PRICE, abs=20)
    assert [frame["name"] for frame in case["bytecodes"] if frame["finding"]] == [HOOK]
    picture = ElementTree.parse("out/add-subclass-cpu/flamegraph.svg").getroot()
    assert "instructions per call" in "".join(picture.itertext())
    samples = json.loads(Path("out/samples.json").read_text())
    assert min(samples["head_instructions"][case["id"]]) == case["head_instructions"]


def test_cases_that_fail_natively_never_start_valgrind(pytorch):
    resolver = Resolver.open(pytorch, None, around=Path())
    side = prepare(resolver, resolver.resolve("faults"))
    cases = ["relu/subclass/cpu", "relu/wrapper/cpu"]
    counter = Counter(Valgrind("/nowhere", "/nowhere", "0"), side, cases, 1, (1, 1))
    counter.run()
    assert "signal 6" in counter.failures[cases[0]]
    assert "ZeroDivisionError" in counter.failures[cases[1]]


@needs_valgrind
@pytest.mark.slow
def test_run_skips_what_it_cannot_count_and_has_the_unit_in_its_names(cli):
    status, out, _ = cli("run", *COUNT, "-b", "^add/tensor/cuda", "--format=json")
    (case,) = json.loads(out)["cases"]
    assert (status, case["instructions"], case["overhead_instructions"]) == (2, None, None)
    assert (case["status"], "CPU only" in case["reason"]) == ("skipped", True)


@needs_valgrind
def test_ctrl_c_during_the_long_start_leaves_no_valgrind(workspace):
    command = ["dispatchbench", "compare", "base", "base", *COUNT, "-b", "^add/tensor/cpu"]

    def family_with_valgrind():
        family = psutil.Process(process.pid).children(recursive=True)
        with contextlib.suppress(psutil.NoSuchProcess):
            return any("callgrind" in member.name() for member in running(family)) and family

    with subprocess.Popen(command, env=workspace.environ, stdout=subprocess.PIPE) as process:
        try:
            family = eventually(family_with_valgrind)
        finally:
            process.send_signal(signal.SIGINT)
        summary = process.communicate(timeout=60)[0]
    assert (process.returncode, running(family)) == (130, [])
    assert summary.startswith(b"### Partial: 0 slower, 0 faster, 0 unchanged, 1 inconclusive")


@needs_valgrind
@pytest.mark.slow
def test_a_torch_without_the_hooks_is_refused(cli, monkeypatch, tmp_path):
    write(tmp_path / "unhooked" / "__init__.py", "import torch\ndel torch._C._valgrind_toggle\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, _, err = cli("run", *COUNT, "--package", "unhooked", "-b", "^add/tensor/cpu")
    assert (status, "built without valgrind's hooks" in err) == (2, True)


@pytest.mark.slow
def test_a_valgrind_that_cannot_run_the_program_is_named(cli, monkeypatch, tmp_path):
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


def test_the_lines_that_ran_are_followed_through_relative_numbers_and_inlined_files():
    text = (
        "fl=(1) /build/../src/csrc/a.c\nfn=(1) f\n10 3\n+2 1\ncfi=(2) /src/b.h\ncfn=(2) g\n"
        "calls=1 +50\n* 9\nfi=(2)\n+30 1\nfe=(1)\n-28 2\nfl=(3) /src/other/a.c\nfn=(3) h\n7 1\n"
    )
    assert parsing.lines_run(text, ["csrc/a.c", "b.h"]) == {"csrc/a.c": {10, 12, 14}, "b.h": {42}}


@needs_valgrind
@pytest.mark.slow
def test_a_python_with_few_version_tags_goes_on_counting_in_a_new_process(monkeypatch):
    monkeypatch.setattr(valgrind, "_LIMITS_VERSION_TAGS", (3, 0))
    monkeypatch.setattr(valgrind, "_MOST_BLOCKS_IN_A_PROCESS", 4)
    resolver, case, pids = Resolver(None, "torch"), "add/subclass/cpu", []
    counter = Counter(Valgrind.find(), prepare(resolver, resolver.installed()), [case], 10, (5, 5))
    count_block = counter._block
    counter._block = lambda w, *a, **k: pids.append(w.pid) or count_block(w, *a, **k)
    counter.run()
    blocks = counter.counts[case].blocks
    assert (len(set(pids)), len(blocks), max(blocks) < 1.02 * min(blocks)) == (2, 5, True)
