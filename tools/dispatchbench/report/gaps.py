"""The summary's paragraph on what was not measured, and the one thing to do about it."""

import shlex
from collections.abc import Iterator
from itertools import pairwise

from ..base.text import code, count, some
from ..comparison.model import Comparison
from ..verdicts.model import CaseChange, Reason
from ..verdicts.outcome import Outcome, is_undecided, running
from . import types_table
from .cause_rows import shortened
from .details import interval

# The paragraph words the other grounds itself, or a warning has them.
_SAID_AS_IT_IS = ("skipped", "not-inspected")
_NO_GAIN = {
    Reason.NOT_FREED: "leaves more memory behind",
    Reason.OTHER_RESULT: "returns something else",
}


def not_measured(comparison: Comparison, outcome: Outcome) -> str | None:
    """``comparison`` has labels in place of its ids."""
    gaps = list(_gaps(comparison, outcome))
    remedy = next((remedy for _, remedy in gaps if remedy), "")
    clauses = "; ".join(clause for clause, _ in gaps)
    return f"**Not measured:** {clauses}. {remedy}".rstrip() if gaps else None


def _gaps(comparison: Comparison, outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Yield each clause with its remedy, the most important first."""
    codes = {gap.code for gap in outcome.gaps}
    use_it = "Add a test that runs that code, or time your own call with `--stmt` or `--from`."
    if comparison.cases_were_chosen:
        use_it = "Choose a call that runs it, or leave out `-b`, `--stmt` and `--from`."
    if names := [shortened(change.name) for change in comparison.changes_not_run]:
        yield f"no timed call ran the change in {some(names)}", use_it
        if failed := types_table.unmeasured(comparison):
            yield f"{some([each.name for each in failed], 2)} could not be constructed", ""
    if files := [each.file for each in comparison.files_not_known_to_run]:
        own = "Time a call that uses it with `--stmt`, or accept this with `--allow-unproven`."
        yield (
            f"no timed call is known to use the change in {some(files)}",
            own * (outcome.name == "unproven"),
        )
    if codes & {"inconclusive", "nothing-decided"}:
        yield from _undecided(comparison, outcome)
    for gap in (gap for gap in outcome.gaps if gap.code in _SAID_AS_IT_IS):
        yield gap.message, "The collapsed section says why."
    if partly := [change.function for change in comparison.changes_partly_run]:
        yield f"no call reached some of the changed lines in {some(partly, 2)}", ""
    if comparison.changes is None:
        yield "it is not known which changed code the calls ran", ""
    if "results-differ" in codes and outcome.name == "unproven":
        yield (
            "calls with different results cannot be compared",
            "If you meant to change them, pass `--allow-unproven`.",
        )


def _undecided(comparison: Comparison, outcome: Outcome) -> Iterator[tuple[str, str]]:
    cases = [case for case in comparison.cases if is_undecided(case) and not case.results_differ]
    cases = running(cases, comparison.changes, comparison.whole_files) or cases
    for reason, because in _NO_GAIN.items():
        if withheld := [shortened(case.id) for case in cases if case.cost.reason is reason]:
            yield f"{some(withheld, 1)} takes less time, but {because}", ""
    if not (cases := [case for case in cases if case.cost.reason not in _NO_GAIN]):
        return
    worst = max(cases, key=_most_slower)
    cost, more = worst.cost, f" and {count(len(cases) - 1, 'more call')}" * (len(cases) > 1)
    ends = f" ({interval(worst)})" * (cost.low is not None and cost.verdict == "inconclusive")
    remedy = _how_to_settle(comparison) * (outcome.name == "unproven")
    yield f"there is no verdict on {code(shortened(worst.id))}{ends}{more}", remedy


def _most_slower(case: CaseChange) -> float:
    return (case.cost.high or 0) / (case.cost.base or 1)


def _how_to_settle(comparison: Comparison) -> str:
    if not (comparison.pairing or comparison.counting):
        return "Run `asv continuous` for a more precise result."
    words = shlex.split(comparison.settle_command or "")
    if "--instrument" in words:
        return "Run `dispatchbench compare` with `--instrument instructions`, which has no noise."
    flags = [
        f"{flag} {value}" for flag, value in pairwise(words) if flag in ("--margin", "--max-time")
    ]
    if flags:
        return (
            f"Run it again, or give `dispatchbench compare` more time with {code(' '.join(flags))}."
        )
    return "Run it again on a quieter machine, or give `dispatchbench compare` a wider `--margin`."
