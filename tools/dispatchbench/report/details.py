"""The summary's collapsed section."""

from collections.abc import Iterator

from ..base.case_id import on_cuda
from ..base.text import code, count
from ..base.units import Unit
from ..comparison.model import Comparison
from ..render import numbers
from ..render.blocks import Block, Commands, Name, Paragraph, Table
from ..render.reasons import reasons_table
from ..targets.provenance import Provenance, same_binaries
from ..verdicts.model import INSTRUCTIONS, CaseChange, Reason, slower_and_faster
from ..verdicts.outcome import Outcome
from . import (
    causes_table,
    counts_table,
    coverage_table,
    frames_table,
    metrics_table,
    programs_table,
    sweeps_table,
    types_table,
)

_MOST_CASES, _MOST_REASONS, _MOST_NAMES = 24, 4, 4


def details(comparison: Comparison, outcome: Outcome, public: bool) -> Iterator[Block]:
    """The tables come in order of importance, because the last rows are the first to be cut."""
    skipped = comparison.having("skipped")
    # CUDA cases are skipped on every machine without a GPU, so one sentence stands for them.
    no_gpu = {c.id for c in skipped if on_cuda([c.id]) and len(c.cost.errors) == 2}
    no_gpu = set() if outcome.nothing_measured else no_gpu
    legend = _legend(comparison) + " No CUDA call was timed." * (
        bool(no_gpu) and not any(c.is_measured and on_cuda([c.id]) for c in comparison.cases)
    )
    hidden = {comparison.head.label(case) for case in no_gpu}
    comparison = types_table.labeled(comparison)
    yield Paragraph(f"Cases: {counts(comparison)}. {legend}")
    for verdict in ("failed", "skipped"):
        if cases := [
            (c.id, c.cost.why)
            for c in comparison.cases
            if c.verdict == verdict and c.id not in hidden
        ]:
            yield reasons_table(verdict, cases, _MOST_NAMES).cut_to(_MOST_REASONS)
    if shown := _worth_a_row(comparison):
        yield cases_table(shown, comparison.unit).cut_to(_MOST_CASES)
    yield from metrics_table.findings(comparison)
    changed = comparison.having("slower", "faster")
    yield from causes_table.blocks(changed)
    if comparison.counting:
        yield from counts_table.explanation(
            [c for c in changed if c.frames is not None and not c.explanation]
        )
    else:
        yield from frames_table.details(comparison)
    yield from sweeps_table.of_changes(
        [s for s in comparison.sweeps if s.growth_changed], comparison.unit
    )
    yield from (*coverage_table.details(comparison), *metrics_table.details(comparison.cases))
    yield from (*programs_table.details(comparison), *types_table.details(comparison))
    yield from (_side("Base", comparison.base), _side("Head", comparison.head))
    yield from (notice for notice in comparison.notices if notice.level == "note")
    where = ", in the checkout" if public and (comparison.base.repo or comparison.head.repo) else ""
    yield Paragraph(f"{_run(comparison)}To repeat it{where}:")
    yield Commands(comparison.commands)


