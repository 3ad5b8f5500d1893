"""The instrument that measures time."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from ...base.case_id import on_cuda
from ...base.notices import Notice
from ...base.text import by_side, code, count, some
from ...instruments.timing import calibration, sweep, trials
from ...instruments.timing.pair_measurement import Plan
from ...instruments.timing.runner import DEFAULT_CORES, PairRunner, choose_cores
from ...instruments.timing.trials import Trial
from ...render.progress import progress
from ...targets import gpu
from ...targets.provenance import same_binaries
from ...targets.side import Side
from ...verdicts import two_builds
from ...verdicts.model import Pairing
from ...verdicts.statistics import middle_mean
from ...verdicts.time_rule import SAME_CODE, UNEVEN, Rule
from ...verdicts.verdict import DEFAULT_MARGIN, PAIRED_ALPHA, Margin
from ...workers.worker import worker_pair
from .cost import Conditions, Costs, Instrument, Measurement, Options, Watch
from .rerun import settle_flags
from .schedule import Limits, Schedule

SECONDS_PER_CASE, MOST_SECONDS = 30, 120
# The default time limit grows by this many calls of each statement.
_CALLS_ALLOWED_FOR = 60
# This many pairs can confirm a change of about 5% on a noisy machine.
QUICK_PAIRS = 6
# The last few noisy cases take as long as all the rest. Without `--max-time`, a run leaves this
# share of its cases inconclusive, provided that they cannot turn out `slower` or `faster`.
_SPARE_SHARE = 0.05
# Without `--max-time`, this limits the pairs for a change near the floor, which may never resolve.
_MOST_WITHIN_MARGIN = 14
# Without `--max-time`, likely findings get this much more time. Pairs that time only these cases
# are cheap, and a new run would have to start from nothing.
_OVERTIME_SHARE = 0.5
# This allows for Python's startup before the clock is read, ending the pairs, and writing files.
_WRAP_UP_S = 2


@dataclass(frozen=True)
class Settings:
    margin: Margin
    max_time_s: float | None
    """None selects the default limit, which is extended until a verdict is possible."""
    quick: bool
    timeout_s: float
    cores: Sequence[int | None]
    seed: int
    started: float
    """When the command started, by ``time.monotonic``."""
    flags: Sequence[str]
    """The flags that every suggested command keeps, except for `--margin`."""
    run_flags: Sequence[str]
    """The flags that chose this run's cases and length."""
    pairs: int | None = None
    """If set, every case gets exactly this many pairs, regardless of its verdict and the time."""
    factor: float | None = None
    fork: bool = True
    calibration_dir: Path | None = None
    """The folder that holds the calibration. The default is this machine's cached one."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Extra environment variables for both sides."""
    count: bool = True
    explain: bool = True
    """Whether two builds are also counted under valgrind, and their changes explained."""

    @classmethod
    def from_options(cls, options: Options) -> Settings:
        flags = ["--cores", str(options.cores)] if options.cores else []
        flags += ["--native"] * options.native + ["--no-count"] * (not options.count)
        run_flags = [*options.case_flags] + ["--quick"] * options.quick
        run_flags += ["--max-time", f"{options.max_time_s:g}"] if options.max_time_s else []
        return cls(
            margin=options.margin or DEFAULT_MARGIN,
            max_time_s=options.max_time_s,
            quick=options.quick,
            timeout_s=options.timeout_s,
            cores=choose_cores(options.cores or DEFAULT_CORES),
            seed=random.getrandbits(32) if options.seed is None else options.seed,
            started=time.monotonic(),
            flags=flags + options.common_flags,
            run_flags=run_flags,
            count=options.count,
            explain=options.profile,
        )


def default_max_time_s(cases: int) -> float:
    return min(SECONDS_PER_CASE * cases, MOST_SECONDS)


