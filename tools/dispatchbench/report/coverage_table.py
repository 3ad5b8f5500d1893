"""The summary's parts on what the run could not see, and on first calls and memory."""

from collections.abc import Iterator, Sequence

from ..base.text import count, for_side, some
from ..changes.coverage import Change
from ..comparison.model import CaseChange, Comparison
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..verdicts.memory_rule import FIRST_CALL_FLOOR_NS, FIRST_CALL_RATIO

# More rows than this would push the changed cases out of sight.
_MOST_AT_THE_TOP = 12
_MOST_FILES, _MOST_LINES = 8, 6


def headline_parts(comparison: Comparison) -> list[str]:
    cases = comparison.cases
    functions = [change for change in comparison.changes_not_run if not change.at_import]
    at_import = {change.file for change in comparison.changes_not_run if change.at_import}
    unknown = at_import | {each.file for each in comparison.files_not_known_to_run}
    parts = [
        (sum(c.first_call_is("slower") for c in cases), "slower first call", ""),
        (sum(c.retains_more for c in cases), "case", " retaining more memory"),
        (sum(c.makes_new_cycles for c in cases), "case", " with new reference cycles"),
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
    if counted := [each.file for each in comparison.changed_files if each.cases]:
        names = some(counted, _MOST_FILES)
        yield Paragraph(f"Instruction counts show that cases run changed native lines in {names}.")
    if comparison.changes is None:
        commits = comparison.base.repo and comparison.head.repo
        why = "These results do not record it" if commits else "The sides are not two commits"
        yield Paragraph(f"Which changed code the cases ran is unknown. {why}.")
    reasons = {case.id: case.reason for case in comparison.having("skipped") if case.reason}
    if only_head := [case for case, reason in reasons.items() if not for_side("head", reason)]:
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


def findings(comparison: Comparison) -> Iterator[Block]:
    cases = comparison.cases
    if moved := [c for c in cases if c.first_call and c.first_call.verdict != "unchanged"]:
        yield Paragraph("The first call in a new process changed:")
        header = ("case", "first call", "base", "head", "new imports")
        yield Table(header, "<<>><", [_first_call_row(case) for case in moved])
    if moved := [c for c in cases if c.memory_changed]:
        yield Paragraph("The memory that each call leaves behind changed:")
        yield _memory_table(moved)


def _first_call_row(case: CaseChange) -> tuple[str, ...]:
    first = case.first_call
    assert first is not None
    times = (numbers.duration(ns / 1e9) for ns in (first.base_ns, first.head_ns))
    return (Name(case.id), first.verdict, *times, some(list(first.new_imports)))


def _memory_table(cases: Sequence[CaseChange]) -> Table:
    rows = [
        (
            Name(case.id),
            *(numbers.weight(side) for each in case.memory for side in (each.base, each.head)),
            some(list(case.cycle_objects.types), 4) if case.cycle_objects else "",
        )
        for case in cases
    ]
    measures = ("bytes retained", "objects in cycles")
    header = (
        "case",
        *(f"{m}, {side}" for m in measures for side in ("base", "head")),
        "types in cycles",
    )
    return Table(header, "<>>>><", rows)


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
    if inspected := [case for case in comparison.cases if case.retained_bytes]:
        leaving = [case.id for case in inspected if any(each.head for each in case.memory)]
        memory = f"only {some(leaving)} left" if leaving else "no case left"
        yield Paragraph(
            f"On the head, {memory} memory or reference cycles behind. A first call is `slower` or "
            f"`faster` if it changed by a factor of {FIRST_CALL_RATIO} and by "
            f"{numbers.duration(FIRST_CALL_FLOOR_NS / 1e9)}. The JSON has every value."
        )


def _lines(change: Change) -> str:
    lines = [str(line) for line in change.lines_not_run]
    return ", ".join(lines[:_MOST_LINES] + ["..."] * (len(lines) > _MOST_LINES))
