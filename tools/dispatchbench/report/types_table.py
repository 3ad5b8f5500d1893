"""The summary's parts on the user's statements, and on the types found in their library."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..base.text import code, count
from ..comparison.model import Comparison
from ..render.blocks import Block, Name, Output, Paragraph, Table
from ..targets.found_types import FoundType
from ..verdicts.model import CaseChange

_MOST_ROWS = 6


def labeled(comparison: Comparison) -> Comparison:
    """Replace each statement's id with its text, for display."""
    label = comparison.head.label

    def relabeled(case: CaseChange) -> CaseChange:
        """The label has the statement, which need not be shown beside it again."""
        return (
            case if label(case.id) == case.id else replace(case, id=label(case.id), expression=None)
        )

    changes = comparison.changes and tuple(
        replace(change, cases=tuple(map(label, change.cases))) for change in comparison.changes
    )
    return replace(
        comparison,
        cases=tuple(map(relabeled, comparison.cases)),
        changes=changes,
        shared_frames=tuple(
            replace(each, profiled=[*map(label, each.profiled)], cases=[*map(label, each.cases)])
            for each in comparison.shared_frames
        ),
    )


def unmeasured(comparison: Comparison) -> list[FoundType]:
    """A type that could not be constructed is no loss if the tests have run all of the change."""
    if comparison.head.program_cases and not comparison.changes_not_run:
        return []
    return [found for found in comparison.head.types or () if found.error and not found.left_out]


def not_constructed(package: str, types: Sequence[FoundType]) -> Iterator[Block]:
    if failed := [found for found in types if found.error]:
        yield Paragraph(
            f"{count(len(failed), 'type')} of {code(package)} could not be constructed, and "
            "went unmeasured. Use `--from`, `--stmt` or `--cases` to measure one."
        )
        yield errors_table(failed).cut_to(_MOST_ROWS)


def details(comparison: Comparison) -> Iterator[Block]:
    side, operands = comparison.head, {case.id.partition("/")[2] for case in comparison.cases}
    used = {operand.partition("/")[0] for operand in operands}
    if usable := [found for found in side.types or () if not found.error and found.id in used]:
        yield Paragraph("These types were found, and constructed from a plain Tensor:")
        yield types_table(usable).cut_to(_MOST_ROWS)
    if left_out := sum(found.left_out for found in side.types or ()):
        yield Paragraph(
            f"{count(left_out, 'other type')} of {code(side.package)} went untried. "
            "Choose one with `-b`, or all with `--all`."
        )
    yield from not_constructed(side.package, unmeasured(comparison))
    if side.statements and side.statements[0].setup:
        yield Paragraph("Each statement ran in processes of its own, after this setup:")
        yield Output(side.statements[0].setup)


def types_table(usable: Sequence[FoundType]) -> Table:
    rows = [
        (Name(each.id), Name(each.constructor), str(len(each.calls) + bool(each.construct)))
        for each in usable
    ]
    return Table(("type", "constructed with", "calls"), "<<>", rows)


def errors_table(failed: Sequence[FoundType]) -> Table:
    rows = [(Name(found.full_name), Name(found.error)) for found in failed]
    return Table(("type", "why it could not be constructed"), "<<", rows)
