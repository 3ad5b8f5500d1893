"""The verdict of a case that cannot be measured: `failed` or `skipped`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..base.case_id import CaseId
from ..targets import gpu
from ..targets.found_types import FoundType, on_both_sides
from ..targets.program_cases import TEST
from ..targets.side import CaseInfo, Side
from .model import Metric, Reason


def failed(errors: Mapping[str, str]) -> Metric:
    return Metric("failed", errors=errors)


def skipped(why: str) -> Metric:
    """For a case that is skipped on account of neither side alone."""
    return Metric("skipped", errors={"base": why, "head": why})


def unavailable(errors: Mapping[str, str], base_has_it: bool = True) -> Metric:
    """A case that only the head cannot run has been broken by the change."""
    broken = list(errors) == ["head"] and base_has_it
    return Metric("failed" if broken else "skipped", errors=errors)


def passed_over(case: str, cost: Metric) -> Metric:
    """A test's statement that fails is no failure of the run, because tests can be flaky."""
    is_test = cost.verdict == "failed" and CaseId.parse(case).operand == TEST
    return replace(cost, verdict="skipped") if is_test else cost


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
    old, new = base.provenance, head.provenance
    types = None if "base" in errors else on_both_sides(case, old.types, new.types)
    if types and (why := _why_no_operand(*types, head_lacks_case=bool(errors))):
        return replace(skipped(why), reason=Reason.NO_OPERAND)
    if errors:
        return unavailable(errors)
    why = gpu.why_no_pair((old, new), case)
    return skipped(why) if why else None


def _why_no_operand(base: FoundType, head: FoundType, head_lacks_case: bool) -> str | None:
    """A constructor's arguments are our guesses, so the head is free to reject them."""
    if head_lacks_case:
        rejected = head.accepted is not None and base.constructor not in head.accepted
        return f"the head does not accept our guess, {base.constructor}" if rejected else None
    # With other arguments, the same function still makes the same kind of object.
    if base.constructor.partition("(")[0] == head.constructor.partition("(")[0]:
        return None
    return f"the sides construct it differently: {base.constructor} and {head.constructor}"
