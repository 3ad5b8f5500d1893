"""Cases for a library that has no cases file: each of its types, with the calls that it supports.

A type is described by the source of its rows in a cases file, so `init` can write that file.
"""

import hashlib
import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from . import catalog
from .api import Call, Operand
from .case import Case

Row = Mapping[str, Any]
"""A type's description. ``FoundType``, in the controlling process, explains its fields."""

# A library with more cases than this gets a default set of one call for each of its first types.
# The diff adds every other case that runs a changed line.
_MOST_DEFAULT_CASES, _MOST_DEFAULT_TYPES = 90, 24
# The first of these that a type supports stands for it.
_TYPICAL_CALLS = ("linear", "add", "detach")


def library_cases(rows: Iterable[Row]) -> list[Case]:
    by_type = [list(cases_of(row)) for row in rows]
    every = [case for cases in by_type for case in cases]
    if sum(case.device == "cpu" for case in every) <= _MOST_DEFAULT_CASES:
        return every
    chosen = set()
    for cases in by_type[:_MOST_DEFAULT_TYPES]:
        calls = [case.call.name for case in cases]
        typical = next((call for call in _TYPICAL_CALLS if call in calls), calls[0])
        chosen.add((typical, cases[0].operand.name))
    return [replace(c, default=(c.call.name, c.operand.name) in chosen) for c in every]


def namespace(module: str) -> dict[str, Any]:
    """Return the names that a row's source may use, after importing its type's module."""
    importlib.import_module(module)
    package = module.partition(".")[0]
    modules = {"importlib": importlib, "torch": torch, package: sys.modules[package]}
    return {"Call": Call, "Operand": Operand, **modules}


def cases_of(row: Row) -> Iterator[Case]:
    names = namespace(row["module"])
    operand, own = eval(row["operand"], names), eval(row["construct"] or "None", names)
    # Stored results stay comparable for as long as the type is made in the same way.
    digest = hashlib.sha256(row["constructor"].encode()).hexdigest()[:12]
    for call in [*map(catalog.CALLS.__getitem__, operand.calls), *filter(None, [own])]:
        for case in catalog.make_cases(call, operand, default=True, source_digest=digest):
            yield replace(case, unsupported=row["unsupported"].get(case.id))
