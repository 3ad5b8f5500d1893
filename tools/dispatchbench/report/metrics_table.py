"""The summary's parts on the metrics beside a case's cost, such as its first call and memory."""

from collections.abc import Iterator, Sequence

from ..base.text import code, count, some
from ..comparison.model import Comparison
from ..render import numbers
from ..render.blocks import Block, Name, Paragraph, Table
from ..verdicts.model import (
    CYCLE_OBJECTS,
    FIRST_CALL,
    INSTRUCTIONS,
    MEMORY,
    RESULTS,
    RETAINED_BYTES,
    RETAINED_GPU_BYTES,
    CaseChange,
    Metric,
)
from .cause_rows import shortened

_MOST_ROWS = 8
_WORDED = (FIRST_CALL, *MEMORY, INSTRUCTIONS, RESULTS)


def other_names(cases: Sequence[CaseChange]) -> list[str]:
    return sorted({name for case in cases for name in case.metrics} - {*_WORDED})


def sentences(comparison: Comparison) -> Iterator[str]:
    """Give each metric that changed one sentence, with one case as its example."""
    cases, imported = comparison.cases, comparison.import_time
    if differing := [case for case in cases if case.results_differ]:
        kind, base, head = differing[0].metrics[RESULTS].details
        yield (
            f"**Results differ:** the {kind} of {_first(differing)} went from "
            f"{code(shortened(base))} to {code(shortened(head))}{_others(differing)}."
        )
    if imported and imported.verdict != "unchanged":
        base, head = (numbers.duration((ns or 0) / 1e9) for ns in (imported.base, imported.head))
        lead = (
            f"The import is {imported.verdict}"
            if imported.is_finding
            else "The import has no verdict"
        )
        yield f"**{lead}:** {code(comparison.head.package)} took {base}, and now takes {head}."
    for name in (FIRST_CALL, *MEMORY, *other_names(cases)):
        worse, better = ([c for c in cases if c.has(each, name)] for each in ("slower", "faster"))
        if moved := worse or better:
            yield f"{_sentence(name, moved[0].metrics[name], _first(moved))}{_others(moved)}."


def _first(cases: Sequence[CaseChange]) -> str:
    return code(shortened(cases[0].id))


def _others(cases: Sequence[CaseChange]) -> str:
    return f", and likewise in {count(len(cases) - 1, 'more timed call')}" * (len(cases) > 1)


def _sentence(name: str, metric: Metric, case: str) -> str:
    more, (base, head) = "More" if metric.verdict == "slower" else "Less", _amounts(metric)
    names = some(list(metric.details))
    if name == FIRST_CALL:
        base, head = (numbers.duration((ns or 0) / 1e9) for ns in (metric.base, metric.head))
        times = f"took {base}, and now takes {head}" + f", as it imports {names}" * bool(names)
        return f"**A first call is {metric.verdict}:** {case} {times}"
    if name in (RETAINED_BYTES, RETAINED_GPU_BYTES):
        memory = "memory" if name == RETAINED_BYTES else "GPU memory"
        left = f"left {base} bytes, and now leaves {head}"
        return f"**{more} {memory} is never freed:** each {case} {left}"
    if name == CYCLE_OBJECTS:
        left = f"left {base} objects, and now leaves {head}" + f" ({names})" * bool(names)
        return f"**{more} is left in reference cycles:** each {case} {left}"
    return f"**{more} of {code(name)}:** each {case} had {base}, and now has {head}"


def findings(comparison: Comparison) -> Iterator[Block]:
    cases = comparison.cases
    if differing := [(Name(c.id), *c.metrics[RESULTS].details) for c in cases if c.results_differ]:
        shown = [(case, kind, Name(base), Name(head)) for case, kind, base, head in differing]
        yield Paragraph("The two sides return different results, so they do not do the same work:")
        yield Table(("case", "what differs", "base", "head"), "<<<<", shown).cut_to(_MOST_ROWS)
    if rows := [_first_call_row(case, first) for case, first in _moved(cases, FIRST_CALL)]:
        yield Paragraph("The first call in a new process changed:")
        yield Table(("case", "first call", "base", "head", "new imports"), "<<>><", rows).cut_to(
            _MOST_ROWS
        )
    if moved := [c for c in cases if c.has("slower", *MEMORY) or c.has("faster", *MEMORY)]:
        yield Paragraph("The memory that each call leaves behind changed:")
        yield _memory_table(moved)
    for name in other_names(cases):
        if rows := [_other_row(case, metric) for case, metric in _moved(cases, name)]:
            yield Paragraph(f"The {code(name)} of each call changed:")
            yield Table(("case", "verdict", "base", "head", "details"), "<<>><", rows).cut_to(
                _MOST_ROWS
            )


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
    measures = {RETAINED_BYTES: "bytes retained", CYCLE_OBJECTS: "objects in cycles"}
    if any(RETAINED_GPU_BYTES in case.metrics for case in cases):
        measures = {RETAINED_GPU_BYTES: "GPU bytes retained", **measures}
    rows = []
    for case in cases:
        cycles = case.metrics.get(CYCLE_OBJECTS)
        amounts = (each for name in measures for each in _amounts(case.metrics.get(name)))
        rows.append((Name(case.id), *amounts, some(list(cycles.details), 4) if cycles else ""))
    sides = [f"{measure}, {side}" for measure in measures.values() for side in ("base", "head")]
    header = ("case", *sides, "types in cycles")
    return Table(header, f"<{'>' * len(sides)}<", rows).cut_to(_MOST_ROWS)


def details(cases: Sequence[CaseChange]) -> Iterator[Block]:
    if inspected := [case for case in cases if RETAINED_BYTES in case.metrics]:
        leaving = [
            c.id for c in inspected if any(m.head for n, m in c.metrics.items() if n in MEMORY)
        ]
        memory = f"only {some(leaving)} left" if leaving else "none left"
        yield Paragraph(f"Of the inspected cases on the head, {memory} memory or cycles behind.")
