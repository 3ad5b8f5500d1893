"""The summary's parts on the user's statements, and on the types found in their library."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..base.text import code, count
from ..comparison.model import Comparison
from ..render.blocks import Block, Name, Output, Paragraph, Table
from ..targets.found_types import FoundType
from ..targets.provenance import Provenance

# More rows than this would push the changed cases out of sight.
_MOST_AT_THE_TOP = 4


def labeled(comparison: Comparison) -> Comparison:
    """Replace each statement's id with its text, for display."""
    label = comparison.head.label
    changes = comparison.changes and tuple(
        replace(change, cases=tuple(map(label, change.cases))) for change in comparison.changes
    )
    return replace(
        comparison,
        cases=tuple(replace(case, id=label(case.id)) for case in comparison.cases),
        changes=changes,
        shared_frames=tuple(
            replace(each, profiled=[*map(label, each.profiled)], cases=[*map(label, each.cases)])
            for each in comparison.shared_frames
        ),
    )


def not_constructed(side: Provenance) -> Iterator[Block]:
    if failed := [found for found in side.types or () if found.error]:
        few = len(failed) <= _MOST_AT_THE_TOP
        yield Paragraph(
            f"{count(len(failed), 'type')} of {code(side.package)} could not be constructed, and "
            f"went unmeasured.{'' if few else ' The collapsed section says why.'} Use `--stmt` or "
            "`--cases` to measure one."
        )
        yield from [errors_table(failed)] * few


def details(side: Provenance) -> Iterator[Block]:
    if usable := [found for found in side.types or () if not found.error]:
        yield Paragraph("These types were found, and constructed from a plain Tensor:")
        yield types_table(usable)
    if len(failed := [found for found in side.types or () if found.error]) > _MOST_AT_THE_TOP:
        yield errors_table(failed)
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
