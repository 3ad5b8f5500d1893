"""What two commits differ in, apart from comments, documentation and tests."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial

from ..measured.file_watch import READ
from ..measured.programs.model import IS_TEST
from ..targets.git.checkout import SUBMODULE, Checkout, Tree
from ..targets.native import differing
from ..targets.packages import library_packages
from ..targets.resolve import Resolver, Target
from .imported_names import with_users
from .python_diff import ChangedFunction, changed_functions

_NOT_CODE = re.compile(
    rf"{IS_TEST.pattern}|(^|/)testing/_internal/|(^|/)_\w+_docs\.py$"
    r"|\.(md|rst|pyi|png|svg)$|(^|/)(py\.typed|\.gitignore|README[^/]*|LICENSE[^/]*)$"
)
_C_LIKE = re.compile(r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|cu|cuh|hip|mm)$")
_STRING_OR_COMMENT = re.compile(
    rb"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL
)
# Comparing the lines of more native files than this would take longer than it is worth.
_MOST_NATIVE_FILES_READ = 200

Lines = frozenset[int]
_IF_READ = Lines([READ]), Lines([READ])


@dataclass(frozen=True)
class ChangedCode:
    python: dict[str, list[ChangedFunction]]
    """The changed functions of each Python file, by its path in the repository."""
    others: dict[str, tuple[Lines, Lines]]
    """Native sources and data files, with the lines that show that a case ran the change."""
    native: frozenset[str]
    unread: frozenset[str] = frozenset()
    """The changed files that are no change unless the code reads them, such as a README."""

    @property
    def traced_files(self) -> list[str]:
        """The files of which a line, or a read, can show that a change ran."""
        statements = (s for functions in self.python.values() for f in functions for s in f.head)
        users = (file for statement in statements for file, _ in statement.elsewhere)
        return sorted({*self.python, *users, *(self.others.keys() - self.native), *self.unread})

    def after_reading(self, files: Collection[str]) -> ChangedCode:
        """Count each changed file that a side has read as a data file."""
        read = self.unread.intersection(files)
        others = dict(sorted({**self.others, **dict.fromkeys(read, _IF_READ)}.items()))
        return replace(self, others=others, unread=self.unread - read)


def changed_code(resolver: Resolver, base: Target, head: Target) -> ChangedCode | None:
    """Return None unless both sides come from the repository."""
    if resolver.checkout is None or not (base.overlaid and head.overlaid):
        return None
    trees = resolver.revision(base).tree, resolver.revision(head).tree
    native = resolver.native_changes(base, head)
    folders = tuple(f for tree in trees for f in library_packages(tree, resolver.package).values())
    before, after = ({path: entry.object_id for path, entry in tree.items()} for tree in trees)
    changed = differing(before, after)
    inside = [path for path in changed if path.startswith(folders)]
    paths = [path for path in inside if not _NOT_CODE.search(path) and path not in native]
    python = [path for path in paths if path.endswith(".py")]
    c_like = list(filter(_C_LIKE.search, native))[:_MOST_NATIVE_FILES_READ]
    old, new = (_contents(resolver.checkout, tree, [*python, *c_like]) for tree in trees)

    functions = {path: changed_functions(old[path], new[path]) for path in python}
    every = [path for path in trees[1] if path.startswith(folders) and path.endswith(".py")]
    functions = with_users(functions, partial(_contents, resolver.checkout, trees[1], every))
    lines = {path: _changed_c_lines(old[path], new[path]) for path in c_like}
    others = {
        path: lines.get(path, (Lines(), Lines()) if path in native else _IF_READ)
        for path in sorted({*native, *paths} - {*python})
        if path not in lines or any(lines[path])
    }
    modules = (path for path in inside if path.endswith(".py"))
    unread = frozenset(changed).difference(native, paths, modules)
    edited = {path: found for path, found in functions.items() if found}
    return ChangedCode(edited, others, frozenset(native), unread)


def _contents(checkout: Checkout, tree: Tree, paths: list[str]) -> dict[str, bytes]:
    """Read the files. One that the tree lacks is empty."""
    present = {path: tree[path] for path in paths if path in tree and tree[path].mode != SUBMODULE}
    return {**dict.fromkeys(paths, b""), **dict(checkout.contents(present))}


def _changed_c_lines(base: bytes, head: bytes) -> tuple[Lines, Lines]:
    old, new = _c_lines(base), _c_lines(head)
    edits = SequenceMatcher(None, [*old.values()], [*new.values()]).get_opcodes()
    edits = [edit for edit in edits if edit[0] != "equal"]
    before, after = list(old), list(new)
    return (
        Lines(line for _, at, end, _, _ in edits for line in before[at:end]),
        Lines(line for _, _, _, at, end in edits for line in after[at:end]),
    )


def _c_lines(source: bytes) -> dict[int, bytes]:
    """Return the lines that hold code, by number, without their comments."""
    code = _STRING_OR_COMMENT.sub(lambda m: m[1] or b"\n" * m[0].count(b"\n") or b" ", source)
    lines = enumerate(map(bytes.strip, code.split(b"\n")), 1)
    return {number: line for number, line in lines if line}
