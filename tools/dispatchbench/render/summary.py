"""The pull-request summary."""

from __future__ import annotations

from collections.abc import Iterator

from ..comparison.model import CaseChange, Comparison
from ..comparison.verdict import MARGIN_NS, MARGIN_SHARE
from ..targets.provenance import Provenance
from ..text import code, count
from . import numbers
from .document import Block, Commands, Details, Heading, Name, Paragraph, Table
from .reasons import reasons_table

_MOST_FRAMES = 4


def summary(comparison: Comparison) -> list[Block]:
    blocks: list[Block] = [Heading(_headline(comparison)), Paragraph(_legend(comparison))]
    blocks += [notice for notice in comparison.notices if notice.level == "warning"]
    if failed := comparison.having("failed"):
        blocks.append(reasons_table("failed", [(case.id, case.reason) for case in failed]))
    changed = sorted(comparison.having("slower", "faster"), key=lambda c: -(c.delta_ns or 0))
    if changed:
        blocks.append(_cases_table(changed))
    if profiled := [case for case in changed if case.frames is not None]:
        blocks.append(Paragraph("Where the time went, as self time in ns per call:"))
        header = ("case", "frame", "base", "head", "change", "interval")
        blocks.append(Table(header, "<<>>>>", [row for c in profiled for row in _frame_rows(c)]))
    return [*blocks, Details("Other cases, and how this was measured", _details(comparison))]


def _headline(comparison: Comparison) -> str:
    slower, faster, unchanged, inconclusive, failed, skipped = (
        len(comparison.having(verdict))
        for verdict in ("slower", "faster", "unchanged", "inconclusive", "failed", "skipped")
    )
    if skipped == len(comparison.cases):
        return f"Nothing was measured: {count(skipped, 'case')} skipped"
    bound = f" (within {MARGIN_NS:.0f} ns or {MARGIN_SHARE:.0%})" if unchanged else ""
    return (
        f"{slower} slower, {faster} faster, {unchanged} unchanged{bound}, "
        f"{inconclusive} inconclusive, {failed} failed"
    )


def _legend(comparison: Comparison) -> str:
    legend = (
        f"Dispatch cost of {code(comparison.head.name)} against {code(comparison.base.name)}, "
        f"in {comparison.times} ns per call. Positive is slower."
    )
    open_cases = comparison.having("inconclusive")
    bounds = [c.high_ns / c.base_ns for c in open_cases if c.high_ns is not None and c.base_ns]
    if bounds and len(bounds) == len(open_cases) and max(bounds) > 0:
        legend += (
            f" The inconclusive cases could hide a slowdown of up to {max(bounds):.1%}; "
            "more rounds (asv's `-a rounds=N`) narrow that."
        )
    return legend


def _cases_table(cases: list[CaseChange]) -> Table:
    rows = [
        (
            Name(case.id),
            case.verdict,
            numbers.ns(case.base_ns),
            numbers.ns(case.head_ns),
            numbers.signed_ns(case.delta_ns),
            numbers.interval(case.low_ns, case.high_ns),
            numbers.percent(case.delta_ns, case.base_ns),
        )
        for case in cases
    ]
    return Table(("case", "verdict", "base", "head", "change", "interval", "%"), "<<>>>>>", rows)


def _frame_rows(case: CaseChange) -> Iterator[tuple[str, ...]]:
    findings = [frame for frame in case.frames or () if frame.finding][:_MOST_FRAMES]
    if not findings:
        yield (Name(case.id), "no frame stands out from the noise", "", "", "", "")
    for number, frame in enumerate(findings):
        yield (
            "" if number else Name(case.id),
            Name(frame.name),
            numbers.ns(frame.base_self),
            numbers.ns(frame.head_self),
            numbers.signed_ns(frame.self_change),
            numbers.interval(frame.low, frame.high),
        )


def _details(comparison: Comparison) -> list[Block]:
    blocks: list[Block] = []
    if others := comparison.having("inconclusive", "unchanged"):
        blocks.append(_cases_table(others))
    if skipped := comparison.having("skipped"):
        blocks.append(reasons_table("skipped", [(case.id, case.reason) for case in skipped]))
    rounds = sorted({n for c in comparison.cases for n in (c.base_rounds, c.head_rounds)} - {0})
    blocks += [_side("Base", comparison.base), _side("Head", comparison.head)]
    if rounds:
        fewest = f"{rounds[0]} to " if len(rounds) > 1 else ""
        corrected = (
            " Normalised times are corrected for the machine's drift against reference work."
            if comparison.times == "normalised"
            else ""
        )
        blocks.append(
            Paragraph(
                f"Medians of {fewest}{count(rounds[-1], 'round')} a side on "
                f"{code(comparison.machine)}, each in a new process. The cases' intervals hold "
                f"together at {comparison.confidence:.0%}.{corrected}"
            )
        )
    blocks += [notice for notice in comparison.notices if notice.level == "note"]
    return [*blocks, Paragraph("To repeat it:"), Commands(comparison.commands)]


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
    return f"torch {code(side.torch)} ({cuda}), Python {code(side.python)}, {code(side.platform)}"
