"""The summary's parts on the metrics beside a case's cost, such as its first call and memory."""

from collections.abc import Iterator, Sequence

from ..base.text import code, count, some
from ..comparison.model import Comparison
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..verdicts.first_call_rule import FIRST_CALL_FLOOR_NS, FIRST_CALL_RATIO
from ..verdicts.model import (
    CYCLE_OBJECTS,
    FIRST_CALL,
    INSTRUCTIONS,
    MEMORY,
    RESULTS,
    RETAINED_BYTES,
    CaseChange,
    Metric,
)

# One edit often changes the result of every case in the same way. The JSON has the rest.
_MOST_RESULTS = 5
# For each metric with words of its own, the headline's noun and what follows that.
_WORSE = {
    FIRST_CALL: ("slower first call", ""),
    RETAINED_BYTES: ("case", " retaining more memory"),
    CYCLE_OBJECTS: ("case", " with new reference cycles"),
}


def _other_names(cases: Sequence[CaseChange]) -> list[str]:
    return sorted(
        {name for case in cases for name in case.metrics} - {*_WORSE, INSTRUCTIONS, RESULTS}
    )


def headline_parts(comparison: Comparison) -> Iterator[str]:
    cases, imported = comparison.cases, comparison.import_time
    if differing := [case for case in cases if case.results_differ]:
        kind, base, head = differing[0].metrics[RESULTS].details
        example = f"the {kind} of {code(differing[0].id)} went from {code(base)} to {code(head)}"
        yield f"results differ in {count(len(differing), 'case')} ({example})"
    if imported and imported.is_finding:
        yield f"{imported.verdict} import"
    others = {name: ("case", f" with more {code(name)}") for name in _other_names(cases)}
    for name, (noun, rest) in {**_WORSE, **others}.items():
        if number := sum(case.has("slower", name) for case in cases):
            yield count(number, noun) + rest


def findings(comparison: Comparison) -> Iterator[Block]:
    cases, imported = comparison.cases, comparison.import_time
    if differing := [(Name(c.id), *c.metrics[RESULTS].details) for c in cases if c.results_differ]:
        shown = [(case, kind, Name(base), Name(head)) for case, kind, base, head in differing]
        yield Paragraph("The two sides return different results, so they do not do the same work:")
        yield Table(("case", "what differs", "base", "head"), "<<<<", shown[:_MOST_RESULTS])
    if imported and imported.verdict != "unchanged":
        base, head = (numbers.duration((ns or 0) / 1e9) for ns in (imported.base, imported.head))
        yield Paragraph(
            f"Importing {code(comparison.head.package)} took {base} on the base, and {head} on "
            f"the head: `{imported.verdict}`."
        )
    if rows := [_first_call_row(case, first) for case, first in _moved(cases, FIRST_CALL)]:
        yield Paragraph("The first call in a new process changed:")
        yield Table(("case", "first call", "base", "head", "new imports"), "<<>><", rows)
    if moved := [c for c in cases if c.has("slower", *MEMORY) or c.has("faster", *MEMORY)]:
        yield Paragraph("The memory that each call leaves behind changed:")
        yield _memory_table(moved)
    for name in _other_names(cases):
        if rows := [_other_row(case, metric) for case, metric in _moved(cases, name)]:
            yield Paragraph(f"The {code(name)} of each call changed:")
            yield Table(("case", "verdict", "base", "head", "details"), "<<>><", rows)


def _moved(cases: Sequence[CaseChange], name: str) -> list[tuple[str, Metric]]:
    having = ((case.id, case.metrics[name]) for case in cases if name in case.metrics)
    return [(case, metric) for case, metric in having if metric.verdict != "unchanged"]


def _first_call_row(case: str, first: Metric) -> tuple[str, ...]:
    times = (numbers.duration((ns or 0) / 1e9) for ns in (first.base, first.head))
    return (Name(case), first.verdict, *times, some(list(first.details)))


def _other_row(case: str, metric: Metric) -> tuple[str, ...]:
    return (Name(case), metric.verdict, *_amounts(metric), some(list(metric.details)))


def _amounts(metric: Metric | None) -> list[str]:
    sides = (metric.base, metric.head) if metric else (None, None)
    return [numbers.UNKNOWN if side is None else numbers.weight(side) for side in sides]


def _memory_table(cases: Sequence[CaseChange]) -> Table:
    rows = []
    for case in cases:
        retained, cycles = map(case.metrics.get, MEMORY)
        types = some(list(cycles.details), 4) if cycles else ""
        rows.append((Name(case.id), *_amounts(retained), *_amounts(cycles), types))
    measures = ("bytes retained", "objects in cycles")
    sides = (f"{measure}, {side}" for measure in measures for side in ("base", "head"))
    return Table(("case", *sides, "types in cycles"), "<>>>><", rows)


def details(cases: Sequence[CaseChange]) -> Iterator[Block]:
    if inspected := [case for case in cases if RETAINED_BYTES in case.metrics]:
        leaving = [
            c.id for c in inspected if any(m.head for n, m in c.metrics.items() if n in MEMORY)
        ]
        memory = f"only {some(leaving)} left" if leaving else "no case left"
        yield Paragraph(
            f"On the head, {memory} memory or reference cycles behind. A first call is `slower` or "
            f"`faster` if it changed by a factor of {FIRST_CALL_RATIO} and by "
            f"{numbers.duration(FIRST_CALL_FLOOR_NS / 1e9)}. The JSON has every value."
        )
