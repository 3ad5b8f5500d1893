"""From an edit of a real C++ library to the functions that a call is seen to enter."""

import ctypes
import platform
import subprocess
import sys

import pytest

from dispatchbench.changes.c_source import Edit, Source
from dispatchbench.changes.native_diff import RECOMPILED, native_diff
from dispatchbench.measured.inspection.breakpoints import watching
from dispatchbench.targets.installation import Installation
from validation.torch_repo import write

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only there is code traced"
)

FILES = {
    "shared.h": "inline int twice(int n) { return 2 * n; }\n",
    "lib.cpp": """\
#include "shared.h"
extern "C" int puts(const char*);
volatile int sink;
int table[] = {1, 2, 3};
#define APART __attribute__((noinline))
namespace units {
APART void fail(const char* text, int line) { puts(text); sink = line; }
struct Parser { int parse(int n); };
APART int Parser::parse(int n) { if (n < 0) fail("negative", __LINE__); return n + sink + 11; }
static int inlined(int n) { return n * sink + 22; }
}
APART int pick(int n) { return n + sink + 33; }
APART int pick(long n) { return n + sink + 34; }
extern "C" int picks(int n) { return pick(n); }
extern "C" int parses(int n) { return units::Parser().parse(n); }
extern "C" int inlines(int n) { return units::inlined(n); }
extern "C" int looks_up(int n) { return table[n]; }
extern "C" int doubles(int n) { if (n < 0) units::fail("too low", __LINE__); return twice(n); }
""",
}
CALLS = ("parses", "inlines", "looks_up", "doubles", "picks")


def built(folder, files, *flags):
    for name, text in files.items():
        write(folder / name, text)
    command = ["c++", "-O2", "-shared", "-fPIC", "lib.cpp", "-o", "lib.so", *flags]
    subprocess.run(command, cwd=folder, check=True)
    return Installation("lib", None, (folder,))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return built(tmp_path_factory.mktemp("base"), FILES)


def diff(base, folder, old, new, *flags):
    files = {name: text.replace(old, new) for name, text in FILES.items()}
    edits = {
        name: Edit(Source(FILES[name].encode()), Source(text.encode()))
        for name, text in files.items()
        if text != FILES[name]
    }

    def users(word):
        return {name: text.encode() for name, text in files.items() if word in text}

    return native_diff(edits, [base, built(folder, files, *flags)], users)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("volatile", "// This moves\n// every line.\nvolatile", {}),
        (
            "volatile int sink;",
            "volatile int sink;\nint new_(int n) { return n / 7; }",
            {"new_": []},
        ),
        ("+ 11", "+ 12", {"Parser::parse": ["parses"]}),
        ("+ 22", "+ 22 + sink * sink", {"inlined": ["inlines"]}),
        ("+ 34", "+ 35", {"pick": []}),
        ("sink + 3", "sink + 4", {"pick (overload 1)": ["picks"], "pick (overload 2)": []}),
        ("2 * n", "3 * n", {"twice": ["doubles"]}),
        ("{1, 2, 3}", "{1, 2, 4}", {"table": ["looks_up"]}),
        ("sink = line", "sink = line + 1", {"fail": []}),
        ("return table[n];", "int at = n; return table[at];", {"looks_up": ["looks_up"]}),
    ],
)
def test_each_edit_is_seen_in_the_calls_that_run_it_and_in_no_other(
    base, tmp_path, old, new, expected
):
    found = diff(base, tmp_path, old, new)
    (tmp_path / "another name").hardlink_to(tmp_path / "lib.so")
    library = ctypes.CDLL(str(tmp_path / "another name"))
    names = {(file, f.head[0].line): f.name for file, own in found.functions.items() for f in own}
    seen = {name: [] for name in names.values()}
    for call in CALLS:
        plain = library[call](1)
        with watching(found.watched[1]) as entered:
            assert [library[call](1) for _ in range(2)] == [plain] * 2
        for name in {names[each.file, each.line] for each in entered}:
            seen[name].append(call)
    assert {name: calls for name, calls in seen.items() if calls or name != RECOMPILED} == expected


def test_code_that_an_edited_header_may_explain_is_watched(base, tmp_path):
    found = diff(base, tmp_path, "2 * n", "3 * n", "-O0")
    assert [each.name for each in found.functions["lib.so"]] == [RECOMPILED]


@pytest.mark.parametrize("edit", [("+ 11", "+ 12", "-s"), ('"shared.h"', '"./shared.h"')])
def test_a_stripped_library_or_an_edit_in_no_definition_leaves_the_file_untraced(
    base, tmp_path, edit
):
    found = diff(base, tmp_path, *edit)
    assert (found.functions, found.traced) == ({}, frozenset())
