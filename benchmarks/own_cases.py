"""Loading the user's cases file, which ``DISPATCHBENCH_CASES`` names."""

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
    """An error in a cases file. The message starts with the file and the line."""

    @property
    def user_message(self) -> str:
        """The text to show the user, without the exception's class name in front."""
        return str(self)


def all_cases() -> dict[str, Case]:
    """Return the built-in cases, followed by those of the cases file."""
    file = os.environ.get("DISPATCHBENCH_CASES")
    return _with_file(file) if file else catalog.CASES


@contextlib.contextmanager
def locating_errors(case: Case) -> Iterator[None]:
    """If a case from the cases file fails, add the responsible line to the error."""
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
        raise CasesFileError(f"{file} must define `OPERANDS = [...]` or `CALLS = [...]`")

    every_call, every_operand = {**catalog.CALLS, **calls}, {**catalog.OPERANDS, **operands}
    combinations = [
        (call, _look_up(name, every_operand, "operand", call))
        for call in calls.values()
        for name in ("tensor", *(call.operands or operands or ["subclass"]))
    ]
    for operand in operands.values():
        for name in operand.calls:
            combinations.append((_look_up(name, every_call, "call", operand), operand))
    digest = hashlib.sha256(b"\0".join([source, *_helper_sources(file)])).hexdigest()[:12]
    own = [
        case
        for call, operand in combinations
        for case in catalog.make_cases(call, operand, default=True, source_digest=digest)
    ]
    # The plain Tensor cases are the baseline for overhead, so they join the default set too.
    plain_ids = [case.plain_id for case in own if case.plain_id in catalog.CASES]
    plain = [replace(catalog.CASES[case_id], default=True) for case_id in plain_ids]
    return catalog.by_id([*catalog.CASES.values(), *plain, *own])


def _helper_sources(file: str) -> Iterator[bytes]:
    """Yield the source of the modules imported from the file's folder, but not the tested one."""
    for name, module in sorted(sys.modules.items()):
        top, path = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        beside = os.path.join(os.path.dirname(file), top)
        is_beside = isinstance(path, str) and path.startswith((f"{beside}.", f"{beside}/"))
        if is_beside and top != os.environ.get("DISPATCHBENCH_PACKAGE", "torch"):
            with open(str(path), "rb") as stream:
                yield stream.read()


def _run(file: str, source: bytes) -> dict[str, Any]:
    # This environment may lack dispatchbench, and must not load a second copy of the suite.
    for name in ("dispatchbench", "dispatchbench.suite"):
        sys.modules.setdefault(name, ModuleType(name))
    sys.modules["dispatchbench.suite.api"] = vars(sys.modules["dispatchbench.suite"])["api"] = api
    vars(sys.modules["dispatchbench"])["suite"] = sys.modules["dispatchbench.suite"]
    # The folder goes last, so that a checkout's `torch` folder next to the file shadows nothing.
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
        location = _location(file, _line_that_assigns(file, list_name))
        raise CasesFileError(f"{location}: `{list_name}` must be a list of `{kind.__name__}(...)`")
    rows: dict[str, Row] = {}
    for row in listed:
        if row.name in taken or row.name in rows:
            location = _location(row._file, row._line)
            raise CasesFileError(f"{location}: the name {row.name!r} is taken; choose another")
        rows[row.name] = row
    return rows


def _line_that_assigns(file: str, name: str) -> int | None:
    with open(file, "rb") as stream:
        lines = [n for n, line in enumerate(stream, 1) if line.startswith(name.encode())]
    return lines[-1] if lines else None


def _look_up(name: str, rows: Mapping[str, Row], kind: str, source: Call | Operand) -> Row:
    if name not in rows:
        near = difflib.get_close_matches(name, rows) or list(rows)
        location = _location(source._file, source._line)
        raise CasesFileError(f"{location}: there is no {kind} {name!r}; try {', '.join(near)}")
    return rows[name]


def _located(error: BaseException, file: str, line: int | None) -> CasesFileError:
    """Wrap the error with the last line of ``file`` in its traceback, or else with ``line``."""
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == file), line)
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        line, cause = error.lineno, error.msg
    return CasesFileError(f"{_location(file, line)}: {type(error).__name__}: {cause}")


def _location(file: str, line: int | None) -> str:
    return f"{file}, line {line}" if line else file
