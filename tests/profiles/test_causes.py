"""Matching native functions between builds, and attributing a change to them."""

import pytest

from dispatchbench.profiles import causes
from dispatchbench.profiles.causes import Entries, PythonCall
from dispatchbench.profiles.frames import frame_changes
from dispatchbench.profiles.matching import stable_name
from dispatchbench.profiles.model import Profile
from dispatchbench.profiles.native_names import common_names

EVAL, VIEW = "_PyEval_EvalFrameDefault (python3.11)", "view(_object*) (libtorch_python.so)"
ENTRIES = Entries("a.view(2)", {VIEW: PythonCall("Tensor.view", "forward")})


def names_match(old, new):
    base, head = (Profile({(stable_name(name),): 1 for name in side}) for side in (old, new))
    rename = common_names(base, head).__getitem__
    return base.renamed(rename).frames == head.renamed(rename).frames


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f.isra.0 (a.so)", "f.cold (a.so)"),
        ("f(int) [clone .constprop.3] (a.so)", "f(int) (a.so)"),
        ("void at::run<float, 2>(int) (a.so)", "bool at::run<float, 4>(long) const (a.so)"),
        (
            "g()::{lambda(int)#1}::operator()(int) (a.so)",
            "g()::{lambda(int)#2}::operator()(int) (a.so)",
        ),
        ("f[abi:cxx11]() (/old/lib/a.so)", "f() (/new/lib/a.so.2)"),
        ("0x1120 (libgomp-a34b3233.so.1)", "0x7f40 (libgomp-870cb1d0.so.1)"),
        ("0x1120 (_C.cpython-311-x86_64-linux-gnu.so)", "0x1190 (_C.abi3.so)"),
        ("f(int) (libc10.so)", "f(int) (libtorch_cpu.so)"),
    ],
)
def test_one_function_in_two_builds(old, new):
    assert names_match([old], [new])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["a::f(int) (a.so)"], ["b::f(int) (a.so)"]),
        (["0x10 (a.so)"], ["0x10 (b.so)"]),
        (["f (a.py)"], ["f (b.py)"]),
        (["f<1>() (a.so)"], ["f<1>() (a.so)", "f<2>() (a.so)"]),
    ],
)
def test_different_functions_stay_apart(old, new):
    assert not names_match(old, new)


def explain(old, new):
    sides = [
        causes.by_owner(Profile({("timed_loop", EVAL, *s): n for s, n in side.items()}), ENTRIES)
        for side in (old, new)
    ]
    shown = causes.leading(frame_changes(*sides), sides[1].total - sides[0].total)
    return causes.explanation(sides, (ENTRIES, ENTRIES), shown, "instructions").causes


def test_the_runtimes_cost_goes_to_its_caller_which_is_shown_by_the_path_that_changed():
    parse, check = "parse() (libtorch_python.so)", "check() (libtorch_python.so)"
    same = {(VIEW, check): 5000, (): 80}
    added = {(VIEW, parse, check, "PyErr_Format (python3.11)", "malloc (libc.so.6)"): 900}
    (cause,) = explain(same, {**same, **added})
    assert (cause.name, cause.base, cause.head, cause.callers) == (check, 5000, 5900, (parse, VIEW))
    assert cause.python_call == PythonCall("Tensor.view", "forward")


def test_python_code_is_not_blamed_on_the_native_function_that_calls_it():
    hook = (VIEW, EVAL, "PyDict_GetItem (libpython.so.1.0)")
    assert [(c.name, c.kind) for c in explain({hook: 1}, {hook: 9})] == [("Python code", "python")]


@pytest.mark.parametrize(
    ("stack", "call"),
    [((VIEW, "[unknown] (a.so)"), "Tensor.view"), (("[unknown] (a.so)",), "a.view(2)")],
)
def test_code_without_symbols_is_named_by_its_python_call(stack, call):
    (cause,) = explain({stack: 1}, {stack: 9})
    assert (cause.name, cause.kind) == (f"native code under {call}", "no symbols")


def test_functions_are_listed_until_they_explain_nine_tenths():
    growth = {(f"f{n} (a.so)",): n for n in (50, 30, 12, 5, 3)}
    assert [c.head - c.base for c in explain(dict.fromkeys(growth, 0), growth)] == [50, 30, 12]


def test_our_loop_is_never_a_leaf():
    loop = "timed_loop (<dispatchbench>)"
    sampled = Profile({(loop,): 7, (loop, "hook (a.py)"): 3})
    leaves = {"native code under Tensor.view", "hook (a.py)"}
    assert {s[-1] for s in causes.outside_the_loop(sampled, "Tensor.view").stacks} == leaves
    assert {s[-1] for s in causes.by_owner(sampled, Entries("Tensor.view")).stacks} == leaves
