"""Which functions and files a diff changes, and which lines show that a change ran."""

import pytest

from dispatchbench.changes.python_diff import changed_functions
from dispatchbench.targets.packages import library_packages, top_level_names

SOURCE = '''\
import os
from typing import TYPE_CHECKING

LIMIT = 5
conv = _add_docstr(native.conv, "Convolves.")


class Box:
    size: int = 1

    def get(self, key, default=None):
        """Look it up."""
        if key > LIMIT:
            return default
        return find(
            key,
        )

    def each(self):
        def inner():
            return self.size
        return inner
'''


def changed(*replacements):
    head = SOURCE
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in head
        head = head.replace(old, new)
    found = changed_functions(SOURCE.encode(), head.encode())
    return {
        f.name: [set().union(*(s.shown_by for s in side)) for side in (f.base, f.head)]
        for f in found
    }


@pytest.mark.parametrize(
    "edit",
    [
        ("import os\n", "# A comment.\n\nimport os\n"),
        ("Look it up.", "Find it."),
        ("Convolves.", "Convolves two signals."),
        ("find(\n            key,\n        )", "find(key)"),
        ("key, default=None):", "key: int, default: str = None) -> str:"),
        ("LIMIT = 5", "LIMIT: int = 5"),
        ("LIMIT = 5", "LIMIT = 5\n__all__ = ['Box']\nif TYPE_CHECKING:\n    import sympy"),
        ("    def each", "    @overload\n    def each(self, a): ...\n    def each"),
        ("\n", "\r\n"),
    ],
)
def test_what_cannot_affect_a_call_is_no_change(edit):
    assert changed(*edit) == {}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("return default", "return 0"), {"Box.get": [{14}, {14}]}),
        (("key > LIMIT", "key >= LIMIT"), {"Box.get": [{13}, {13}]}),
        (("            key,", "            key + 1,"), {"Box.get": [{15, 16, 17}] * 2}),
        (
            ("        if key > LIMIT:\n            return default\n", ""),
            {"Box.get": [{13, 14}, set()]},
        ),
        (("default=None", "default=0"), {"Box.get": [set(range(12, 18))] * 2}),
        (("return self.size", "return 2"), {"Box.each.<locals>.inner": [{21}, {21}]}),
        (("LIMIT = 5", "LIMIT = 6"), {"<module>": [{4, 13}] * 2}),
        (("size: int = 1", "size: int = 2"), {"Box": [{9, 21}] * 2}),
        (("import os", "import os, sympy"), {"<module>": [set(), {1}]}),
        (("class Box:", "class Box"), {"<module>": [set(), set()]}),
    ],
)
def test_a_change_is_shown_by_the_lines_that_it_affects(edit, expected):
    assert changed(*edit) == expected


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("old", "new"), [(b"@first", b"@other"), (b"return 1", b"return 2"), (b"latin-1", b"cp437")]
)
def test_each_line_that_a_function_depends_on_is_compared(old, new, newline):
    source = b"# coding: latin-1\n\f\n\n@first\n@second\ndef f():\n  g('\xe9')\n  return 1\n"
    source = source.replace(b"\n", newline)
    assert [f.name for f in changed_functions(source, source.replace(old, new))] == ["f"]


def test_moving_a_statement_into_a_branch_changes_it():
    base, head = (
        f"def f(x):\n    if x:\n        a()\n{indent}b()\n" for indent in ("    ", " " * 8)
    )
    (function,) = changed_functions(base.encode(), head.encode())
    assert [statement.line for statement in function.head] == [4]


def test_every_top_level_package_is_the_librarys_except_its_tests_and_benchmarks():
    paths = ["torch/__init__.py", "functorch/__init__.py", "src/extra/__init__.py", "setup.py"]
    paths += [
        "tests/__init__.py",
        "benchmarks/__init__.py",
        "scripts/a/__init__.py",
        "json/__init__.py",
    ]
    assert library_packages(paths, "torch") == {
        "torch": "torch/",
        "functorch": "functorch/",
        "extra": "src/extra/",
    }
    kinds = top_level_names(paths)
    assert [kinds[name] for name in ("setup", "scripts", "tests")] == [
        "module",
        "folder",
        "package",
    ]
