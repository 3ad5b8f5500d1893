"""What two commits differ in, apart from comments, documentation and tests."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..measured.programs.model import IS_TEST
from ..targets.git.checkout import SUBMODULE, Checkout, Tree
from ..targets.native import differing
from ..targets.packages import library_packages
from ..targets.resolve import Resolver, Target
from .c_source import C_PATTERNS, IS_C_LIKE, Edit, Source
from .imported_names import with_users
from .native_diff import NativeDiff, native_diff
from .python_diff import ChangedFunction, changed_functions

_NOT_CODE = re.compile(
    rf"{IS_TEST.pattern}|(^|/)testing/_internal/|(^|/)_\w+_docs\.py$"
    r"|\.(md|rst|pyi|png|svg)$|(^|/)(py\.typed|\.gitignore|README[^/]*|LICENSE[^/]*)$"
)
# Comparing the lines of more native files than this would take longer than it is worth.
_MOST_NATIVE_FILES_READ = 200
# A name that more files use than this is too common to follow.
_MOST_USERS = 60


@dataclass(frozen=True)
class ChangedCode:
    python: dict[str, list[ChangedFunction]]
    """The changed functions of each Python file, by its path in the repository."""
    others: frozenset[str] = frozenset()
    """The changed data files, and the native sources whose functions cannot be traced."""
    native: frozenset[str] = frozenset()
    unread: frozenset[str] = frozenset()
    """The changed files that are no change unless the code reads them, such as a README."""
    compiled: NativeDiff = field(default_factory=NativeDiff)

    @property
    def functions(self) -> dict[str, list[ChangedFunction]]:
        return {**self.python, **self.compiled.functions}

    @property
    def traced_files(self) -> list[str]:
        """The files of which a line, or a read, can show that a change ran."""
        statements = (s for functions in self.python.values() for f in functions for s in f.head)
        users = (file for statement in statements for file, _ in statement.elsewhere)
        return sorted({*self.functions, *users, *(self.others - self.native), *self.unread})

    def after_reading(self, files: Collection[str]) -> ChangedCode:
        """Count each changed file that a side has read as a data file."""
        read = self.unread.intersection(files)
        return replace(self, others=self.others | read, unread=self.unread - read)

    def in_python(self) -> ChangedCode:
        return replace(self, compiled=NativeDiff())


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
    c_like = list(filter(IS_C_LIKE.search, native))[:_MOST_NATIVE_FILES_READ]
    old, new = (_contents(resolver.checkout, tree, [*python, *c_like]) for tree in trees)

    functions = {path: changed_functions(old[path], new[path]) for path in python}
    every = [path for path in trees[1] if path.startswith(folders) and path.endswith(".py")]
    functions = with_users(functions, partial(_contents, resolver.checkout, trees[1], every))
    edits = {path: Edit(Source(old[path]), Source(new[path])) for path in c_like}
    compiled = _compiled(resolver, (base, head), edits) if native else NativeDiff()
    harmless = (path for path, edit in edits.items() if edit.is_empty)
    others = frozenset([*native, *paths]).difference(python, harmless, compiled.traced)
    modules = (path for path in inside if path.endswith(".py"))
    unread = frozenset(changed).difference(native, paths, modules)
    edited = {path: found for path, found in functions.items() if found}
    return ChangedCode(edited, others, frozenset(native), unread, compiled)


def _compiled(resolver: Resolver, targets: Sequence[Target], edits: dict[str, Edit]) -> NativeDiff:
    checkout, revision = resolver.checkout, resolver.revision(targets[1])
    assert checkout is not None

    def users(word: str) -> dict[str, bytes]:
        regex = f"(^|[^_[:alnum:]]){word}([^_[:alnum:]]|$)"
        using = checkout.files_matching(regex, *C_PATTERNS) if word.isidentifier() else []
        native = [path for path in using if path in revision.sources]
        return _contents(checkout, revision.tree, native if len(native) <= _MOST_USERS else [])

    builds = [found.installation for found in map(resolver.binaries, targets) if found]
    return native_diff(edits, builds, users, len(edits) == len(resolver.native_changes(*targets)))


def _contents(checkout: Checkout, tree: Tree, paths: list[str]) -> dict[str, bytes]:
    """Read the files. One that the tree lacks is empty."""
    present = {path: tree[path] for path in paths if path in tree and tree[path].mode != SUBMODULE}
    return {**dict.fromkeys(paths, b""), **dict(checkout.contents(present))}