class Timing(Instrument):
    unit, profile_unit = "ns", "instructions"
    announcement = "Timing both sides in process pairs"

    def __init__(self, settings: Settings) -> None:
        self.trials: list[Trial] = []
        self._settings = settings
        cores = [core for core in settings.cores if core is not None]
        self.conditions = Conditions(settings.timeout_s, settings.fork, cores, settings.variables)

    @classmethod
    def from_options(cls, options: Options) -> Timing:
        return cls(Settings.from_options(options))

    def measure_one(
        self, side: Side, cases: Sequence[str], calls: int | None, blocks: int | None
    ) -> Costs:
        size = sweep.QUICK_SIZE if self._settings.quick else sweep.DEFAULT_SIZE
        slowest_ns = max((side.cases[case].call_ns or 1 for case in cases), default=1)
        fewest_calls, *defaults = sweep.sizes_for(slowest_ns, *size)
        requested, blocks = calls or defaults[0], blocks or defaults[1]
        calls = max(requested, fewest_calls)
        launcher = replace(
            side.launcher, timeout_s=side.launcher.timeout_s + calls * slowest_ns / 1e8
        )
        swept = sweep.Sweeps()
        for groups in _fitting_on_the_gpu(side, cases):
            part = sweep.sweep(launcher, groups, calls, blocks, progress)
            swept.times_ns.update(part.times_ns)
            swept.failures.update(part.failures)
        return Costs(requested, calls, blocks, swept.times_ns, swept.failures, middle_mean)

    def save_samples(self, path: Path) -> None:
        trials.save(path, self.trials)

    def measure(self, base: Side, head: Side, cases: Sequence[str], watch: Watch) -> Measurement:
        settings = self._settings
        rule = Rule(max(len(cases), 1), settings.margin, settings.factor)
        limits = self._limits(rule, sum(head.cases[case].call_ns or 0 for case in cases) / 1e9)
        schedule = Schedule(cases, rule, limits, first=self.focus.cases)
        launchers = [replace(side.launcher, variables=settings.variables) for side in (base, head)]
        start_pair, plan = partial(worker_pair, launchers[0], launchers[1]), self._plan(base, head)
        package, cores = head.provenance.package, settings.cores
        runner = PairRunner(schedule, start_pair, package, cores, settings.seed, plan, head.cases)
        if settings.pairs:
            runner.leave_spare_cores(settings.pairs)
        prepared, interrupted = time.monotonic(), False
        try:
            runner.run(lambda: watch(schedule.share_done, _progress_text(schedule)))
        except KeyboardInterrupt:
            interrupted = True
        ended = time.monotonic()

        checked = two_builds.Checked(schedule.changes)
        if not plan.same_binaries:
            request = two_builds.Request(
                not settings.quick, settings.explain, settings.timeout_s, self.focus.native_files
            )
            wanted = request if settings.count and not interrupted else None
            checked = two_builds.check((base, head), schedule, wanted, watch)
        self.trials, self.profiles = schedule.trials, checked.profiles
        pinned = None not in settings.cores
        spent_s = prepared - settings.started, ended - prepared
        return Measurement(
            changes=checked.changes,
            margin=settings.margin,
            flags=[*settings.flags, *settings.margin.flags(DEFAULT_MARGIN), *settings.run_flags],
            notices=_notices(schedule, runner.fork_failures, pinned) + checked.notices,
            interrupted=interrupted or checked.interrupted,
            times="normalised",
            confidence=1 - PAIRED_ALPHA,
            pairing=Pairing(
                seed=settings.seed,
                pairs=schedule.pairs_measured,
                cores=len(runner.cores),
                pinned=pinned,
                seconds=ended - settings.started,
                forks=_forks(self.trials),
                reference_ns=dict(plan.reference_ns),
                factor=settings.factor,
                counting_seconds=checked.seconds,
                inspection_seconds=self.focus.spent_s,
                collector=True,
            ),
            settle_flags=settle_flags(
                schedule, checked.changes, head.cases, *spent_s, settings.flags
            ),
            native_lines=checked.native_lines,
        )

    def _plan(self, base: Side, head: Side) -> Plan:
        settings, old, new = self._settings, base.provenance, head.provenance
        plan = Plan(
            timeout_s=settings.timeout_s,
            reference_ns=calibration.load_or_measure(settings.calibration_dir, base.launcher),
            margin_ns=settings.margin.at,
            same_python=old.python_build == new.python_build,
            same_binaries=same_binaries(old, new),
            fork=settings.fork,
        )
        # One pair can show only that the cases work.
        return replace(plan, most_repeats=1) if settings.pairs == 1 else plan

    def _limits(self, rule: Rule, statements_s: float) -> Limits:
        settings = self._settings
        if settings.pairs:
            return Limits(most_pairs=settings.pairs, stop_early=False)
        seconds = default_max_time_s(rule.cases) + _CALLS_ALLOWED_FOR * statements_s
        seconds = settings.max_time_s or seconds
        return Limits(
            deadline=settings.started + self.focus.spent_s + seconds - _WRAP_UP_S,
            least_pairs=1 if settings.max_time_s else QUICK_PAIRS,
            overtime_s=0 if settings.max_time_s else _OVERTIME_SHARE * seconds,
            most_pairs=QUICK_PAIRS if settings.quick else math.inf,
            spare_cases=0 if settings.max_time_s else int(_SPARE_SHARE * rule.cases),
            most_within_margin=math.inf if settings.max_time_s else _MOST_WITHIN_MARGIN,
            extra_cases=() if settings.max_time_s else self.focus.added,
        )