def _worth_a_row(comparison: Comparison) -> list[CaseChange]:
    """Findings come first, the largest of each direction in turn, so that a cut keeps both."""
    slower, faster = slower_and_faster(comparison.cases)
    first = [*slower[: max(_MOST_CASES // 2, _MOST_CASES - len(faster))], *faster]
    others = [*comparison.having("inconclusive"), *comparison.having("unchanged")]
    if len(others) > _MOST_NAMES:
        others = [case for case in others if case.cost.reason is not Reason.UNTOUCHED]
    return [*first, *(case for case in slower if case not in first), *others]


def counts(comparison: Comparison) -> str:
    slower, faster, unchanged, inconclusive, failed, skipped = (
        len(comparison.having(verdict))
        for verdict in ("slower", "faster", "unchanged", "inconclusive", "failed", "skipped")
    )
    if skipped == len(comparison.cases):
        return f"nothing was measured, with {count(skipped, 'case')} skipped"
    screened = [case for case in comparison.cases if case.cost.reason is Reason.UNTOUCHED]
    bounded = (case for case in comparison.having("unchanged") if case not in screened)
    widest = comparison.margin.widest(case.cost.base for case in bounded)
    margin = " or ".join(widest.parts(comparison.unit))
    counted = sum(case.cost.reason is Reason.BY_INSTRUCTIONS for case in comparison.cases)
    unchanged -= counted
    bound = f" (within {margin})" if unchanged else ""
    if screened:
        others = f", the others within {margin}" * (len(screened) < unchanged)
        bound = f" ({len(screened)} not reached by the change{others})"
    bound += f", {counted} unchanged in instructions only" if counted else ""
    return (
        f"{slower} slower, {faster} faster, {unchanged} unchanged{bound}, "
        f"{inconclusive} inconclusive, {failed} failed"
    )


def _legend(comparison: Comparison) -> str:
    if comparison.unit != "ns":
        caveat = counts_table.NOT_TIME if comparison.counting else "`slower` means more of them."
        return f"Costs are in {comparison.unit} per call. {caveat}"
    speed = ", corrected for changes in machine speed" if comparison.times == "normalised" else ""
    legend = f"Times are in ns per call{speed}."
    if comparison.pairing and comparison.confidence:
        legend += " Intervals are at 95%."
    if not (comparison.head.program_cases or comparison.head.statements):
        legend += " A case is named `call/operand/device`."
    if comparison.head.gpu and on_cuda(c.id for c in comparison.cases if c.is_measured):
        legend += f" The CUDA cases ran on {code(comparison.head.gpu)}."
    if comparison.pairing and not same_binaries(comparison.base, comparison.head):
        checked = any(INSTRUCTIONS in case.metrics for case in comparison.cases)
        legend += " The sides are two builds"
        legend += ", so times were checked against instruction counts." if checked else "."
    return legend


def _run(comparison: Comparison) -> str:
    rounds = {n for c in comparison.cases for n in (c.cost.base_rounds, c.cost.head_rounds)} - {0}
    if counting := comparison.counting:
        return f"callgrind {code(counting.valgrind)} counted this in {counting.seconds:.0f} s. "
    if comparison.method or not rounds:
        return f"{comparison.method} " * bool(comparison.method)
    span = f"{min(rounds)} to " * (len(rounds) > 1)
    if (pairing := comparison.pairing) is None:
        return f"Each side had {span}{count(max(rounds), 'round')} on {code(comparison.machine)}. "
    factor = (
        f" A ratio within `--factor {pairing.factor:g}` is not reported." if pairing.factor else ""
    )
    return (
        f"The run took {pairing.seconds:.0f} s on {count(pairing.cores, 'core')} of "
        f"{code(comparison.machine)}, with {span}{count(max(rounds), 'pair')} of processes "
        f"for each case and seed {pairing.seed}.{factor} "
    )


def interval(case: CaseChange) -> str:
    cost = case.cost
    if cost.low is None or cost.high is None:
        return numbers.UNKNOWN
    return f"{numbers.percent(cost.low, cost.base)} to {numbers.percent(cost.high, cost.base)}"


def cases_table(cases: list[CaseChange], unit: Unit, with_counts: bool = True) -> Table:
    counted = with_counts and any(INSTRUCTIONS in case.metrics for case in cases)
    rows = [
        (
            Name(case.id),
            case.verdict + " in instructions" * (case.cost.reason is Reason.BY_INSTRUCTIONS),
            numbers.percent(case.cost.delta, case.cost.base),
            interval(case),
            numbers.whole(case.cost.base),
            numbers.whole(case.cost.head),
            numbers.signed(case.cost.delta),
            *[_instructions(case)] * counted,
        )
        for case in cases
    ]
    costs = [f"{name} {unit}" for name in ("base", "head", "change")]
    header = ("case", "verdict", "change", "interval", *costs, *["instructions"] * counted)
    return Table(header, "<<".ljust(len(header), ">"), rows)


def _instructions(case: CaseChange) -> str:
    counts = case.metrics.get(INSTRUCTIONS)
    return numbers.percent((counts.head or 0) - (counts.base or 0), counts.base) if counts else ""


def _side(role: str, side: Provenance) -> Paragraph:
    source = {
        "commit": f"commit {code(side.id[:12])} running on {_binaries(side)}",
        "worktree": f"the working tree running on {_binaries(side)}",
        "environment": "a Python environment with",
        "installed": "the installed",
    }[side.kind]
    return Paragraph(f"{role}: {code(side.name)}, {source} {describe_build(side)}.")


def _binaries(side: Provenance) -> str:
    if not (side.binaries and side.has_own_binaries):
        return "the binaries of"
    snapshot = side.binaries.snapshot
    own = (
        f"its own binaries from {f'snapshot {code(snapshot)}' if snapshot else 'the current build'}"
    )
    return f"{own}, with"


def describe_build(side: Provenance) -> str:
    cuda = f"CUDA {code(side.cuda)}" if side.cuda else "no CUDA"
    if side.gpu:
        cuda += f" on {code(side.gpu)}, driver {code(side.gpu_driver or 'unknown')}"
    return f"torch {code(side.torch)} ({cuda}), Python {code(side.python)}, {code(side.platform)}"
