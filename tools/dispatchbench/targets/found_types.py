"""The tensor-like types that were found in a library, and the cases file that describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..base.case_id import BENCHMARK_PREFIX, CaseId, american

# One edit to more types than this is the same edit, and these stand for the rest.
_MOST_ADDED = 24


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
    left_out: bool = False
    """Whether it was never tried, because a ``TypeFilter`` did not want it."""
    digest: str = ""
    """A hash of its class's own methods and constants."""

    @property
    def full_name(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(frozen=True)
class TypeFilter:
    """Trying a type takes a third of a second, so a comparison tries only what it may time."""

    patterns: tuple[str, ...] = ()
    """If there are any, only the calls whose case ids they match are wanted."""
    is_sample: bool = False
    """Whether a few of the types that have the same methods can stand for all of them."""
    also: tuple[str, ...] = ()
    """The ids of the types that a sample must have."""
    prefixes: tuple[str, ...] = ("", BENCHMARK_PREFIX, american(BENCHMARK_PREFIX))
    """A pattern may match an id after any of these."""

    def widened(
        self, base: Sequence[FoundType] | None, head: Sequence[FoundType] | None
    ) -> "TypeFilter":
        """Add the types that a side's sample lacks, but that changed or that the other side has."""
        old = {each.id: each for each in base or () if self.is_sample}
        pairs = [(old.get(each.id), each) for each in head or () if self.is_sample]
        one_sided = [new.id for before, new in pairs if before and before.left_out != new.left_out]
        changed = [
            new.id
            for before, new in pairs
            if new.left_out and not (before and before.digest == new.digest)
        ]
        return replace(
            self, also=(*dict.fromkeys([*self.also, *one_sided, *changed[:_MOST_ADDED]]),)
        )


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
