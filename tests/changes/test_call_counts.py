"""How often a case runs each changed function, and how handlers named `_` are told apart."""

from dispatchbench.changes.call_counts import call_counts
from dispatchbench.changes.changed_code import ChangedCode
from dispatchbench.changes.coverage import Change
from dispatchbench.changes.python_diff import changed_functions
from dispatchbench.measured.replies import Path

FILE = "lib/core.py"
BRANCHING = """\
class Box:
    def get(self, xs):
        if xs:
            return [x + 1 for x in xs]
        return None
"""
HANDLERS = """\
@implements(aten.add)
def _(func, args):
    return add(args)

@implements(aten.mul)
def _(func, args):
    return mul(args)

@implements(aten.neg)
def _(func, args):
    return neg(args)
"""


def path(function, lines, calls, file=FILE):
    return Path(file, function, lines, calls)


def counts(base, head, running, **paths):
    """``running`` has the cases of each changed function, and ``paths`` those of each case."""
    code = ChangedCode({FILE: changed_functions(base.encode(), head.encode())})
    found = call_counts(code, [Change(FILE, *each) for each in running.items()], paths)
    return {name: own for (_, name), own in found.items()}


def calls_of_get(base, head):
    edited = BRANCHING.replace("x + 1", "x + 2")
    return counts(BRANCHING, edited, {"Box.get": ("a",)}, a=(base, head))["Box.get"]["a"]


def test_only_the_calls_that_run_a_changed_line_count():
    taken = [path("get", (3, 4), 2), path("get", (3, 5), 7), path("get", (4,), 9, "other.py")]
    assert calls_of_get(taken, taken) == 2


def test_a_comprehension_is_no_further_call():
    taken = [path("get", (3, 4), 3), path("<listcomp>", (4,), 3)]
    assert calls_of_get(taken, taken) == 3


def test_the_side_that_calls_it_more_often_counts():
    few, many = [path("get", (3, 4), 0.25)], [path("get", (3, 4), 0.5)]
    assert calls_of_get(few, many) == calls_of_get(many, few) == 0.5


def test_a_case_that_runs_it_but_has_no_count_calls_it_once():
    assert calls_of_get([], []) == 1


def test_each_handler_has_its_own_count_and_one_that_no_case_runs_has_none():
    add, mul, neg = (f"_ @implements(aten.{op})" for op in ("add", "mul", "neg"))
    one, two = [path("_", (3,), 2), path("_", (7,), 5)], [path("_", (3,), 4)]
    head, running = HANDLERS.replace("(args)", "(*args)"), {add: ("a", "b"), mul: ("a",), neg: ()}
    assert counts(HANDLERS, head, running, a=(one, one), b=(two, two)) == {
        add: {"a": 2, "b": 4},
        mul: {"a": 5},
    }


def changed_lines(base, head):
    found = changed_functions(base.encode(), head.encode())
    return {f.name: ([s.line for s in f.base], [s.line for s in f.head]) for f in found}


def test_a_handler_is_named_by_its_decorator():
    head = HANDLERS.replace("add(args)", "add(*args)").replace("neg(args)", "-args[0]")
    assert changed_lines(HANDLERS, head) == {
        "_ @implements(aten.add)": ([3], [3]),
        "_ @implements(aten.neg)": ([11], [11]),
    }


def test_a_new_handler_does_not_rename_those_after_it():
    new = "@implements(aten.abs)\ndef _(func, args):\n    return abs(args)\n\n"
    found = changed_lines(HANDLERS, new + HANDLERS.replace("neg(args)", "-args[0]"))
    assert found["_ @implements(aten.neg)"] == ([11], [15])
    assert 3 in found["_ @implements(aten.abs)"][1]
    assert not any("aten.mul" in name or "aten.add" in name for name in found)


def test_a_long_decorator_is_cut_and_a_handler_without_one_keeps_its_name():
    body = "def _(x):\n    return {}\n"
    long = f"@implements([{', '.join(f'aten.op{n}' for n in range(40))}])\n{body}"
    (name,) = changed_lines(long.format(1), long.format(2))
    assert (name[:23], name[-3:], len(name) < 80) == ("_ @implements([aten.op0", "...", True)
    assert list(changed_lines(body.format(1), body.format(2))) == ["_"]


def test_a_handler_that_only_changed_its_place_is_not_blamed_for_its_neighbors():
    a, b, c = (f"@implements({n})\ndef _(x):\n    return x.{n}()\n" for n in "abc")
    assert {*changed_lines(a + b, b + c)} == {"_ @implements(a)", "_ @implements(c)"}
