"""The instrument that counts instructions."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import by_side, some
from ...instruments.callgrind import attribution, counts
from ...instruments.callgrind.prices import ALLOCATION_PRICE
from ...instruments.callgrind.valgrind import (
    BLOCKS,
    CALLS,
    QUICK_BLOCKS,
    Counter,
    Valgrind,
    count_at_once,
    uncountable,
)
from ...render.progress import watching
from ...targets.provenance import same_binaries
from ...targets.side import CaseInfo, Side
from ...verdicts import count_rule
from ...verdicts.model import CaseChange, Counting
from ...verdicts.verdict import Margin
from .cost import Conditions, Costs, Instrument, Measurement, Options, Watch


@dataclass(frozen=True)
class Settings:
    valgrind: Valgrind
    margin: Margin
    blocks: tuple[int, int]
    with_frames: bool
    timeout_s: float
    started: float
    """When the command started, by ``time.monotonic``."""
    flags: Sequence[str]
    """The flags of `compare` that repeat the run."""


class Instructions(Instrument):
    unit = "instructions"
    announcement = "Counting both sides under valgrind, which takes half a minute to start"

    def __init__(self, settings: Settings) -> None:
        self.counts: counts.Counts = {}
        self._settings = settings
        self.conditions = Conditions(settings.timeout_s)

    @classmethod
    def from_options(cls, options: Options) -> Instructions:
        given = {"--max-time": options.max_time_s, "--cores": options.cores, "--seed": options.seed}
        given["--no-count"] = None if options.count else True
        for flag, value in given.items():
            if value is not None:
                raise InputError(f"`{flag}` is for timing. Leave it out to count instructions.")
        margin = options.margin or count_rule.THRESHOLD
        flags = ["--instrument", "instructions", *margin.flags(count_rule.THRESHOLD, cls.unit)]
        flags += [*options.common_flags, *options.case_flags] + ["--quick"] * options.quick
        settings = Settings(
            valgrind=Valgrind.find(),
            margin=margin,
            blocks=QUICK_BLOCKS if options.quick else BLOCKS,
            with_frames=options.profile,
            timeout_s=options.timeout_s,
            started=time.monotonic(),
            flags=flags,
        )
        return cls(settings)

    def measure_one(
        self, side: Side, cases: Sequence[str], calls: int | None, blocks: int | None
    ) -> Costs:
        calls, limits = calls or CALLS, (blocks, blocks) if blocks else self._settings.blocks
        counter = Counter(self._settings.valgrind, side, cases, calls, limits)
        with watching("Counting under valgrind, which takes half a minute to start") as watch:
            count_at_once([counter], watch)
        per_call = {case: count.blocks for case, count in counter.counts.items()}
        return Costs(calls, calls, limits[1], per_call, counter.failures, min)

    def why_unfit(self, case: CaseInfo) -> str | None:
        return uncountable(case)

    def save_samples(self, path: Path) -> None:
        counts.save(path, self.counts)

    def measure(self, base: Side, head: Side, cases: Sequence[str], watch: Watch) -> Measurement:
        settings = self._settings
        blocks, timeout_s = settings.blocks, settings.timeout_s
        two_builds = not same_binaries(base.provenance, head.provenance)
        options = CALLS, blocks, timeout_s, two_builds, self.focus.native_files
        counters = {
            name: Counter(settings.valgrind, side, cases, *options)
            for name, side in (("base", base), ("head", head))
        }
        interrupted = False
        try:
            count_at_once(counters.values(), watch)
        except KeyboardInterrupt:
            interrupted = True

        self.counts = {name: counter.counts for name, counter in counters.items()}
        old, new = self.counts["base"], self.counts["head"]
        for case in old.keys() & new.keys() if two_builds else ():
            counters["base"].counts[case], counters["head"].counts[case] = attribution.matched(
                old[case], new[case]
            )
        changes = {case: _change(case, counters, settings, two_builds) for case in cases}
        self.profiles = {
            case: (old[case].profile, new[case].profile)
            for case, change in changes.items()
            if change.frames is not None
        }
        return Measurement(
            changes=changes,
            margin=settings.margin,
            flags=settings.flags,
            notices=_notices(changes.values()),
            interrupted=interrupted,
            native_lines={
                case: (counters["base"].lines[case], counters["head"].lines[case])
                for case in cases
                if case in old and case in new
            },
            counting=Counting(
                valgrind=settings.valgrind.version,
                calls=CALLS,
                blocks=settings.blocks[1],
                threshold=count_rule.THRESHOLD,
                allocation_price=ALLOCATION_PRICE,
                seconds=time.monotonic() - settings.started,
            ),
        )


def _change(
    case: str, counters: Mapping[str, Counter], settings: Settings, two_builds: bool
) -> CaseChange:
    if failures := {side: c.failures[case] for side, c in counters.items() if case in c.failures}:
        return CaseChange(case, "failed", reason=by_side(failures))
    base, head = (counter.counts.get(case) for counter in counters.values())
    if base is None or head is None:
        return CaseChange(case, "inconclusive", reason="the run ended before it was counted")
    change = count_rule.change(case, base, head, settings.margin, settings.with_frames)
    if two_builds and change.frames is not None:
        return replace(change, explanation=attribution.explain(base, head))
    return change


def _notices(cases: Iterable[CaseChange]) -> list[Notice]:
    if not (varying := [case.id for case in cases if case.reason == count_rule.VARIES]):
        return []
    message = f"The work of {some(varying)} varies from call to call, so counts give no verdict."
    return [Notice("varying-work", message, "Leave out `--instrument` to measure time instead.")]
