"""Which parts of a test's source can be timed: its statements, without their assertions."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import CodeType
from typing import Any

_CHECK = re.compile(r"_?assert.*|allclose|isclose|equal|isinstance|all|any")
_READS_A_RESULT = re.compile("tolist|item|numpy|len")
# These blocks expect an error, or keep a record of every call, which would look like a leak.
_UNTIMED_BLOCK = re.compile(r"[rR]aises|[wW]arns|assertLogs|deprecated_call|record=True|profile\(")
_LOOPS = (ast.For, ast.While)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LEAVING = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal)


@dataclass(frozen=True, eq=False)
class Unit:
    """A statement of a test function. A loop is one unit, and so is each statement inside it."""

    node: ast.stmt
    earlier: tuple[ast.stmt, ...] | None
    """The function's statements that lead to it, or None if it is inside a loop."""
    loop: Unit | None = None
    """The outermost loop around it."""

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, _LOOPS)

    @cached_property
    def pieces(self) -> tuple[str, ...]:
        """The code that could be timed in its place, the narrowest first."""
        usable = (each for each in _pieces(self.node) if not _leaves(each))
        return tuple(dict.fromkeys(map(ast.unparse, usable)))

    def setup(self) -> CodeType:
        """Return the code that makes the statement's inputs from the function's arguments."""
        if self.earlier is None or any(map(_leaves, self.earlier)):
            raise ValueError("its setup cannot be run again")
        source = "\n".join(ast.unparse(_without_checks(each)) for each in self.earlier)
        return compile(source, "<setup>", "exec", dont_inherit=True)


def units_of(code: CodeType) -> dict[int, Unit]:
    """Map each line of a function to its innermost unit."""
    function = _functions(code.co_filename).get((code.co_firstlineno, code.co_name))
    return dict(_units(function.body, (), None)) if function else {}


@cache
def _functions(file: str) -> dict[tuple[int, str], ast.FunctionDef]:
    with open(file, "rb") as source:
        nodes = ast.walk(ast.parse(source.read()))
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return {(min([f.lineno, *(d.lineno for d in f.decorator_list)]), f.name): f for f in functions}


def _units(
    block: Sequence[Any], earlier: tuple[ast.stmt, ...] | None, loop: Unit | None
) -> Iterator[tuple[int, Unit]]:
    for at, node in enumerate(block):
        own = None if earlier is None else (*earlier, *block[:at])
        if isinstance(node, _DEFINITIONS):
            # A decorator or a metaclass does its work here.
            lines = range(min(n.lineno for n in (node, *node.decorator_list)), node.lineno + 1)
            yield from dict.fromkeys(lines, Unit(node, own, loop)).items()
            continue
        if any(_UNTIMED_BLOCK.search(ast.unparse(item)) for item in getattr(node, "items", ())):
            continue
        unit = Unit(node, own, loop)
        inner = (None, loop or unit) if unit.is_loop else (own, loop)
        for name in ("body", "orelse", "finalbody"):
            yield from _units(getattr(node, name, ()), *inner)
        # The header comes last, so that it keeps a line that it shares with its body.
        last = node.body[0].lineno - 1 if hasattr(node, "body") else node.end_lineno
        owner = loop if loop and unit.is_loop else unit
        yield from ((line, owner) for line in range(node.lineno, max(last, node.lineno) + 1))


def _pieces(node: ast.stmt) -> Iterator[ast.AST]:
    if isinstance(node, ast.Assert | ast.If) or _is_check(node):
        whole: Any = getattr(node, "test", None) or getattr(node, "value", None)
        operands = list(_operands(whole))
        yield from filter(_does_work, map(_result_of, operands))
        yield from operands
        yield from [whole] * (not isinstance(node, ast.Expr) and _does_work(whole))
    elif isinstance(node, ast.Expr | ast.Return):
        yield from [node.value] if node.value and _does_work(node.value) else []
    elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Delete):
        yield from [node] * _does_work(node)
    elif isinstance(node, (*_LOOPS, ast.With)):
        yield _without_checks(node)
    elif isinstance(node, _DEFINITIONS):
        yield from [node] * bool(node.decorator_list or getattr(node, "bases", None))


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the expressions that an assertion is about."""
    if isinstance(node, ast.Compare):
        inner = [node.left, *node.comparators]
    elif isinstance(node, ast.BoolOp):
        inner = node.values
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        inner = [node.operand]
    elif isinstance(node, ast.Call) and _CHECK.fullmatch(_name_called(node)):
        inner = [*_receiver(node.func), *node.args]
    else:
        yield from [node] * (_does_work(node) and not isinstance(node, ast.Starred | ast.Lambda))
        return
    for each in inner:
        yield from _operands(each)


def _result_of(node: ast.expr) -> ast.expr:
    """Drop what only reads a result for an assertion, such as `.shape` or `.tolist()`."""
    inner = _receiver(node)
    if isinstance(node, ast.Call) and _READS_A_RESULT.fullmatch(_name_called(node)):
        inner = _receiver(node.func) or node.args[:1]
    return _result_of(inner[0]) if inner else node


def _receiver(node: ast.expr) -> list[ast.expr]:
    """Return the object whose attribute this is, unless that is a plain or dotted name."""
    start = node
    while isinstance(start, ast.Attribute):
        start = start.value
    return [] if start is node or isinstance(start, ast.Name) else [start]


def _name_called(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


def _is_check(node: ast.AST) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and _name_called(call).lstrip("_").startswith("assert")


def _does_work(node: ast.AST) -> bool:
    working = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.Compare, ast.AugAssign)
    return any(
        isinstance(each, working) or (isinstance(each, ast.UnaryOp) and not _is_literal(each))
        for each in ast.walk(node)
    )


def _is_literal(node: ast.UnaryOp) -> bool:
    return isinstance(node.operand, ast.Constant)


def _leaves(node: ast.AST) -> bool:
    """Check whether the code could leave the function, or needs its scopes."""
    if isinstance(node, (*_DEFINITIONS, ast.Lambda)):
        return False
    return isinstance(node, _LEAVING) or any(map(_leaves, ast.iter_child_nodes(node)))


class _CheckRemover(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Assert) or _is_check(node):
            whole: Any = getattr(node, "test", None) or getattr(node, "value", None)
            return [*map(ast.Expr, _operands(whole))] or ast.Pass()
        node = self.generic_visit(node)
        is_subtest = isinstance(node, ast.With) and "subTest" in ast.unparse(node.items[0])
        return getattr(node, "body", node) if is_subtest else node


def _without_checks(node: ast.stmt) -> ast.AST:
    return _CheckRemover().generic_visit(ast.Module([copy.deepcopy(node)], []))
