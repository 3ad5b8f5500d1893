"""The cases of a type that was found.

A type is described by the source of its rows in a cases file, so `init` can write that file.
"""

import hashlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from ...suite import catalog
from ...suite.api import Call, Operand
from ..cases.operand_case import OperandCase, on_each_device

Row = Mapping[str, Any]
"""A type's description. ``FoundType``, in the controlling process, explains its fields."""


def namespace(module: str) -> dict[str, Any]:
    """Return the names that a row's source may use, after importing its type's module."""
    importlib.import_module(module)
    package = module.partition(".")[0]
    modules = {"importlib": importlib, "torch": torch, package: sys.modules[package]}
    return {"Call": Call, "Operand": Operand, **modules}


def cases_of(row: Row) -> Iterator[OperandCase]:
    names = namespace(row["module"])
    operand, own = eval(row["operand"], names), eval(row["construct"] or "None", names)
    # Stored results stay comparable for as long as the type is made in the same way.
    digest = hashlib.sha256(row["constructor"].encode()).hexdigest()[:12]
    for call in [*map(catalog.CALLS.__getitem__, operand.calls), *filter(None, [own])]:
        for case in on_each_device(call, operand, default=True, source_digest=digest):
            yield replace(case, unsupported=row["unsupported"].get(case.id))
