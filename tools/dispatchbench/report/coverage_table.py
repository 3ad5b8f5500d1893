"""The summary's parts on which changed code the cases ran, and what the run could not see."""

from collections.abc import Iterator, Sequence

from ..base.text import count, some
from ..changes.coverage import Change
from ..comparison.model import Comparison
from ..render.blocks import Block, Name, Paragraph, Table

# More rows than this would push the changed cases out of sight.
_MOST_AT_THE_TOP = 12
_MOST_FILES, _MOST_LINES = 8, 6


def headline_parts(comparison: Comparison) -> list[str]:
    functions = [change for change in comparison.changes_not_run if not change.at_import]
    at_import = {change.file for change in comparison.changes_not_run if change.at_import}
    unknown = at_import | {each.file for each in comparison.files_not_known_to_run}
    parts = [
        (len(functions), "changed function", " not run"),
        (len(comparison.changes_partly_run), "changed function", " partly run"),
        (len(unknown), "changed file", " with unknown coverage"),
    ]
    return [count(number, noun) + rest for number, noun, rest in parts if number]


def not_seen(comparison: Comparison) -> Iterator[Block]:
    if not_run := comparison.changes_not_run:
        rest = len(not_run) - _MOST_AT_THE_TOP
        more = f" The collapsed section lists {rest} more." if rest > 0 else ""
        yield Paragraph(f"**No measured case ran these changes, so their cost is unknown.**{more}")
        yield _not_run_table(not_run[:_MOST_AT_THE_TOP])
    if partly := [change.function for change in comparison.changes_partly_run]:
        yield Paragraph(
            f"Cases ran only some of the changed lines in {some(partly)}. The collapsed section "
            "lists the lines that did not run."
        )
    for native, kind in ((True, "Native"), (False, "Data")):
        if files := [f.file for f in comparison.files_not_known_to_run if f.native == native]:
            names = some(files, _MOST_FILES)
            yield Paragraph(
                f"{kind} files changed, and whether any case uses the change is unknown: {names}."
            )
    if counted := [each.file for each in comparison.changed_files if each.cases and each.native]:
        names = some(counted, _MOST_FILES)
        yield Paragraph(f"Instruction counts show that cases run changed native lines in {names}.")
    if read := [each.file for each in comparison.changed_files if each.cases and not each.native]:
        yield Paragraph(f"Cases read the changed data files {some(read, _MOST_FILES)}.")
    if comparison.changes is None:
        commits = comparison.base.repo and comparison.head.repo
        why = "These results do not record it" if commits else "The sides are not two commits"
        yield Paragraph(f"Which changed code the cases ran is unknown. {why}.")
    if only_head := [c.id for c in comparison.having("skipped") if [*c.cost.errors] == ["base"]]:
        yield Paragraph(
            f"These cases cannot run on the base, so have no verdict: {some(only_head)}."
        )


def _not_run_table(changes: Sequence[Change]) -> Table:
    rows = [
        (Name(c.function), Name(c.file), "runs at import; no case is known to use it" * c.at_import)
        for c in changes
    ]
    columns = 3 if any(change.at_import for change in changes) else 2
    header = ("changed code", "file", "note")[:columns]
    return Table(header, "<" * columns, [row[:columns] for row in rows])


def details(comparison: Comparison) -> Iterator[Block]:
    if rest := comparison.changes_not_run[_MOST_AT_THE_TOP:]:
        yield Paragraph("More changes that no case ran:")
        yield _not_run_table(rest)
    if run := [change for change in comparison.changes or () if change.cases]:
        yield Paragraph("Changes that cases ran:")
        rows = [(Name(c.function), Name(c.file), some(list(c.cases), 2), _lines(c)) for c in run]
        yield Table(("changed code", "file", "cases", "changed lines not run"), "<<<<", rows)
    if comparison.added_cases:
        added = list(comparison.added_cases)
        yield Paragraph(
            f"The change affects cases outside the default set, so these were added: {some(added)}."
        )


def _lines(change: Change) -> str:
    lines = [str(line) for line in change.lines_not_run]
    return ", ".join(lines[:_MOST_LINES] + ["..."] * (len(lines) > _MOST_LINES))
