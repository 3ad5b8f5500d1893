"""Finding the statements that differ between two versions of a Python file.

Syntax trees are compared, so comments, docstrings, formatting and annotations are not changes.
"""

from __future__ import annotations

import ast
import builtins
import copy
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from ..base.text import cut

MODULE = "<module>"
_LONGEST_DECORATOR = 60

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_METADATA = {"__all__", "__doc__", "__version__"}
# Any other call at import may register or patch something, and so change calls that were not timed.
_INERT = {"TypeVar", "ParamSpec", "getLogger", "frozenset", "set", "tuple", "dict", "object"}


@dataclass(frozen=True)
class Statement:
    line: int
    shown_by: frozenset[int]
    """Running any one of these lines shows that the statement had an effect on a call."""
    guard: frozenset[int] = frozenset()
    """For a statement in a branch that raises, the lines of the test that leads there."""
    import_only: bool = False
    """Whether it only adds or removes a name, which no unchanged code can be using."""
    names: frozenset[str] = frozenset()
    """The module's names that it sets, which other modules may import."""
    elsewhere: frozenset[tuple[str, int]] = frozenset()
    """More files and lines that show its effect, because they use those names."""


@dataclass(frozen=True)
class ChangedFunction:
    name: str
    """A qualified name. Code that runs at import is under `<module>` or its class's name."""
    base: tuple[Statement, ...]
    head: tuple[Statement, ...]
    at_import: bool = False


@dataclass(frozen=True)
class _Placed:
    """A statement without the statements that it contains, and the blocks that it is in."""

    node: Any
    place: tuple[str, ...]
    guard: frozenset[int] = frozenset()

    @property
    def text(self) -> str:
        bare = copy.copy(self.node)
        for block in _BLOCKS:
            if hasattr(bare, block):
                setattr(bare, block, [])
        return f"{self.place} {ast.dump(bare)}"

    @property
    def line(self) -> int:
        return int(getattr(self.node, "pattern", self.node).lineno)

    @property
    def own_lines(self) -> range:
        inner = next((getattr(self.node, b) for b in _BLOCKS if getattr(self.node, b, None)), None)
        last = _Placed(inner[0], ()).line - 1 if inner else self.node.end_lineno
        return range(self.line, max(self.line, last) + 1)


class _File:
    def __init__(self, source: bytes) -> None:
        self.scopes: dict[str, list[_Placed]] = defaultdict(list)
        self.at_import = {MODULE}
        self.written: dict[str, list[list[bytes]]] = defaultdict(list)
        """The source lines of each definition of a function or a class."""
        self._lines = source.splitlines()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._add(ast.parse(source).body, MODULE, ())

    def _add(
        self,
        nodes: Sequence[Any],
        scope: str,
        place: tuple[str, ...],
        guard: frozenset[int] = frozenset(),
    ) -> None:
        in_class = scope in self.at_import and scope != MODULE
        for node in filter(_has_effect, nodes):
            if isinstance(node, _Function | ast.ClassDef):
                if scope not in self.at_import:
                    # Each call makes the function anew, so it matters where that happens.
                    made = ast.copy_location(ast.Name(node.name), node)
                    made.end_lineno = node.lineno
                    self.scopes[scope].append(_Placed(made, place, guard))
                self._add_definition(node, scope)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    (single := copy.copy(node)).names = [alias]
                    self.scopes[scope].append(_Placed(single, place, guard))
            elif isinstance(node, ast.If) and _name_of(node.test) == "TYPE_CHECKING":
                self._add(node.orelse, scope, place, guard)
            else:
                self.scopes[scope].append(placed := _Placed(_essence(node, in_class), place, guard))
                for block in _BLOCKS:
                    inner = getattr(node, block, ())
                    own = _guard(placed, inner) if scope not in self.at_import else frozenset()
                    self._add(inner, scope, (*place, block), guard or own)

    def _add_definition(self, node: _Function | ast.ClassDef, scope: str) -> None:
        outer = "" if scope == MODULE else f"{scope}." + "<locals>." * (scope not in self.at_import)
        name = outer + node.name
        if isinstance(node, ast.ClassDef):
            self.at_import.add(name)
        else:
            node.returns = None
            for argument in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
                argument.annotation = None
        first = min(each.lineno for each in (node, *node.decorator_list))
        # The file's first two lines may name the encoding of the others.
        self.written[name].append(self._lines[:2] + self._lines[first - 1 : node.end_lineno])
        self.scopes[name].append(_Placed(node, ()))
        self._add(node.body, name, ())

    def statement(self, scope: str, placed: _Placed, other: _File) -> Statement:
        """``other`` is the file on the other side."""
        if isinstance(node := placed.node, _Function):
            # A new signature or decorator affects every call of the function.
            lines = set(range(node.body[0].lineno, (node.end_lineno or 0) + 1))
        else:
            lines = set(placed.own_lines)
        if isinstance(node, ast.Global | ast.Nonlocal):
            # This is no instruction, but it changes those that use its names.
            inside = (each for own in self.scopes[scope][1:] for each in ast.walk(own.node))
            lines = {n.lineno for n in inside if isinstance(n, ast.Name) and n.id in node.names}
        if scope in self.at_import:
            lines.update(line for name in _defined_by(node) for line in self._mentions[name])
            if isinstance(node, ast.ClassDef):
                lines.update(range(node.lineno, (node.end_lineno or 0) + 1))
        names = frozenset(_defined_by(node) if scope == MODULE else ())
        import_only = self._is_import_only(scope, node, other)
        return Statement(placed.line, frozenset(lines), placed.guard, import_only, names)

    def _is_import_only(self, scope: str, node: ast.AST, other: _File) -> bool:
        if scope != MODULE:
            # A class that one side lacks. Its methods are changes of their own.
            return scope in self.at_import and "." not in scope and scope not in other.bound
        if isinstance(node, ast.Import) and not node.names[0].asname:
            return True
        targets = getattr(node, "targets", [])
        called = {_name_of(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)}
        binds = isinstance(node, ast.Import | ast.ImportFrom) or (
            bool(targets) and all(isinstance(t, ast.Name) for t in targets) and called <= _INERT
        )
        return binds and other.bound.isdisjoint(_defined_by(node))

    @cached_property
    def bound(self) -> set[str]:
        """The names that mean something at the top of this file."""
        assigned = (name for placed in self.scopes[MODULE] for name in _defined_by(placed.node))
        return {"*", *dir(builtins), *self.scopes, *assigned}

    @cached_property
    def _mentions(self) -> dict[str, set[int]]:
        lines = defaultdict(set)
        for scope in self.scopes.keys() - self.at_import:
            for definition in (p.node for p in self.scopes[scope] if isinstance(p.node, _Function)):
                for node in ast.walk(definition):
                    if isinstance(node, ast.Name | ast.Attribute):
                        lines[_name_of(node)].add(node.end_lineno or node.lineno)
        return lines


