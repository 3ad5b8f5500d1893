"""The pull-request summary."""

import shlex

from ..base.case_id import on_cuda
from ..base.errors import Exit
from ..base.text import code, count, some
from ..base.units import Unit
from ..comparison.model import Comparison
from ..render import numbers
from ..render.blocks import Block, Commands, Details, Heading, Name, Paragraph, Table
from ..render.progress import progress
from ..render.reasons import reasons_table
from ..targets.provenance import Provenance, same_binaries
from ..verdicts.model import INSTRUCTIONS, CaseChange, Reason
from ..verdicts.outcome import Outcome
from ..verdicts.verdict import Verdict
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
from .method import paired_method, two_builds_method
from .private_paths import without_paths

_MAX_INCONCLUSIVE = 3
# More rows than this, in each direction, would push the explanations out of sight.
_MOST_CHANGED = 8
_NO_GAIN = {
    Reason.NOT_FREED: "it left more memory behind",
    Reason.OTHER_RESULT: "it returns something else",
}


def summary(comparison: Comparison, public: bool = True) -> list[Block]:
    """A ``public`` summary holds no path of the user's machine."""
    outcome = comparison.outcome  # It needs the ids, which the next line replaces with labels.
    comparison = types_table.labeled(without_paths(comparison) if public else comparison)
    blocks: list[Block] = [Heading(_headline(comparison, outcome)), *_why_unproven(outcome)]
    blocks.append(Paragraph(_legend(comparison)))
    blocks += [notice for notice in comparison.notices if notice.level == "warning"]
    blocks += coverage_table.not_seen(comparison)
    blocks += types_table.not_constructed(
        comparison.head.package, types_table.unmeasured(comparison)
    )
    blocks += _reasons(comparison, "failed")
    blocks += _reasons(comparison, "skipped") * outcome.nothing_measured
    changed = sorted(
        comparison.having("slower", "faster"), key=lambda c: (c.cost.share < 0, -abs(c.cost.share))
    )
    shown = _largest(changed)
    rest = [case for case in changed if case not in shown]
    blocks += [cases_table(shown, comparison.unit)] * bool(shown)
    if rest:
        more = count(len(rest), "smaller change")
        blocks.append(Paragraph(f"The collapsed section has {more}."))
    blocks += sweeps_table.of_changes([s for s in comparison.sweeps if s.finding], comparison.unit)
    blocks += metrics_table.findings(comparison)
    blocks += causes_table.blocks(changed)
    explained, repeated = frames_table.split(comparison, [] if comparison.counting else changed)
    if comparison.counting:
        profiled = [case for case in changed if case.frames is not None and not case.explanation]
        explained = counts_table.explanation(profiled)
    blocks += [*explained, *_inconclusive(comparison, public)]
    details = _details(comparison, outcome, rest, repeated, public)
    return [*blocks, Details("Other cases, and how this was measured", details)]


def _largest(changed: list[CaseChange]) -> list[CaseChange]:
    kept = []
    for verdict in ("slower", "faster"):
        own = [case for case in changed if case.verdict == verdict]
        # Folding only a row or two would save no space.
        kept += own if len(own) <= _MOST_CHANGED + 2 else own[:_MOST_CHANGED]
    return kept


def _reasons(comparison: Comparison, verdict: Verdict) -> list[Block]:
    cases = [(case.id, case.cost.why) for case in comparison.having(verdict)]
    return [reasons_table(verdict, cases)] if cases else []


def _headline(comparison: Comparison, outcome: Outcome) -> str:
    base, head = comparison.base, comparison.head
    sides = f"{code(head.package)}, {code(base.name)} to {code(head.name)}"
    totals = counts(comparison)
    if comparison.partial:
        return f"Partial: {totals}; {outcome.name} so far ({sides})"
    return f"{outcome.name.capitalize()}: {totals} ({sides})"


