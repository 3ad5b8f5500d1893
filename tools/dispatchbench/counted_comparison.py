"""From two prepared sides to their comparison, by counting instructions."""

from __future__ import annotations

import platform
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .any_comparison import command_for, interrupted, skip_reason
from .comparison import counts
from .comparison.model import CaseChange, Comparison, Counting
from .comparison.verdict import Margin
from .measure.valgrind import CALLS, Counter, Valgrind, Watch, count_at_once, uncountable
from .notices import Notice
from .profiles.prices import ALLOCATION_PRICE
from .results.counts import Counts
from .targets.provenance import pair_notices
from .targets.side import Side
from .text import by_side, some


@dataclass(frozen=True)
class Settings:
    valgrind: Valgrind
    margin: Margin
    blocks: tuple[int, int]
    with_frames: bool
    timeout_s: float
    started: float
    """When the command did, on ``time.monotonic``."""
    flags: Sequence[str]
    """Those that repeat the run."""


def compare_counted(
    base: Side, head: Side, ids: list[str], settings: Settings, watch: Watch
) -> tuple[Comparison, Counts]:
    """Ctrl-C ends the counting, and the comparison is then ``partial``."""
    skips = {case: skip_reason(base, head, case, uncountable) for case in ids}
    chosen = [case for case in ids if not skips[case]]
    counters = {
        name: Counter(settings.valgrind, side, chosen, CALLS, settings.blocks, settings.timeout_s)
        for name, side in (("base", base), ("head", head))
    }
    cut_short = False
    try:
        count_at_once(counters.values(), watch)
    except KeyboardInterrupt:
        cut_short = True

    cases = tuple(_change(case, skips[case], counters, settings) for case in ids)
    pair = (base.provenance, head.provenance)
    comparison = Comparison(
        *pair,
        machine=platform.node(),
        times=None,
        confidence=None,
        commands=(shlex.join([*command_for(*pair), *settings.flags]),),
        cases=cases,
        notices=(*pair_notices(*pair, by_asv=False, case_ids=chosen), *_notices(cases)),
        margin=settings.margin,
        counting=Counting(
            valgrind=settings.valgrind.version,
            calls=CALLS,
            blocks=settings.blocks[1],
            threshold=counts.THRESHOLD,
            allocation_price=ALLOCATION_PRICE,
            seconds=time.monotonic() - settings.started,
        ),
    )
    counted = {name: counter.counts for name, counter in counters.items()}
    return interrupted(comparison) if cut_short else comparison, counted


def _change(
    case: str, skip: str | None, counters: Mapping[str, Counter], settings: Settings
) -> CaseChange:
    if skip:
        return CaseChange(case, "skipped", reason=skip)
    if failures := {side: c.failures[case] for side, c in counters.items() if case in c.failures}:
        return CaseChange(case, "failed", reason=by_side(failures))
    base, head = (counter.counts.get(case) for counter in counters.values())
    if base is None or head is None:
        return CaseChange(case, "inconclusive", reason="the run ended before it was counted")
    return counts.change(case, base, head, settings.margin, settings.with_frames)


def _notices(cases: Sequence[CaseChange]) -> list[Notice]:
    if not (varying := [case.id for case in cases if case.reason == counts.VARIES]):
        return []
    message = f"The work of {some(varying)} varies from call to call, so counts give no verdict."
    return [Notice("varying-work", message, "Time it, without `--instrument`.")]
