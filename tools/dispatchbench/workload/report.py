"""A scan's report."""

import os
from collections.abc import Iterator, Sequence

from ..base.text import code, count
from ..render.blocks import Block, Details, Heading, Name, Output, Paragraph, Table
from ..render.numbers import duration, whole
from .model import Estimate, Pattern, Scan

_CENSUS_ROWS, _PATTERN_ROWS = 10, 5


def scan_report(scan: Scan) -> list[Block]:
    blocks: list[Block] = [Heading(_headline(scan))]
    if scan.traceback:
        blocks += [Paragraph("The workload failed. This is what it did until then.")]
        blocks += [Output(scan.traceback)]
    blocks += scan.notices
    if scan.patterns:
        blocks.append(Paragraph(_basis(scan)))
    for pattern in scan.patterns:
        blocks += _pattern(pattern, scan.benchmarked)
    if scan.sites:
        census = list(_census(scan))
        blocks += [Details("Census", census)] if scan.patterns else census
    return blocks


def _headline(scan: Scan) -> str:
    entries = f"{scan.entries:,} {'entry' if scan.entries == 1 else 'entries'} into handlers"
    if scan.patterns:
        return f"Dispatch scan: {count(len(scan.patterns), 'pattern')}, {entries}"
    if scan.sites:
        return f"Dispatch scan: no slow pattern, {entries}"
    return "Dispatch scan: nothing found. No handler was entered, and no pattern matched"


def _basis(scan: Scan) -> str:
    if not scan.benchmarked:
        return "Nothing was timed. `--benchmark` estimates what each fix would save."
    apart = "Each estimate is for that fix alone, on this machine, and they do not add up."
    if not (times := scan.unscanned_s):
        return apart
    span = " to ".join(map(duration, sorted({min(times), max(times)})))
    return f"Without the scan the workload took {span}, in {count(len(times), 'run')}. {apart}"


def _pattern(pattern: Pattern, benchmarked: bool) -> Iterator[Block]:
    calls = count(pattern.count, "call")
    if pattern.source == "torch":
        yield Heading(f"{pattern.title}, from torch's profiler: {calls} in its windows")
    else:
        yield Heading(f"{pattern.title}: {code(pattern.handler)}, {calls}")
    yield Paragraph(" ".join(filter(None, ["Fix:", pattern.fix, pattern.url])))
    if pattern.estimate:
        yield Paragraph(_estimate(pattern.estimate, pattern.source == "torch"))
    elif benchmarked and pattern.source == "torch":
        yield Paragraph("torch gives no estimate for it.")
    rows = [((_place(line.file, line.line),), line.count) for line in pattern.lines]
    yield _table(("line",), "calls", rows, _PATTERN_ROWS)


def _estimate(estimate: Estimate, in_windows: bool) -> str:
    span = f"{duration(estimate.low_s)} to {duration(estimate.high_s)}"
    if estimate.low_s <= 0:
        return f"The benchmark found no sure saving ({span})."
    text = f"Saves {duration(estimate.saved_s)} ({span}){' on those calls' * in_windows}"
    if estimate.speedup is None:
        return f"{text}."
    speedups = f"{estimate.speedup_low:.3f} to {estimate.speedup_high:.3f}"
    return f"{text}, which makes the whole workload {estimate.speedup:.3f}x as fast ({speedups})."


def _census(scan: Scan) -> Iterator[Block]:
    handlers = [
        ((Name(name), "mode" if is_mode else "type", Name(hook)), entries)
        for (name, is_mode, hook), entries in scan.by("handler", "is_mode", "hook")
    ]
    operations = [((Name(name),), entries) for (name,), entries in scan.by("operation")]
    lines = [((_place(*place),), entries) for place, entries in scan.by("file", "line")]
    yield _table(("handler", "kind", "hook"), "entries", handlers, _CENSUS_ROWS)
    yield _table(("operation",), "entries", operations, _CENSUS_ROWS)
    yield _table(("line",), "entries", lines, _CENSUS_ROWS)


def _table(
    header: tuple[str, ...], unit: str, rows: Sequence[tuple[tuple[str, ...], int]], most: int
) -> Table:
    shown = [(*cells, whole(number)) for cells, number in rows[:most]]
    if rest := rows[most:]:
        label = f"({len(rest):,} more, in the JSON)"
        shown.append((label, *[""] * (len(header) - 1), whole(sum(n for _, n in rest))))
    return Table((*header, unit), "<" * len(header) + ">", shown)


def _place(file: str, line: int) -> Name:
    """From the current folder, or from the top of an installed package."""
    short = file.rpartition(f"-packages{os.sep}")[2]
    return Name(f"{short.removeprefix(os.getcwd() + os.sep)}:{line}")