def _why_unproven(outcome: Outcome) -> list[Block]:
    if outcome.name != "unproven":
        return []
    grounds = "; ".join(ground.message for ground in outcome.grounds)
    return [Paragraph(f"**The change was not shown to be harmless:** {grounds}.")]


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
    verdicts = (
        f"{slower} slower, {faster} faster, {unchanged} unchanged{bound}, "
        f"{inconclusive} inconclusive, {failed} failed"
    )
    growth = sum(sweep.growth_changed for sweep in comparison.sweeps)
    grown = [f"growth changed in {count(growth, 'size sweep')}"] * bool(growth)
    worse = metrics_table.headline_parts(comparison)
    return "; ".join([verdicts, *grown, *worse, *coverage_table.headline_parts(comparison)])


def _legend(comparison: Comparison) -> str:
    names = f"{code(comparison.head.name)} (head) compared with {code(comparison.base.name)} (base)"
    if comparison.unit != "ns":
        caveat = counts_table.NOT_TIME if comparison.counting else "`slower` means more of them."
        return f"Dispatch cost of {names}, in {comparison.unit} per call. {caveat}"
    speed = ", corrected for changes in machine speed" if comparison.times == "normalised" else ""
    legend = f"Dispatch cost of {names}, in ns per call{speed}. A positive change is slower."
    if comparison.head.program_cases:
        legend += " A statement from a test or a benchmark is followed by its name."
    elif not comparison.head.statements:
        legend += " A case is named `call/operand/device`."
    if comparison.head.gpu and on_cuda(c.id for c in comparison.cases if c.is_measured):
        legend += f" The CUDA cases ran on {code(comparison.head.gpu)}."
    if any(INSTRUCTIONS in case.metrics for case in comparison.cases):
        legend += (
            " The sides are two builds, so their times were checked against instruction counts."
        )
    undecided = comparison.having("inconclusive")
    bounds = [
        c.cost.high / c.cost.base for c in undecided if c.cost.high is not None and c.cost.base
    ]
    if not comparison.pairing and bounds and len(bounds) == len(undecided) and max(bounds) > 0:
        legend += (
            f" The inconclusive cases could hide a slowdown of up to {max(bounds):.1%}. "
            "Run `asv continuous` for a more precise result."
        )
    return legend


def _inconclusive(comparison: Comparison, public: bool) -> list[Block]:
    cases = comparison.having("inconclusive")
    blocks: list[Block] = []
    for reason, because in _NO_GAIN.items():
        if withheld := [case.id for case in cases if case.cost.reason is reason]:
            why = f"took less time, but does not count as `faster` because {because}"
            blocks.append(Paragraph(f"Inconclusive: {some(withheld)} {why}."))
    cases = [case for case in cases if case.cost.reason not in _NO_GAIN]
    if not (cases and comparison.pairing):
        return blocks
    worst_first = sorted(
        cases, key=lambda c: -c.cost.high / c.cost.base if c.cost.high and c.cost.base else 0
    )
    bounds = [
        f"{code(case.id)} has too few pairs for a confidence interval"
        if case.cost.low is None
        else f"the change in {code(case.id)} is in the range {_interval(case)}"
        for case in worst_first[:_MAX_INCONCLUSIVE]
    ]
    if len(cases) > len(bounds):
        bounds.append(f"{len(cases) - len(bounds)} more in the collapsed section")
    listed = f"Inconclusive: {'; '.join(bounds)}."
    if (command := comparison.settle_command) is None:
        advice = "Try a quieter machine, or a wider `--margin` for `compare`."
        return [*blocks, Paragraph(f"{listed} {advice}")]
    advice = "This command should reach a verdict"
    if "--instrument" in shlex.split(command):
        advice = "More timing is unlikely to reach a verdict soon. Count instructions with valgrind"
    return [
        *blocks,
        Paragraph(f"{listed} {advice}{_where(comparison, public)}:"),
        Commands([command]),
    ]


def _interval(case: CaseChange) -> str:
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
            _interval(case),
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


