"""Adding the user's cases to the built-in ones.

``DISPATCHBENCH_CASES`` names a cases file. The controlling process passes statements and found
types as JSON, in ``DISPATCHBENCH_OWN_CASES``.
"""

import contextlib
import difflib
import hashlib
import json
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from . import api, catalog
from .api import Call, Operand, Row
from .case import Case
from .library_cases import library_cases
from .statements import StatementCase

_MODULE, _GIVEN = "dispatchbench_cases", "DISPATCHBENCH_OWN_CASES"


class CasesFileError(Exception):
    """An error in a cases file. The message starts with the file and the line."""

    @property
    def user_message(self) -> str:
        """The text to show the user, without the exception's class name in front."""
        return str(self)


def all_cases() -> dict[str, Case]:
    """Return the built-in cases, followed by the library's and the statements."""
    file, given = os.environ.get("DISPATCHBENCH_CASES"), _given()
    library = [*_with_file(file)] if file else []
    if types_file := given.get("types_file"):
        library += library_cases(json.loads(Path(types_file).read_bytes()))
    statements = _statements()
    if not (library or statements):
        return catalog.CASES
    # Statements replace the default set. So do a library's cases, unless the user named it.
    built_in = not statements and given.get("built_in", True)
    cases = [case if built_in else replace(case, default=False) for case in catalog.CASES.values()]
    cases += (replace(case, default=False) if statements else case for case in library)
    return catalog.by_id([*cases, *statements])


def find(case_id: str) -> Case:
    """Return a case that is not built in. A statement does not load the cases file."""
    return _find(case_id, *map(os.environ.get, ("DISPATCHBENCH_CASES", _GIVEN)))


@cache
def _find(case_id: str, *settings: str | None) -> Case:
    statement = next((case for case in _statements() if case.id == case_id), None)
    return statement or _indexed(*settings)[case_id]


@cache
def _indexed(*settings: str | None) -> dict[str, Case]:
    return all_cases()


def _given() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(_GIVEN) or "{}"))


def _statements() -> list[Case]:
    return list(map(StatementCase.of, _given().get("statements", ())))


@contextlib.contextmanager
def locating_errors(case: Case) -> Iterator[None]:
    """If a case from the cases file fails, add the responsible line to the error."""
    try:
        yield
    except Exception as error:
        row = case.operand if case.call.name in catalog.CALLS else case.call
        if case.source_digest is None or not os.path.isfile(row._file):
            raise
        raise _located(error, row._file, row._line) from error


@cache
def _with_file(file: str) -> list[Case]:
    """Return the file's cases, and the built-in cases that they add to the default set."""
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
    return [*plain, *own]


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