def _fitting_on_the_gpu(side: Side, cases: Sequence[str]) -> list[dict[str, str]]:
    """Return the cases' process groups all together, or apart if the GPU lacks the room."""
    groups = side.process_groups(cases)
    if gpu.has_room_for(side.provenance, len({groups[case] for case in on_cuda(cases)})):
        return [groups]
    return [dict(own) for _, own in groupby(groups.items(), key=lambda item: item[1])]


def _forks(measured: Sequence[Trial]) -> int:
    """Count all pairs' forks. A pair's noisiest case was timed in every fork, so has the most."""
    by_forks = sorted(measured, key=lambda trial: trial.forks)
    return sum({trial.pair: trial.forks for trial in by_forks}.values())


def _progress_text(schedule: Schedule) -> str:
    slower = sum(change.verdict == "slower" for change in schedule.changes.values())
    return (
        f"{schedule.cases_settled} of {count(len(schedule.changes), 'case')} decided "
        f"after {count(schedule.pairs_measured, 'pair')}" + f", {slower} slower" * bool(slower)
    )


def _notices(
    schedule: Schedule, fork_failures: Mapping[str, Mapping[str, str]], pinned: bool
) -> list[Notice]:
    notices, changes = [], schedule.changes.values()
    if not pinned:
        message = (
            "This system cannot pin a process to a core, so the two sides may have run on "
            "different cores. The verdicts are valid, but need more pairs."
        )
        notices.append(Notice("not-pinned", message, "Allow more time with `--max-time`."))
    if uneven := [change.id for change in changes if change.reason == UNEVEN]:
        message = (
            f"In {some(uneven)}, the total time changed differently from the typical call. The "
            "figures therefore come from total times, which are noisier."
        )
        remedy = "Look for work that only some calls do, or use a quieter machine."
        notices.append(Notice("uneven-calls", message, remedy))
    if same := [c.id for c in changes if (c.verdict, c.reason) == ("inconclusive", SAME_CODE)]:
        message = (
            f"The time of {some(same)} changed slightly, although both sides run the same "
            "bytecode. The cause may be different data, or only memory layout."
        )
        notices.append(Notice("same-code", message, "Check it with `--instrument instructions`."))
    for case, errors in fork_failures.items():
        if schedule.changes[case].verdict != "failed":
            cause = by_side(errors)
            message = f"{code(case)} was timed without forks, as it failed in one: {code(cause)}."
            remedy = "If forking should not affect this case, check it for intermittent failures."
            notices.append(Notice("failed-in-fork", message, remedy))
    return notices