def _guard(placed: _Placed, block: Sequence[Any]) -> frozenset[int]:
    """Return the lines that lead to this block of a statement, if it is an error branch."""
    node = placed.node
    if isinstance(node, ast.If) and block and isinstance(block[-1], ast.Raise):
        return frozenset(placed.own_lines)
    handlers = [each for each in block if isinstance(each, ast.ExceptHandler)]
    if handlers and all(isinstance(each.body[-1], ast.Raise) for each in handlers):
        return frozenset([node.body[0].lineno])
    return frozenset()


def _essence(node: Any, in_class: bool) -> Any:
    """Drop the text of PyTorch's `add_docstr`, and an annotation that cannot define a field."""
    call = getattr(node, "value", None)
    if isinstance(call, ast.Call) and _name_of(call.func).endswith("add_docstr"):
        del call.args[1:]
    if isinstance(node, ast.AnnAssign) and node.value and not in_class:
        return ast.copy_location(ast.Assign([node.target], node.value), node)
    return node


def _has_effect(node: ast.AST) -> bool:
    if isinstance(node, _Function):
        return "overload" not in map(_name_of, node.decorator_list)
    if isinstance(node, ast.Assign | ast.AugAssign) and set(_defined_by(node)) <= _METADATA:
        return False
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not is_docstring


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _defined_by(node: ast.AST) -> Iterator[str]:
    """Yield the names that a statement assigns or imports, or whose objects it may modify."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield (node.names[0].asname or node.names[0].name).partition(".")[0]
    elif isinstance(node, ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for each in getattr(target, "elts", None) or [target]:
                yield _name_of(each.value if isinstance(each, ast.Subscript) else each)


def _is_undecorated(node: ast.AST) -> bool:
    return isinstance(node, _Function) and not node.decorator_list


def changed_functions(base: bytes, head: bytes) -> list[ChangedFunction]:
    try:
        old, new = _File(base), _File(head)
    except (SyntaxError, ValueError, RecursionError):
        return [ChangedFunction(MODULE, (), (), at_import=True)]
    changed = []
    for name in {**new.scopes, **old.scopes}:
        if name != MODULE and old.written[name] == new.written[name]:
            continue
        before, after = old.scopes.get(name, []), new.scopes.get(name, [])
        texts = [[placed.text for placed in side] for side in (before, after)]
        if texts[0] == texts[1]:
            continue
        edits = SequenceMatcher(None, texts[0], texts[1], autojunk=False).get_opcodes()
        edits = [edit for edit in edits if edit[0] != "equal"]
        removed = (
            old.statement(name, p, new) for _, at, end, _, _ in edits for p in before[at:end]
        )
        added = (new.statement(name, p, old) for _, _, _, at, end in edits for p in after[at:end])
        at_import = name in (new if after else old).at_import
        if "." not in name and name not in new.bound and _is_undecorated(before[0].node):
            # Nothing on the head can call a function that is gone.
            removed = (replace(each, import_only=True) for each in removed)
        whole = ChangedFunction(name, tuple(removed), tuple(added), at_import)
        changed += (
            _by_definition(whole, before, after) if name.rpartition(".")[2] == "_" else [whole]
        )
    return changed


def _by_definition(
    whole: ChangedFunction, before: Sequence[_Placed], after: Sequence[_Placed]
) -> list[ChangedFunction]:
    """Many handlers are named `_`, so each is named by its decorator."""
    old, new = (
        [each.node for each in side if isinstance(each.node, _Function)] for side in (before, after)
    )
    if whole.at_import:
        return [whole]

    def label(node: _Function) -> str:
        text = ast.unparse(node.decorator_list[-1]) if node.decorator_list else ""
        return f"{whole.name} @{cut(text, _LONGEST_DECORATOR)}" if text else whole.name

    was, now = [*map(label, old)], [*map(label, new)]
    if len(was) == len(now):
        # A handler whose decorator changed is still the same one, if it has kept its place.
        was = [b if a not in now and b not in was else a for a, b in zip(was, now, strict=True)]
    parts: dict[str, tuple[list[Statement], list[Statement]]] = defaultdict(lambda: ([], []))
    sides = (whole.base, old, was), (whole.head, new, now)
    for side, (statements, nodes, labels) in enumerate(sides):
        for each in statements:
            at = max(sum(node.lineno <= each.line for node in nodes) - 1, 0)
            parts[labels[at]][side].append(each)
    return [ChangedFunction(name, (*base,), (*head,)) for name, (base, head) in parts.items()]
