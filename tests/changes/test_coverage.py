"""Whether the lines that a case ran show that a change was timed."""

from textwrap import dedent

import pytest

from dispatchbench.changes import coverage
from dispatchbench.changes.changed_code import ChangedCode
from dispatchbench.changes.imported_names import with_users
from dispatchbench.changes.python_diff import changed_functions

FILE = "lib/core.py"


def changes(base, head, others=None):
    """One case runs the lines that end in `# run`."""
    sides = [{FILE: dedent(text), **(others or {})} for text in (base, head)]
    old, new = ({file: text.encode() for file, text in side.items()} for side in sides)
    python = with_users({FILE: changed_functions(old[FILE], new[FILE])}, lambda: new)
    code = ChangedCode(python)
    lines = tuple(
        {
            file: [n for n, line in enumerate(side[file].splitlines(), 1) if line.endswith("# run")]
            for file in code.traced_files
        }
        for side in sides
    )
    return coverage.changes(code, {"case": lines}, import_is_timed=True)


def timed(*sources):
    return {change.function: change.is_timed for change in changes(*sources)}


def test_a_removed_global_is_shown_by_the_lines_that_use_its_name():
    head = "def f():\n    cache = build()  # run\n"
    assert timed(head.replace("    cache", "    global cache\n    cache"), head) == {"f": True}


@pytest.mark.parametrize("place", ["top", "loop"])
def test_a_nested_function_that_is_made_elsewhere_changes_the_outer_one(place):
    def source(place):
        text = "def f(xs):\n {top}\n if xs: return\n {middle}\n for x in xs:\n  {loop}\n  g()\n"
        return text.format_map({"top": "", "middle": "", "loop": "", place: "def g(): 1"})

    assert list(timed(source("middle"), source(place))) == ["f"]


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("from .core import LIMIT\ndef f():\n    return LIMIT  # run\n", True),
        ("from lib.core import LIMIT as N\ndef f(n=N):\n    return n  # run\n", True),
        ("from . import core\ndef f():\n    return core.LIMIT  # run\n", True),
        ("from .core import *\nTWICE = 2 * LIMIT\ndef f():\n    return TWICE  # run\n", True),
        ("from .core import LIMIT\ndef f():\n    return LIMIT\ndef g():\n    h()  # run\n", False),
        ("from .other import LIMIT\ndef f():\n    return LIMIT  # run\n", False),
    ],
)
def test_a_constant_is_timed_through_the_module_that_imports_it(user, expected):
    assert timed("LIMIT = 1\n", "LIMIT = 2\n", {"lib/user.py": user}) == {"<module>": expected}


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("import json", True),
        ("T = TypeVar('T')", True),
        ("handle = register(old)", False),
        ("HANDLERS[add] = old", False),
        ("from fast import old", False),
        ("from fast import len", False),
    ],
)
def test_the_time_of_the_import_covers_only_a_new_name_without_other_effects(added, expected):
    base = "def old(): 1\n"
    assert timed(base, f"{base}{added}\n") == {"<module>": expected}


def test_an_error_branch_is_timed_by_passing_it_and_any_other_branch_is_not():
    source = "def f(x):\n    if x < 0:  # run\n        {} ValueError({})\n"
    assert timed(source.format("raise", 1), source.format("raise", 2)) == {"f": True}
    assert timed(source.format("return", 1), source.format("return", 2)) == {"f": False}


def test_exchanging_the_sides_keeps_the_lines_that_each_did_not_run():
    source = "def f(x):\n{}    if x > {}:  # run\n        return {}\n"
    (change,) = changes(source.format("", 1, 1), source.format("\n\n", 2, 2))
    assert (change.lines_not_run, change.swapped().lines_not_run) == ((5,), (3,))
    assert change.swapped().swapped() == change
