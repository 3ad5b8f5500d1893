"""The verdict of a case that cannot be measured: `failed` or `skipped`."""

from collections.abc import Callable, Mapping

from ..targets import gpu
from ..targets.found_types import constructed_differently
from ..targets.side import CaseInfo, Side
from .model import Metric


def failed(errors: Mapping[str, str]) -> Metric:
    return Metric("failed", errors=errors)


def skipped(why: str) -> Metric:
    """For a case that is skipped on account of neither side alone."""
    return Metric("skipped", errors={"base": why, "head": why})


def unavailable(errors: Mapping[str, str], base_has_it: bool = True) -> Metric:
    """A case that only the head cannot run has been broken by the change."""
    broken = list(errors) == ["head"] and base_has_it
    return Metric("failed" if broken else "skipped", errors=errors)


def untimed(
    base: Side, head: Side, case: str, unfit: Callable[[CaseInfo], str | None] = lambda info: None
) -> Metric | None:
    """Return None if both sides can run the case. ``unfit`` gives the instrument's objection."""
    errors = {}
    for name, side in (("base", base), ("head", head)):
        info = side.cases.get(case)
        if why := (unfit(info) or info.skip_reason) if info else side.why_missing(case):
            errors[name] = why
    if "base" in errors and case not in head.cases:
        return skipped(errors["base"])
    if errors:
        return unavailable(errors)
    old, new = base.provenance, head.provenance
    why = constructed_differently(case, old.types, new.types) or gpu.why_no_pair((old, new), case)
    return skipped(why) if why else None