def _details(
    comparison: Comparison,
    outcome: Outcome,
    changed: list[CaseChange],
    explained: list[Block],
    public: bool,
) -> list[Block]:
    blocks: list[Block] = []
    if others := [*changed, *comparison.having("inconclusive", "unchanged")]:
        blocks.append(cases_table(others, comparison.unit))
    quiet = [sweep for sweep in comparison.sweeps if not sweep.finding]
    blocks += [*sweeps_table.of_changes(quiet, comparison.unit), *explained]
    blocks += [*coverage_table.details(comparison), *metrics_table.details(comparison.cases)]
    blocks += [*programs_table.details(comparison), *types_table.details(comparison)]
    if not outcome.nothing_measured:
        blocks += _reasons(comparison, "skipped")
    blocks += [_side("Base", comparison.base), _side("Head", comparison.head)]
    rounds = sorted(
        {n for c in comparison.cases for n in (c.cost.base_rounds, c.cost.head_rounds)} - {0}
    )
    if comparison.counting:
        blocks.append(counts_table.method(comparison.counting))
    elif comparison.method:
        blocks.append(Paragraph(comparison.method))
    elif rounds and comparison.pairing and (confidence := comparison.confidence):
        pairs = _span(rounds, "pair")
        machine, margin = comparison.machine, comparison.margin
        screens = any(case.cost.reason is Reason.UNTOUCHED for case in comparison.cases)
        blocks.append(
            paired_method(comparison.pairing, pairs, machine, confidence, margin, screens)
        )
        if not same_binaries(comparison.base, comparison.head):
            blocks.append(two_builds_method(comparison.pairing))
    elif rounds and comparison.confidence:
        blocks.append(_asv_method(comparison, rounds))
    blocks += [notice for notice in comparison.notices if notice.level == "note"]
    return [
        *blocks,
        Paragraph(f"To repeat this run{_where(comparison, public)}:"),
        Commands(comparison.commands),
    ]


def _where(comparison: Comparison, public: bool) -> str:
    return ", in the checkout" if public and (comparison.base.repo or comparison.head.repo) else ""


def _span(ascending: list[int], noun: str) -> str:
    return (f"{ascending[0]} to " if len(ascending) > 1 else "") + count(ascending[-1], noun)


def _asv_method(comparison: Comparison, rounds: list[int]) -> Paragraph:
    correction = " The times are normalized against a reference workload to correct for drift."
    return Paragraph(
        f"Each time is the median of {_span(rounds, 'round')} per side on "
        f"{code(comparison.machine)}, with a new process for each round. The confidence level is "
        f"{comparison.confidence:.0%} for all the intervals together."
        + (correction if comparison.times == "normalised" else "")
    )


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


def exit_status(comparison: Comparison, strict: bool, allow_unproven: bool) -> Exit:
    """Return the status, and explain a failure that the outcome does not."""
    outcome = comparison.outcome
    status = outcome.status(strict, allow_unproven)
    if status == Exit.UNPROVEN and outcome.name == "clear":
        doubts = ", and ".join(doubt.message for doubt in outcome.doubts)
        progress(f"This strict run fails because {doubts}.")
    if status == Exit.BAD_INPUT:
        progress("This run fails because it measured nothing.")
    return status


def print_on_terminal(comparison: Comparison, markdown_at: str) -> None:
    """Leave the collapsed section to the Markdown, unless it holds the only few cases."""
    # rich is slow to import, and nothing needs it until the run has ended.
    from ..render.terminal import print_blocks

    *blocks, details = summary(comparison, public=False)
    assert isinstance(details, Details)
    tables = [block for block in details.blocks[:1] if isinstance(block, Table)]
    if not comparison.having("slower", "faster"):
        blocks += [table for table in tables if len(table.rows) <= _MOST_CHANGED]
    print_blocks([*blocks, Paragraph(f"The whole summary, as Markdown to paste: {markdown_at}")])
