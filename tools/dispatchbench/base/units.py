"""The units of costs. A result stores its unit once, but JSON repeats it in each cost's key."""

from collections.abc import Mapping
from typing import Any

Unit = str
"""An instrument's unit, such as `ns` or `instructions`."""
Names = Mapping[str, str]
"""For each field that holds a cost, its name in JSON, with ``{}`` for the unit."""


def with_unit(fields: Mapping[str, Any], names: Names, unit: Unit) -> dict[str, Any]:
    return {names.get(field, field).format(unit): value for field, value in fields.items()}


def without_unit(document: Mapping[str, Any], names: Names, unit: Unit) -> dict[str, Any]:
    fields = {name.format(unit): field for field, name in names.items()}
    return {fields.get(name, name): value for name, value in document.items()}
