"""The summary of a stack, or of several heads: one table, with a few rows for each comparison."""

from collections.abc import Iterator

from ..base.text import code, count
from ..comparison.model import Comparison
from ..comparison.series import Series
from ..explain.case_selection import leading_frame
from ..render.blocks import Block, Commands, Details, Heading, Name, Paragraph, Table
from ..verdicts.model import CaseChange, Reason, slower_and_faster
from .details import cases_table, counts
from .private_paths import without_paths
from .types_table import labeled

# A comparison shows all of up to this many cases, and otherwise this many findings each way.
_MOST_ROWS, _MOST_FINDINGS = 4, 2
_SUBJECT_WIDTH = 40


def series_summary(series: Series, public: bool = True) -> list[Block]:
    shown = [labeled(without_paths(c) if public else c) for c in series.comparisons]
    total = len(shown) + len(series.not_compared)
    what = f"{count(total, 'commit')}, each against its parent"
    if not series.is_stack:
        what = f"{count(total, 'head')} against {code(shown[0].base.name) if shown else 'one base'}"
    state = f"Partial, {series.outcome} so far" if series.partial else series.outcome.capitalize()
    blocks: list[Block] = [Heading(f"{state}: {what}")]
    rows, notes, outcomes = [], list[Block](), [c.outcome for c in series.comparisons]
    for comparison, outcome in zip(shown, outcomes, strict=True):
        name, cases = _name(series, comparison), _chosen(comparison)
        table = cases_table(cases, comparison.unit, with_counts=False)
        for at, row in enumerate(table.rows or [("",) * len(table.header)]):
            rows.append((*((name, outcome.name) if at == 0 else ("", "")), *row))
        notes += _notes(comparison, outcome.name, "; ".join(g.message for g in outcome.grounds))
    if shown:
        legend = f"Costs are in {shown[0].unit} per call, and a positive change is slower."
        header = ("commit" if series.is_stack else "head", "outcome", *table.header)
        blocks += [Table(header, f"<<{table.align}", rows), Paragraph(legend), *notes]
    for each in series.not_compared:
        # The message may hold paths of the user's machine.
        why = "The JSON says why." if public else each.message
        head = each.head.rpartition("/")[2] if public and each.head[0] in "/.~" else each.head
        blocks.append(Paragraph(f"**{code(head)} could not be compared.** {why}"))
    warnings = (n for each in shown for n in each.notices if n.level == "warning")
    blocks += dict.fromkeys(warnings)
    details = [block for each in shown for block in _details(each)]
    return blocks + [Details("Each comparison, and how to repeat it", details)] * bool(shown)


def _name(series: Series, comparison: Comparison) -> Name:
    head = comparison.head
    subject = series.subjects.get(head.id, "") if head.id.startswith(head.name) else ""
    cut = subject if len(subject) <= _SUBJECT_WIDTH else f"{subject[: _SUBJECT_WIDTH - 3]}..."
    return Name(f"{head.name[:8]} {cut}" if cut else head.name)


def _chosen(comparison: Comparison) -> list[CaseChange]:
    measured = [case for case in comparison.cases if case.is_measured]
    if len(measured) <= _MOST_ROWS:
        return measured
    findings = [case for own in slower_and_faster(measured) for case in own[:_MOST_FINDINGS]]
    reached = [case for case in measured if case.cost.reason is not Reason.UNTOUCHED]
    least_sure = sorted(reached, key=lambda case: -case.cost.bound_share)[:1]
    return findings or least_sure


def _notes(comparison: Comparison, outcome: str, grounds: str) -> Iterator[Block]:
    frames = dict.fromkeys(filter(None, map(leading_frame, comparison.cases)))
    parts = [grounds] * (outcome != "clear")
    parts += [f"the time changed most in {code(frame)}" for frame in frames]
    if parts:
        yield Paragraph(f"{code(comparison.head.name)}: {'; '.join(parts)}.")


def _details(comparison: Comparison) -> Iterator[Block]:
    yield Paragraph(f"{code(comparison.head.name)}: {counts(comparison)}.")
    yield Commands(comparison.commands)
