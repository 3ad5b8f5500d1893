"""A bisection's report."""

from ..base.text import code, count
from ..render.blocks import Block, Commands, Heading, Name, Paragraph, Table
from ..render.reasons import reasons_table
from ..report import types_table
from ..report.details import cases_table
from .model import Bisection, Step

_MOST_CANDIDATES = 20


def bisection_report(found: Bisection) -> list[Block]:
    blocks: list[Block] = [Heading(_headline(found)), *found.notices]
    if shown := found.candidates[:_MOST_CANDIDATES]:
        rows: list[tuple[str, ...]] = [(Name(c[:12]), Name(found.subjects[c])) for c in shown]
        if rest := len(found.candidates) - len(shown):
            rows.append((f"({rest:,} more, in the JSON)", ""))
        blocks.append(Table(("commit" if found.commit else "candidate", "subject"), "<<", rows))
    if comparison := found.comparison:
        sides = f"{code(comparison.head.name)} compared with {code(comparison.base.name)}"
        blocks.append(Paragraph(f"{sides}, in new processes:"))
        cases = [case for case in types_table.labeled(comparison).cases if case.is_measured]
        blocks += [cases_table(cases, comparison.unit)] * bool(cases)
        failed = [(comparison.head.label(c.id), c.cost.why) for c in comparison.having("failed")]
        blocks += [reasons_table("failed", failed)] * bool(failed)
    if found.steps:
        blocks.append(Paragraph("The search compared these commits with the start of the range:"))
        steps = [_step_row(step, found.subjects[step.commit]) for step in found.steps]
        blocks.append(Table(("commit", "subject", "change", "skipped because"), "<<><", steps))
    if comparison and found.confirmed and not found.steps[-1].fails:
        command = comparison.commands[0].replace(" --no-profile", "")
        blocks += [Paragraph("To see which functions changed:"), Commands([command])]
    return blocks


def _headline(found: Bisection) -> str:
    if found.label is None:
        return "No change was found between the two commits"
    last = found.steps[-1]
    what = "became slower" if last.level and last.level.share > 0 else "became faster"
    what = "began to fail" if last.fails else what
    if found.commit:
        return f"{code(found.label)} {what} at {code(found.commit[:12])}"
    candidates = count(len(found.candidates), "candidate")
    return f"{code(found.label)} {what}, but the commit is not certain: {candidates}"


def _step_row(step: Step, subject: str) -> tuple[str, ...]:
    reason = Name(step.skipped) if step.skipped else ""
    return Name(step.commit[:12]), Name(subject), step.state, reason
