"""Trying a library's types: how to construct each one, and which built-in calls it supports."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ...suite import catalog
from ..cases import devices
from ..cases.case import Case, by_id
from ..forks import Died, can_fork
from ..shared_imports import FreshForks
from . import constructors
from .classes import Found, describe_error, find_types
from .rows import Row, cases_of, namespace
from .wanted import Wanted, digest

_TIMEOUT_S = 60
# A call that breaks its own operand does so within a few calls.
_TRIED_CALLS = 4
# Some types accept only a weight matrix.
_VECTOR, _MATRIX = (2,), (16, 16)
_ONLY_FOR_MODES = ("zeros", "enter")
# Many hooks have a branch for training, which only the last of these calls takes.
_CALLS = (*catalog.GENERAL_CALLS, "autograd:record")
_LEFT_OUT = {"left_out": True, "error": "this run did not try it"}


def discover(packages: Sequence[str], wanted: Wanted) -> list[Row]:
    """Describe each type."""
    rows, types = dict[str, Row](), find_types(packages)
    usable = {}
    for found in types:
        parts = re.sub(r"[^\w.]", "_", f"{found.module}.{found.name}", flags=re.ASCII).split(".")
        names = ("_".join(parts[start:]) for start in reversed(range(len(parts))))
        name = next((n for n in names if n not in rows and n not in catalog.OPERANDS), None)
        name = name or f"type_{len(rows)}"
        rows[name] = {"module": found.module, "name": found.name, "id": name, "error": found.error}
        if found.kind:
            usable[name] = found
    kinds = {name: found.kind for name, found in usable.items() if found.kind}
    tried = wanted.types(kinds, _CALLS)
    for name, kind in kinds.items():
        rows[name] = {**rows[name], "digest": digest(kind), **({} if name in tried else _LEFT_OUT)}
    jobs = {
        name: partial(_describe, usable[name], rows[name], wanted)
        for name in kinds
        if name in tried
    }
    # A guessed constructor may crash, or leave a mode on.
    if can_fork():
        found_out = {name: each.result for name, each in FreshForks(_TIMEOUT_S).run(jobs).items()}
    else:
        found_out = {name: job() for name, job in jobs.items()}
    crashed = {"error": "the process crashed or hung while constructing or using it"}
    for name, result in found_out.items():
        rows[name] = {**rows[name], **(crashed if isinstance(result, Died) else result)}
    return list(rows.values())


def _describe(found: Found, row: Row, wanted: Wanted, *_: object) -> Row:
    """Choose the first constructor whose instance supports any call."""
    assert found.kind is not None
    errors, accepted, only_constructed = [], list[str](), None
    row = {**row, "accepted": accepted}
    for constructor in constructors.ways(found.kind, _reference(found)):
        try:
            shape = _shape_for(found, constructor)
        except Exception as error:
            errors.append(f"{constructor} raised {describe_error(error)}")
            # No choice of arguments excuses these, so they are a fault of the library's.
            accepted += [constructor] * isinstance(error, NameError | ImportError)
            continue
        accepted.append(constructor)
        tried = _supported({**row, "constructor": constructor}, found.kind, shape, wanted)
        if len(tried["calls"]) > ("construct" in tried["calls"]):
            return tried
        only_constructed = only_constructed or tried
    if only_constructed and (only_constructed["calls"] or only_constructed["construct"]):
        return only_constructed
    return {**row, "error": next(iter(errors), "it supports none of the built-in calls")}


def _reference(found: Found) -> str:
    """Return the shortest expression that names the type, once its module is imported."""
    package, *parts = found.module.split(".")
    holder, path = sys.modules[package], package
    while getattr(holder, "__dict__", {}).get(found.name) is not found.kind:
        if not parts:
            # A function of the same name hides the module.
            return f"importlib.import_module({found.module!r}).{found.name}"
        holder, path = getattr(holder, parts[0], holder), f"{path}.{parts.pop(0)}"
    return f"{path}.{found.name}"


def _shape_for(found: Found, constructor: str) -> tuple[int, ...]:
    def construct(shape: tuple[int, ...]) -> tuple[int, ...]:
        made = eval(constructor, {**namespace(found.module), "plain": torch.ones(shape)})
        if type(made) is not found.kind:
            raise TypeError(f"it gave a {type(made).__name__}")
        return shape

    try:
        return construct(_VECTOR)
    except Exception:
        return construct(_MATRIX)


def _supported(row: Row, kind: type, shape: tuple[int, ...], wanted: Wanted) -> dict[str, Any]:
    """Add the rows' source, with only the calls that work on the CPU, and why the others fail."""
    constructor, name, mode = row["constructor"], row["id"], constructors.is_mode(kind)
    how = f"context=lambda: {constructor}" if mode else f"wrap=lambda plain: {constructor}"
    is_usual = constructor.endswith(f".{row['name']}(plain)") and shape == _VECTOR
    left_out = ["construct"] * (not is_usual) + [*_ONLY_FOR_MODES] * (not mode)
    construct = (
        f'Call("construct_{name}", {constructor!r}, plain="plain", operands=["{name}"], '
        f'setup="plain = torch.ones({shape}, device=device)", shape={shape}, reaches="nothing")'
    )

    def with_calls(calls: list[str], own: bool, unsupported: dict[str, str]) -> dict[str, Any]:
        # A library's results may rightly differ from a plain Tensor's.
        listed = ", ".join(f'"{call}"' for call in calls)
        operand = f'Operand("{name}", {how}, is_right=lambda *results: True, calls=[{listed}])'
        sources = {"operand": operand, "construct": construct if own else None}
        return {**row, **sources, "calls": calls, "unsupported": unsupported}

    calls = [c for c in _CALLS if c not in left_out]
    own = not (is_usual or mode)
    cases, unsupported = list(cases_of(with_calls(calls, own, {}))), dict[str, str]()
    has_call = False
    for case in by_id(cases).values():
        # The first call that works decides the constructor, so it is tried even if not wanted.
        if has_call and not wanted.call(case.call.name, name):
            unsupported[case.id] = str(_LEFT_OUT["error"])
        elif not devices.why_absent(case.device) and _on_cpu(case) not in unsupported:
            try:
                case.try_calls(_TRIED_CALLS)
                has_call |= not case.call.name.startswith("construct")
            except Exception as error:
                unsupported[case.id] = describe_error(error)
    working = [case.call.name for case in cases if _on_cpu(case) == case.id not in unsupported]
    return with_calls(
        [c for c in calls if c in working], f"construct_{name}" in working, unsupported
    )


def _on_cpu(case: Case) -> str:
    return replace(case, device="cpu").id
