"""Instruction counts as an instrument."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...notices import Notice
from ...profiles.prices import ALLOCATION_PRICE
from ...results import counts
from ...stats.verdict import Margin
from ...targets.side import CaseInfo, Side
from ...text import by_side, some
from ..findings import CaseChange, Counting
from ..protocol import Measurement, Watch
from . import rule
from .valgrind import CALLS, Counter, Valgrind, count_at_once, uncountable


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


class Instructions:
    announcement = "Counting both sides under valgrind, which takes half a minute to start"

    def __init__(self, settings: Settings) -> None:
        self.counts: counts.Counts = {}
        self._settings = settings

    def why_unfit(self, case: CaseInfo) -> str | None:
        return uncountable(case)

    def save_samples(self, path: Path) -> None:
        counts.save(path, self.counts)

    def measure(self, base: Side, head: Side, cases: Sequence[str], watch: Watch) -> Measurement:
        settings = self._settings
        counters = {
            name: Counter(
                settings.valgrind, side, cases, CALLS, settings.blocks, settings.timeout_s
            )
            for name, side in (("base", base), ("head", head))
        }
        interrupted = False
        try:
            count_at_once(counters.values(), watch)
        except KeyboardInterrupt:
            interrupted = True

        self.counts = {name: counter.counts for name, counter in counters.items()}
        changes = {case: _change(case, counters, settings) for case in cases}
        return Measurement(
            changes=changes,
            margin=settings.margin,
            flags=settings.flags,
            notices=_notices(changes.values()),
            interrupted=interrupted,
            counting=Counting(
                valgrind=settings.valgrind.version,
                calls=CALLS,
                blocks=settings.blocks[1],
                threshold=rule.THRESHOLD,
                allocation_price=ALLOCATION_PRICE,
                seconds=time.monotonic() - settings.started,
            ),
        )


def _change(case: str, counters: Mapping[str, Counter], settings: Settings) -> CaseChange:
    if failures := {side: c.failures[case] for side, c in counters.items() if case in c.failures}:
        return CaseChange(case, "failed", reason=by_side(failures))
    base, head = (counter.counts.get(case) for counter in counters.values())
    if base is None or head is None:
        return CaseChange(case, "inconclusive", reason="the run ended before it was counted")
    return rule.change(case, base, head, settings.margin, settings.with_frames)


def _notices(cases: Iterable[CaseChange]) -> list[Notice]:
    if not (varying := [case.id for case in cases if case.reason == rule.VARIES]):
        return []
    message = f"The work of {some(varying)} varies from call to call, so counts give no verdict."
    return [Notice("varying-work", message, "Time it, without `--instrument`.")]
