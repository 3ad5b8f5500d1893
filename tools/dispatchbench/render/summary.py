"""The pull-request summary."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..comparison.model import CaseChange, Comparison, Pairing, SharedFrame
from ..comparison.pairs import EQUIVALENCE_RISK
from ..comparison.units import Unit
from ..targets.provenance import Provenance
from ..text import code, count, some
from . import counted, numbers
from .document import Block, Commands, Details, Heading, Name, Paragraph, Table
from .names import shortened
from .reasons import reasons_table

_MOST_FRAMES = 4
_MOST_OPEN = 3


def summary(comparison: Comparison) -> list[Block]:
    blocks: list[Block] = [Heading(_headline(comparison)), Paragraph(_legend(comparison))]
    blocks += [notice for notice in comparison.notices if notice.level == "warning"]
    if failed := comparison.having("failed"):
        blocks.append(reasons_table("failed", [(case.id, case.reason) for case in failed]))
    changed = sorted(comparison.having("slower", "faster"), key=lambda c: -(c.delta or 0))
    if changed:
        blocks.append(_cases_table(changed, comparison.unit))
    blocks += [_moved_together(frame, comparison) for frame in comparison.shared_frames]
    profiled = [case for case in changed if case.frames is not None]
    if comparison.counting:
        blocks += counted.explanation(profiled)
    elif profiled:
        blocks.append(Paragraph("Where the time went, as self time in ns per call:"))
        header = ("case", "frame", "base", "head", "change", "interval")
        blocks.append(Table(header, "<<>>>>", [row for c in profiled for row in _frame_rows(c)]))
    if comparison.settle_command:
        blocks += [Paragraph(_still_open(comparison)), Commands([comparison.settle_command])]
    return [*blocks, Details("Other cases, and how this was measured", _details(comparison))]


def _headline(comparison: Comparison) -> str:
    slower, faster, unchanged, inconclusive, failed, skipped = (
        len(comparison.having(verdict))
        for verdict in ("slower", "faster", "unchanged", "inconclusive", "failed", "skipped")
    )
    if skipped == len(comparison.cases):
        return f"Nothing was measured: {count(skipped, 'case')} skipped"
    bound = (
        f" (within {' or '.join(comparison.margin.parts(comparison.unit))})" if unchanged else ""
    )
    return (
        f"{'Partial: ' if comparison.partial else ''}"
        f"{slower} slower, {faster} faster, {unchanged} unchanged{bound}, "
        f"{inconclusive} inconclusive, {failed} failed"
    )


def _legend(comparison: Comparison) -> str:
    names = f"{code(comparison.head.name)} against {code(comparison.base.name)}"
    if comparison.counting:
        return f"Dispatch cost of {names}, in instructions per call. {counted.NOT_TIME}"
    unit = "ns" if comparison.pairing else f"{comparison.times} ns"
    legend = f"Dispatch cost of {names}, in {unit} per call. Positive is slower."
    open_cases = comparison.having("inconclusive")
    bounds = [c.high / c.base for c in open_cases if c.high is not None and c.base]
    if not comparison.pairing and bounds and len(bounds) == len(open_cases) and max(bounds) > 0:
        legend += (
            f" The inconclusive cases could hide a slowdown of up to {max(bounds):.1%}; "
            "more rounds (asv's `-a rounds=N`) narrow that."
        )
    return legend


def _still_open(comparison: Comparison) -> str:
    cases = comparison.having("inconclusive")
    bounds = [
        f"{code(case.id)} "
        + (
            "has too few pairs for a bound"
            if case.low is None
            else f"lies within {numbers.interval(case.low, case.high)} ns"
        )
        for case in sorted(cases, key=lambda c: -math.inf if c.high is None else -c.high)
    ]
    more = f"; {len(cases) - _MOST_OPEN} more below" if len(cases) > _MOST_OPEN else ""
    return f"Inconclusive: {'; '.join(bounds[:_MOST_OPEN])}{more}. This should settle it:"


def _moved_together(frame: SharedFrame, comparison: Comparison) -> Paragraph:
    slower = comparison.having("slower")
    others = [case.id for case in slower if case.id not in frame.cases]
    how_many = f"{len(frame.cases)} of the" if others else "All"
    return Paragraph(
        f"{how_many} {len(slower)} slower cases moved together: each runs {code(frame.name)}, "
        f"the frame that grew most in {some(frame.profiled)}."
        + (f" That leaves {some(others)}." if others else "")
    )


def _cases_table(cases: list[CaseChange], unit: Unit) -> Table:
    rows = [
        (
            Name(case.id),
            case.verdict,
            numbers.whole(case.base),
            numbers.whole(case.head),
            numbers.signed(case.delta),
            numbers.interval(case.low, case.high),
            numbers.percent(case.delta, case.base),
        )
        for case in cases
    ]
    costs = [name if unit == "ns" else f"{name} {unit}" for name in ("base", "head")]
    return Table(("case", "verdict", *costs, "change", "interval", "%"), "<<>>>>>", rows)


def _frame_rows(case: CaseChange) -> Iterator[tuple[str, ...]]:
    findings = [frame for frame in case.frames or () if frame.finding][:_MOST_FRAMES]
    names = shortened(frame.name for frame in findings)
    if not findings:
        yield (Name(case.id), "no frame stands out from the noise", "", "", "", "")
    for number, frame in enumerate(findings):
        yield (
            "" if number else Name(case.id),
            Name(names[frame.name]),
            numbers.whole(frame.base_self),
            numbers.whole(frame.head_self),
            numbers.signed(frame.self_change),
            numbers.interval(frame.low, frame.high),
        )


def _details(comparison: Comparison) -> list[Block]:
    blocks: list[Block] = []
    if others := comparison.having("inconclusive", "unchanged"):
        blocks.append(_cases_table(others, comparison.unit))
    if skipped := comparison.having("skipped"):
        blocks.append(reasons_table("skipped", [(case.id, case.reason) for case in skipped]))
    blocks += [_side("Base", comparison.base), _side("Head", comparison.head)]
    rounds = sorted({n for c in comparison.cases for n in (c.base_rounds, c.head_rounds)} - {0})
    if comparison.counting:
        blocks.append(counted.method(comparison.counting))
    elif rounds and comparison.pairing:
        blocks.append(_paired_method(comparison, comparison.pairing, rounds))
    elif rounds:
        blocks.append(_asv_method(comparison, rounds))
    blocks += [notice for notice in comparison.notices if notice.level == "note"]
    return [*blocks, Paragraph("To repeat it:"), Commands(comparison.commands)]


def _span(ascending: list[int], noun: str) -> str:
    return (f"{ascending[0]} to " if len(ascending) > 1 else "") + count(ascending[-1], noun)


def _asv_method(comparison: Comparison, rounds: list[int]) -> Paragraph:
    corrected = (
        " Normalised times are corrected for the machine's drift against reference work."
        if comparison.times == "normalised"
        else ""
    )
    return Paragraph(
        f"Medians of {_span(rounds, 'round')} a side on {code(comparison.machine)}, each in a new "
        f"process. The cases' intervals hold together at {comparison.confidence:.0%}.{corrected}"
    )


def _paired_method(comparison: Comparison, pairing: Pairing, pairs: list[int]) -> Paragraph:
    assert comparison.confidence is not None
    turns = "on one core" if pairing.pinned else "unpinned"
    return Paragraph(
        f"Medians of {_span(pairs, 'pair')} of new processes a case, each pair taking turns "
        f"{turns}: {pairing.seconds:.0f} s on {count(pairing.cores, 'core')} of "
        f"{code(comparison.machine)}, seed {pairing.seed}. The chance of any false `slower` or "
        f"`faster` is at most {1 - comparison.confidence:.0%} for the report, and that of a false "
        f"`unchanged` {EQUIVALENCE_RISK:.0%} for a case. Garbage collection is off, and work that "
        "comes less often than once in thousands of calls may be missed."
    )


def _side(role: str, side: Provenance) -> Paragraph:
    source = {
        "commit": f"commit {code(side.id[:12])} over the binaries of",
        "worktree": "the working tree over the binaries of",
        "environment": f"{code(side.executable)} with",
        "installed": "the installed",
    }[side.kind]
    return Paragraph(f"{role}: {code(side.name)}, {source} {describe_build(side)}.")


def describe_build(side: Provenance) -> str:
    cuda = f"CUDA {code(side.cuda)}" if side.cuda else "no CUDA"
    if side.gpu:
        cuda += f" on {code(side.gpu)}, driver {code(side.gpu_driver or 'unknown')}"
    return f"torch {code(side.torch)} ({cuda}), Python {code(side.python)}, {code(side.platform)}"
