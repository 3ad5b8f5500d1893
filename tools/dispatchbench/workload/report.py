"""A scan's report."""

import os
from collections.abc import Iterator, Sequence

from ..base.text import code, count, some
from ..render.blocks import Block, Details, Heading, Name, Output, Paragraph, Table
from ..render.numbers import duration, whole
from .model import Estimate, Pattern, Scan

_COUNT_ROWS, _PATTERN_ROWS = 10, 5


def scan_report(scan: Scan) -> list[Block]:
    blocks: list[Block] = [Heading(_headline(scan))]
    if scan.traceback:
        blocks.append(Paragraph("The workload failed. This report covers what ran until then."))
        blocks.append(Output(scan.traceback))
    if scan.sites or scan.patterns:
        blocks.append(Paragraph(_basis(scan)))
    blocks += scan.notices
    for pattern in scan.patterns:
        blocks += _pattern(pattern, scan.benchmarked)
    if scan.sites:
        tables = list(_call_counts(scan))
        blocks += [Details("Handler calls", tables)] if scan.patterns else tables
    return blocks


def _headline(scan: Scan) -> str:
    if not (scan.patterns or scan.sites):
        return "Dispatch scan: nothing found. No handler was called, and no pattern matched"
    patterns = count(len(scan.patterns), "pattern") if scan.patterns else "no slow pattern"
    found = f"{patterns}, {count(scan.entries, 'handler call')}"
    if share := scan.dispatch:
        about = "at least" if share.not_timed or share.understated else "about"
        found = f"{about} {_percent(share.share)} of the workload's time goes to dispatch; {found}"
    return f"Dispatch scan{f' on {code(scan.target)}' if scan.target else ''}: {found}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _basis(scan: Scan) -> str:
    if not scan.benchmarked:
        return (
            "Nothing was timed. `--benchmark` measures the share of the workload's time that goes "
            "to dispatch, and what each fix would save."
        )
    sentences = []
    if times := scan.workload_s:
        span = " to ".join(map(duration, sorted({min(times), max(times)})))
        runs = count(len(times), "run")
        sentences.append(
            f"Without the scan the workload took {span}, apart from imports, in {runs}."
        )
    if share := scan.dispatch:
        sentences.append(
            f"Handlers add {duration(share.seconds)} to the same calls on plain tensors "
            f"({_percent(share.low)} to {_percent(share.high)} of a run)."
        )
        sentences.append(
            "The share of one step can be higher: a run includes its setup, and handlers are timed "
            "without the plain work between their calls, which slows them."
        )
        if share.not_timed:
            sentences.append(
                f"That leaves out {some(list(share.not_timed))}, which were not timed."
            )
        if share.understated:
            sentences.append(
                f"The share is a lower bound: most calls of {some(list(share.understated))} could "
                "not be rebuilt, so a few small calls stood in for them."
            )
    elif scan.sites:
        sentences.append("The share of time that goes to dispatch could not be estimated.")
    caveat = "Each estimate is for one fix alone on this machine, so do not add them up."
    return " ".join(sentences + [caveat] * bool(scan.patterns))


def _pattern(pattern: Pattern, benchmarked: bool) -> Iterator[Block]:
    calls = count(pattern.count, "call")
    if pattern.source == "torch":
        yield Heading(f"{pattern.title} (from torch's profiler): {calls} while profiling")
    else:
        yield Heading(f"{pattern.title}: {code(pattern.handler)}, {calls}")
    yield Paragraph(" ".join(filter(None, ["Fix:", pattern.fix, pattern.url])))
    if pattern.estimate:
        yield Paragraph(_estimate(pattern.estimate, pattern.source == "torch"))
    elif benchmarked and pattern.source == "torch":
        yield Paragraph("torch gives no estimate for this pattern.")
    rows = [((_location(line.file, line.line),), line.count) for line in pattern.lines]
    yield _table(("line",), "calls", rows, _PATTERN_ROWS)


def _estimate(estimate: Estimate, in_windows: bool) -> str:
    span = f"{duration(estimate.low_s)} to {duration(estimate.high_s)}"
    if estimate.low_s <= 0:
        return f"The benchmark found no clear saving ({span})."
    text = f"Saves {duration(estimate.saved_s)} ({span}){' on those calls' * in_windows}"
    if estimate.speedup is None:
        return f"{text}."
    speedups = f"{estimate.speedup_low:.3f} to {estimate.speedup_high:.3f}"
    return f"{text}, which makes the whole workload {estimate.speedup:.3f}x as fast ({speedups})."


def _call_counts(scan: Scan) -> Iterator[Block]:
    handlers = [
        ((Name(name), "mode" if is_mode else "type", Name(hook)), calls)
        for (name, is_mode, hook), calls in scan.by("handler", "is_mode", "hook")
    ]
    operations = [((Name(name),), calls) for (name,), calls in scan.by("operation")]
    lines = [((_location(*location),), calls) for location, calls in scan.by("file", "line")]
    yield _table(("handler", "kind", "hook"), "calls", handlers, _COUNT_ROWS)
    yield _table(("operation",), "calls", operations, _COUNT_ROWS)
    yield _table(("line",), "calls", lines, _COUNT_ROWS)


def _table(
    header: tuple[str, ...], unit: str, rows: Sequence[tuple[tuple[str, ...], int]], limit: int
) -> Table:
    shown = [(*cells, whole(number)) for cells, number in rows[:limit]]
    if rest := rows[limit:]:
        label = f"({len(rest):,} more, in the JSON)"
        shown.append((label, *[""] * (len(header) - 1), whole(sum(n for _, n in rest))))
    return Table((*header, unit), "<" * len(header) + ">", shown)


def _location(file: str, line: int) -> Name:
    """Return `file:line`, relative to the current folder or to site-packages."""
    short = file.rpartition(f"-packages{os.sep}")[2]
    return Name(f"{short.removeprefix(os.getcwd() + os.sep)}:{line}")
