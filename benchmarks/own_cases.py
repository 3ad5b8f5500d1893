"""The user's cases file, which ``DISPATCHBENCH_CASES`` names."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

from . import api, catalog
from .api import Call, Operand
from .case import Case

_MODULE = "dispatchbench_cases"

Row = TypeVar("Row", Call, Operand)


class CasesFileError(Exception):
    """The message starts with the file and the line."""

    @property
    def told(self) -> str:
        """What the user is told, which needs no name of ours before it."""
        return str(self)


def all_cases() -> dict[str, Case]:
    """The built-in cases, and then the file's."""
    file = os.environ.get("DISPATCHBENCH_CASES")
    return _with_file(file) if file else catalog.CASES


@contextlib.contextmanager
def blaming(case: Case) -> Iterator[None]:
    """Gives a failure of one of the file's cases the line that led to it."""
    try:
        yield
    except Exception as error:
        if case.source_digest is None:
            raise
        row = case.operand if case.call.name in catalog.CALLS else case.call
        raise _located(error, row._file, row._line) from error


@cache
def _with_file(file: str) -> dict[str, Case]:
    with open(file, "rb") as stream:
        source = stream.read()
    names = _run(file, source)
    calls = _rows(file, names, "CALLS", Call, catalog.CALLS)
    operands = _rows(file, names, "OPERANDS", Operand, catalog.OPERANDS)
    if not calls and not operands:
        raise CasesFileError(f"{file} has no `OPERANDS = [...]` and no `CALLS = [...]`")

    every_call, every_operand = {**catalog.CALLS, **calls}, {**catalog.OPERANDS, **operands}
    meetings = [
        (call, _named(name, every_operand, "operand", call))
        for call in calls.values()
        for name in ("tensor", *(call.operands or operands or ["subclass"]))
    ]
    for operand in operands.values():
        for name in operand.calls:
            meetings.append((_named(name, every_call, "call", operand), operand))
    digest = hashlib.sha256(b"\0".join([source, *_helpers(file)])).hexdigest()[:12]
    own = [
        case
        for call, operand in meetings
        for case in catalog.make_cases(call, operand, default=True, source_digest=digest)
    ]
    # The plain cases that overhead is counted from join the default set too.
    plain = [replace(catalog.CASES[i], default=True) for i in _built_in_plain_ids(own)]
    return catalog.by_id([*catalog.CASES.values(), *plain, *own])


def _helpers(file: str) -> Iterator[bytes]:
    """The source of each module that was imported from beside the file, less the one under test."""
    for name, module in sorted(sys.modules.items()):
        top, path = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        beside = os.path.join(os.path.dirname(file), top)
        is_beside = isinstance(path, str) and path.startswith((f"{beside}.", f"{beside}/"))
        if is_beside and top != os.environ.get("DISPATCHBENCH_PACKAGE", "torch"):
            with open(str(path), "rb") as stream:
                yield stream.read()


def _built_in_plain_ids(cases: list[Case]) -> list[str]:
    return [case.plain_id for case in cases if case.plain_id in catalog.CASES]


def _run(file: str, source: bytes) -> dict[str, Any]:
    # This environment need not have dispatchbench, and must not load a second copy of the suite.
    for name in ("dispatchbench", "dispatchbench.suite"):
        sys.modules.setdefault(name, ModuleType(name))
    sys.modules["dispatchbench.suite.api"] = vars(sys.modules["dispatchbench.suite"])["api"] = api
    vars(sys.modules["dispatchbench"])["suite"] = sys.modules["dispatchbench.suite"]
    # Last, so that a checkout's own `torch` folder beside the file shadows nothing.
    sys.path.append(os.path.dirname(file))

    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = file
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _located(error, file, None) from error
    return vars(module)


def _rows(
    file: str, names: dict[str, Any], list_name: str, kind: type[Row], taken: Mapping[str, Row]
) -> dict[str, Row]:
    listed = names.get(list_name, ())
    if not isinstance(listed, list | tuple) or not all(isinstance(row, kind) for row in listed):
        place = _place(file, _line_that_assigns(file, list_name))
        raise CasesFileError(f"{place}: `{list_name}` must be a list of `{kind.__name__}(...)`")
    rows: dict[str, Row] = {}
    for row in listed:
        if row.name in taken or row.name in rows:
            raise CasesFileError(f"{_place(row._file, row._line)}: the name {row.name!r} is taken")
        rows[row.name] = row
    return rows


def _line_that_assigns(file: str, name: str) -> int | None:
    with open(file, "rb") as stream:
        lines = [n for n, line in enumerate(stream, 1) if line.startswith(name.encode())]
    return lines[-1] if lines else None


def _named(name: str, rows: Mapping[str, Row], kind: str, asker: Call | Operand) -> Row:
    if name not in rows:
        near = difflib.get_close_matches(name, rows) or list(rows)
        place = _place(asker._file, asker._line)
        raise CasesFileError(f"{place}: there is no {kind} {name!r}; try {', '.join(near)}")
    return rows[name]


def _located(error: BaseException, file: str, line: int | None) -> CasesFileError:
    """At the last line of the file that was running, if any was."""
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == file), line)
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        line, cause = error.lineno, error.msg
    return CasesFileError(f"{_place(file, line)}: {type(error).__name__}: {cause}")


def _place(file: str, line: int | None) -> str:
    return f"{file}, line {line}" if line else file
