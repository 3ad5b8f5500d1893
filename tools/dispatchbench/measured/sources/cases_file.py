"""The cases of the user's cases file."""

import difflib
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any

from ...suite import catalog
from ...suite.api import Call, Operand, Row
from ..cases.case import Case, package_under_test
from ..cases.operand_case import on_each_device
from ..errors import UserError, at_line, located
from ..pinning import is_within
from .catalog import CASES
from .source import Offer, Settings


def offer(settings: Settings) -> Offer | None:
    if not (file := settings["cases_file"]):
        return None
    return Offer(partial(_cases, file), replaces_defaults=not settings.get("built_in", True))


@cache
def _cases(file: str) -> list[Case]:
    """Return the file's cases, and the built-in cases that they add to the default set."""
    with open(file, "rb") as stream:
        source = stream.read()
    names = _run(file, source)
    calls = _rows(file, names, "CALLS", Call, catalog.CALLS)
    operands = _rows(file, names, "OPERANDS", Operand, catalog.OPERANDS)
    if not calls and not operands:
        raise UserError(f"{file} must define `OPERANDS = [...]` or `CALLS = [...]`")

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
        for case in on_each_device(call, operand, default=True, source_digest=digest)
    ]
    # The plain Tensor cases are the baseline for overhead, so they join the default set too.
    plain_ids = [case.plain_id for case in own if case.plain_id in CASES]
    plain = [replace(CASES[case_id], default=True) for case_id in plain_ids]
    return [*plain, *own]


def _helper_sources(file: str) -> Iterator[bytes]:
    """Yield the source of the modules imported from the file's folder, but not the tested one."""
    for name, module in sorted(sys.modules.items()):
        top, path = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        beside = os.path.join(os.path.dirname(file), top)
        is_beside = isinstance(path, str) and path.startswith((f"{beside}.", f"{beside}/"))
        if is_beside and not is_within(name, [package_under_test()]):
            with open(str(path), "rb") as stream:
                yield stream.read()


def _run(file: str, source: bytes) -> dict[str, Any]:
    # The folder goes last, so that a checkout's `torch` folder next to the file shadows nothing.
    sys.path.append(os.path.dirname(file))

    module = ModuleType("dispatchbench_cases")
    sys.modules[module.__name__], module.__file__ = module, file
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise located(error, file, None) from error
    return vars(module)


def _rows(
    file: str, names: dict[str, Any], list_name: str, kind: type[Row], taken: Mapping[str, Row]
) -> dict[str, Row]:
    listed = names.get(list_name, ())
    if not isinstance(listed, list | tuple) or not all(isinstance(row, kind) for row in listed):
        message = f"`{list_name}` must be a list of `{kind.__name__}(...)`"
        raise at_line(file, _line_that_assigns(file, list_name), message)
    rows: dict[str, Row] = {}
    for row in listed:
        if row.name in taken or row.name in rows:
            raise at_line(row._file, row._line, f"the name {row.name!r} is taken; choose another")
        rows[row.name] = row
    return rows


def _line_that_assigns(file: str, name: str) -> int | None:
    with open(file, "rb") as stream:
        lines = [n for n, line in enumerate(stream, 1) if line.startswith(name.encode())]
    return lines[-1] if lines else None


def _look_up(name: str, rows: Mapping[str, Row], kind: str, source: Call | Operand) -> Row:
    if name not in rows:
        near = difflib.get_close_matches(name, rows) or list(rows)
        message = f"there is no {kind} {name!r}; try {', '.join(near)}"
        raise at_line(source._file, source._line, message)
    return rows[name]
