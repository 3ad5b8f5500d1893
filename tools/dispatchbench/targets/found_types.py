"""The tensor-like types that were found in a library, and the cases file that describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..base.case_id import CaseId


@dataclass(frozen=True)
class FoundType:
    module: str
    name: str
    id: str
    """Its name in case ids."""
    error: str = ""
    """Why it has no cases, if it has none."""
    constructor: str = ""
    """The expression that makes an instance from the Tensor ``plain``."""
    calls: tuple[str, ...] = ()
    """The built-in calls that it supports."""
    operand: str = ""
    construct: str | None = None
    """The source of its ``Operand``, and of a ``Call`` for a constructor other than the class."""
    unsupported: dict[str, str] = field(default_factory=dict)
    """Why each of its other cases cannot run."""
    accepted: tuple[str, ...] | None = None
    """The constructors that were tried and not rejected, or None if none could be tried."""

    @property
    def full_name(self) -> str:
        return f"{self.module}.{self.name}"


def why_missing(case_id: str, types: Sequence[FoundType]) -> str:
    """Say why a side lacks a case that was found on the other."""
    operand = CaseId.parse(case_id).operand
    for found in (each for each in types if each.id == operand):
        otherwise = f"{found.name} must be constructed in another way"
        return found.error or found.unsupported.get(case_id, otherwise)
    return f"there is no type {operand}"


def on_both_sides(
    case_id: str, base: Sequence[FoundType] | None, head: Sequence[FoundType] | None
) -> tuple[FoundType, FoundType] | None:
    """Return the two sides' descriptions of the case's type, if it was found on both."""
    operand = CaseId.parse(case_id).operand
    found = [each for types in (base, head) for each in types or () if each.id == operand]
    return (found[0], found[1]) if len(found) == 2 else None


def cases_file(package: str, types: Sequence[FoundType]) -> str:
    usable = [found for found in types if not found.error]
    sources = "".join(found.operand for found in usable)
    standard = ["importlib"] * ("importlib." in sources)
    modules = [*standard, "torch", *sorted({found.module for found in usable})]
    lines = [f'"""Cases for {package}, written by `dispatchbench init`. Edit them freely."""', ""]
    lines += [f"import {module}" for module in modules]
    lines += ["from dispatchbench.suite.api import Call, Operand", ""]
    lines.append("# Replace `is_right` with `unwrap`, to check results against a plain Tensor's.")
    lines += ["OPERANDS = [", *(f"    {found.operand}," for found in usable), "]"]
    lines += ["CALLS = [", *(f"    {found.construct}," for found in usable if found.construct), "]"]
    lines += [f"# Left out {found.full_name}: {found.error!a}" for found in types if found.error]
    return "\n".join([*lines, ""])
