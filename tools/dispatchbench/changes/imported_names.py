"""Finding the functions that use a changed constant through an import, or through another name."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath

from .python_diff import ChangedFunction, Statement

Place = tuple[str, int]
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def with_users(
    changed: Mapping[str, list[ChangedFunction]], read_sources: Callable[[], Mapping[str, bytes]]
) -> dict[str, list[ChangedFunction]]:
    """``read_sources`` gives all of the head's Python files, and is called only if it must be."""
    sources = cache(read_sources)

    @cache
    def parsed(file: str) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return ast.parse(sources()[file])
            except (SyntaxError, ValueError, RecursionError):
                return ast.Module([], [])

    def users(file: str, names: frozenset[str]) -> frozenset[Place]:
        places: set[Place] = set()
        known = {(file, name) for name in names}
        pending = list(known)
        while pending:
            origin, name = pending.pop()
            word, module = re.compile(rf"\b{name}\b".encode()), _module_name(origin).encode()
            for other, text in sources().items():
                is_near = other.rpartition("/")[0] == origin.rpartition("/")[0]
                if (is_near or module in text) and name.encode() in text and word.search(text):
                    lines, aliases = _uses(parsed(other), other, origin, name)
                    places |= {(other, line) for line in lines}
                    pending += {(other, alias) for alias in aliases} - known
                    known.update(pending)
        return frozenset(places)

    def completed(file: str, statement: Statement) -> Statement:
        if statement.import_only or not statement.names:
            return statement
        return replace(statement, elsewhere=users(file, statement.names - {"", "*"}))

    return {
        file: [replace(f, head=tuple(completed(file, s) for s in f.head)) for f in functions]
        for file, functions in changed.items()
    }


def _module_name(file: str) -> str:
    path = PurePosixPath(file)
    return path.parent.name if path.stem == "__init__" else path.stem


def _uses(tree: ast.Module, file: str, origin: str, name: str) -> tuple[set[int], set[str]]:
    """Return the lines of functions that use the name, and the file's names that derive from it."""
    module = _module_name(origin)
    own, modules, aliases = {name} if file == origin else set(), {module}, set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            is_from = isinstance(node, ast.ImportFrom)
            source = getattr(node, "module", None) or PurePosixPath(file).parent.name
            for each in node.names:
                if each.name.rpartition(".")[2] == module:
                    modules.add(each.asname or module)
                if is_from and source.rpartition(".")[2] == module and each.name in (name, "*"):
                    aliases.add(each.asname or name)

    def mentions(root: ast.AST) -> Iterator[int]:
        for node in ast.walk(root):
            if isinstance(node, ast.Name) and node.id in own | aliases:
                yield node.lineno
            elif isinstance(node, ast.Attribute) and node.attr == name:
                holder = getattr(node.value, "id", None) or getattr(node.value, "attr", None)
                yield from [node.end_lineno or node.lineno] * (holder in modules)

    lines: set[int] = set()
    for function in (node for node in ast.walk(tree) if isinstance(node, _Function)):
        lines.update(line for statement in function.body for line in mentions(statement))
        if any(any(mentions(each)) for each in (function.args, *function.decorator_list)):
            lines.update(range(function.body[0].lineno, (function.end_lineno or 0) + 1))
    assigned = (n for n in tree.body if isinstance(n, ast.Assign) and any(mentions(n.value)))
    derived = {each.id for node in assigned for each in node.targets if isinstance(each, ast.Name)}
    return lines, aliases | derived
