"""From two prepared sides to their comparison, by timing them in pairs."""

from __future__ import annotations

import math
import platform
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import partial

from .any_comparison import command_for, interrupted, margin_flags, skip_reason
from .comparison.model import CaseChange, Comparison, Pairing
from .comparison.pairs import UNEVEN, Rule
from .comparison.verdict import ALPHA, DEFAULT_MARGIN, Margin
from .measure.lanes import Lanes
from .measure.schedule import Limits, Schedule
from .notices import Notice
from .process import worker_pair
from .results.trials import Trial
from .targets.provenance import pair_notices
from .targets.side import Side
from .text import count, some

SECONDS_PER_CASE, MOST_SECONDS = 30, 120
# For starting Python before the clock is first read, ending the pairs, and writing the files.
_WRAP_UP_S = 2


@dataclass(frozen=True)
class Settings:
    margin: Margin
    max_time_s: float | None
    """None for the default, which gives way until a verdict is possible."""
    quick: bool
    timeout_s: float
    cores: Sequence[int | None]
    seed: int
    started: float
    """When the command did, on ``time.monotonic``."""
    flags: Sequence[str]
    """Those that every suggested command keeps, the margin apart."""
    run_flags: Sequence[str]
    """Those that chose this run's cases and length."""


def default_max_time_s(cases: int) -> float:
    return min(SECONDS_PER_CASE * cases, MOST_SECONDS)


def compare_paired(
    base: Side, head: Side, ids: list[str], settings: Settings, watch: Callable[[float, str], None]
) -> tuple[Comparison, list[Trial]]:
    """Ctrl-C ends the measuring, and the comparison is then ``partial``."""
    skips = {case: skip_reason(base, head, case) for case in ids}
    timed = [case for case in ids if not skips[case]]
    rule = Rule(max(len(timed), 1), settings.margin)
    schedule = Schedule(timed, rule, _limits(rule, settings))
    start_pair = partial(worker_pair, base.launcher, head.launcher)
    package = head.provenance.package
    lanes = Lanes(
        schedule, start_pair, package, settings.cores, settings.seed, settings.timeout_s, head.cases
    )
    prepared, cut_short = time.monotonic(), False
    try:
        lanes.run(lambda: watch(schedule.share_done, _state(schedule)))
    except KeyboardInterrupt:
        cut_short = True
    ended = time.monotonic()

    cases = tuple(
        schedule.changes.get(case) or CaseChange(case, "skipped", reason=skips[case])
        for case in ids
    )
    pinned = None not in settings.cores
    command = [*command_for(base.provenance, head.provenance), *settings.flags]
    settle_flags = _settle_flags(schedule, prepared - settings.started, ended - prepared)
    if not all(head.cases[case.id].default for case in cases if case.verdict == "inconclusive"):
        settle_flags.append("--all")
    comparison = Comparison(
        base=base.provenance,
        head=head.provenance,
        machine=platform.node(),
        times="raw",
        confidence=1 - ALPHA,
        commands=(shlex.join([*command, *margin_flags(settings.margin), *settings.run_flags]),),
        cases=cases,
        notices=(
            *pair_notices(base.provenance, head.provenance, by_asv=False, case_ids=ids),
            *_notices(cases, pinned),
        ),
        margin=settings.margin,
        pairing=Pairing(
            seed=settings.seed,
            pairs=schedule.pairs_measured,
            cores=len(settings.cores),
            pinned=pinned,
            seconds=ended - settings.started,
        ),
        settle_command=shlex.join([*command, *settle_flags]) if settle_flags else None,
    )
    return interrupted(comparison) if cut_short else comparison, schedule.trials


def _state(schedule: Schedule) -> str:
    return (
        f"{schedule.cases_settled} of {count(len(schedule.changes), 'case')} settled "
        f"after {count(schedule.pairs_measured, 'pair')}"
    )


def _limits(rule: Rule, settings: Settings) -> Limits:
    seconds = settings.max_time_s or default_max_time_s(rule.cases)
    return Limits(
        deadline=settings.started + seconds - _WRAP_UP_S,
        least_pairs=1 if settings.max_time_s else rule.fewest_pairs,
        most_pairs=rule.fewest_pairs if settings.quick else math.inf,
        more_by_totals=rule.fewest_pairs_by_totals - rule.fewest_pairs,
    )


def _notices(cases: Sequence[CaseChange], pinned: bool) -> list[Notice]:
    notices = []
    if not pinned:
        message = (
            "This system cannot pin a process to a core, so the two sides may have run on "
            "different ones. The verdicts hold, but take more pairs."
        )
        notices.append(Notice("not-pinned", message, "Allow more time with `--max-time`."))
    if uneven := [case.id for case in cases if case.reason == UNEVEN]:
        message = (
            f"In {some(uneven)} the total time moved unlike the typical call, so the figures come "
            "from totals, which are noisier."
        )
        notices.append(
            Notice(
                "uneven-calls",
                message,
                "Look for work done once in many calls, or quieten the machine.",
            )
        )
    return notices


def _settle_flags(schedule: Schedule, preparing_s: float, timing_s: float) -> list[str]:
    """The open cases alone, which then share fewer false alarms, with the time that they need."""
    cases = [case.id for case in schedule.changes.values() if case.verdict == "inconclusive"]
    if not cases:
        return []
    margin = schedule.rule.margin
    if not all(schedule.rule.can_settle(schedule.changes[case]) for case in cases):
        margin = Margin(*map(max, astuple(margin), astuple(DEFAULT_MARGIN)))
    rule = Rule(len(cases), margin)
    pairs = max(rule.pairs_to_settle(schedule.estimates[case]) for case in cases)
    needed_s = preparing_s + pairs * (timing_s - schedule.lost_s) / max(schedule.pairs_measured, 1)
    minutes = math.ceil(max(needed_s, default_max_time_s(len(cases))) / 60)
    chosen = f"^({'|'.join(map(re.escape, cases))})$"
    return [*margin_flags(margin), "-b", chosen, "--max-time", str(60 * minutes)]
