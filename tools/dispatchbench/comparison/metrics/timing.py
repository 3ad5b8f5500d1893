"""The cost in time."""

import contextlib
import math
import random
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from ...base.case_id import on_cuda
from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import by_side, code, count, some
from ...instruments.callgrind.valgrind import uncountable
from ...instruments.imports import Imports
from ...instruments.inspector import Conditions
from ...instruments.timing import calibration, sweep
from ...instruments.timing.pair_measurement import Plan
from ...instruments.timing.runner import DEFAULT_CORES, PairRunner, choose_cores
from ...instruments.timing.trials import Trial
from ...render.progress import Watch, progress
from ...targets import gpu
from ...targets.provenance import same_binaries
from ...targets.side import CaseInfo, Side
from ...verdicts.import_rule import import_time
from ...verdicts.model import CaseChange, Reason
from ...verdicts.pooled_rule import Pools
from ...verdicts.schedule import Limits, Schedule
from ...verdicts.statistics import middle_mean
from ...verdicts.time_rule import Rule
from ...verdicts.verdict import DEFAULT_MARGIN, PAIRED_ALPHA
from ...workers.pair import Errors
from ...workers.worker import WorkerError
from ..job import Job
from ..model import Comparison, Pairing
from ..options import Options
from .confirmation import confirmed
from .cost import Blocks, Cost
from .rerun import settle_flags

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
# More pairs cannot remove the effect of link order, so after this many, counts decide sooner.
_PAIRS_BEFORE_COUNTING = 8
# Without `--max-time`, likely findings get this much more time. Pairs that time only these cases
# are cheap, and a new run would have to start from nothing.
_OVERTIME_SHARE = 0.5
# This allows for Python's startup before the clock is read, ending the pairs, and writing files.
_WRAP_UP_S = 2
# With this many, one import that was disturbed does not leave the verdict open.
_MOST_IMPORTS = 5
# The rough seconds that a case takes to be inspected, and to be timed once: in a pair that it
# shares with others, and in one of its own. A pair makes at least this many calls of it.
_INSPECTION_S, _SHARED_PAIR_S, _OWN_PAIR_S, _CALLS_IN_A_PAIR = 0.1, 0.05, 0.2, 16
# A run that needs no more than this is never refused.
_OVERRUN_S = 10


class Time(Cost):
    unit = "ns"
    announcement = "Timing both sides in process pairs"
    uses_short_blocks = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._margin = options.margin or DEFAULT_MARGIN
        self._cores = choose_cores(options.cores or DEFAULT_CORES, options.allowed_cores)
        pinned = [core for core in self._cores if core is not None]
        self.conditions = Conditions(
            options.timeout_s, options.fork, pinned, options.variables, options.seed
        )

    def measure_one(
        self, side: Side, cases: Sequence[str], calls: int | None, blocks: int | None
    ) -> Blocks:
        size = sweep.QUICK_SIZE if self.options.quick else sweep.DEFAULT_SIZE
        slowest_ns = max((side.cases[case].call_ns or 1 for case in cases), default=1)
        fewest_calls, *defaults = sweep.sizes_for(slowest_ns, *size)
        requested, blocks = calls or defaults[0], blocks or defaults[1]
        calls = max(requested, fewest_calls)
        launcher = replace(
            side.launcher, timeout_s=side.launcher.timeout_s + calls * slowest_ns / 1e8
        )
        swept = sweep.Sweeps()
        for groups in _fitting_at_once(side, cases):
            part = sweep.sweep(launcher, groups, calls, blocks, progress)
            swept.times_ns.update(part.times_ns)
            swept.failures.update(part.failures)
        return Blocks(requested, calls, blocks, swept.times_ns, swept.failures, middle_mean)

    def check_time(self, cases: Sequence[CaseInfo], inspected: int, spent_s: float) -> None:
        if not (limit_s := self.options.max_time_s):
            return
        calls_s = _CALLS_IN_A_PAIR * sum(case.call_ns or 0 for case in cases) / 1e9
        starts_s = sum(_SHARED_PAIR_S if c.is_prepared_once else _OWN_PAIR_S for c in cases)
        pair_s, before_s = (calls_s + starts_s) / len(self._cores), inspected * _INSPECTION_S
        if before_s + pair_s > max(limit_s - spent_s, _OVERRUN_S):
            needed_s = spent_s + before_s + QUICK_PAIRS * pair_s
            raise InputError(
                f"`--max-time {limit_s:g}` is too short to time {count(len(cases), 'case')} even "
                f"once. Verdicts would take about {needed_s:.0f} s. Allow that, or choose fewer."
            )

    def measure(self, job: Job, watch: Watch) -> Comparison:
        options, plan = self.options, self._plan(job)
        # A narrower margin, or a number of pairs, asks for more than a screen gives.
        screens = not options.pairs and self._margin.widened(DEFAULT_MARGIN) == self._margin
        untouched = frozenset(job.untouched if screens else ())
        rule = Rule(max(len(job.cases), 1), self._margin, options.factor, untouched)
        # Between two builds, link order gives every case a bias of its own.
        pools = Pools(job.calls if plan.same_binaries else {}, self._margin, options.factor)
        limits = self._limits(job, plan)
        schedule = Schedule(job.cases, rule, limits, first=job.running, pools=pools)
        seed = random.getrandbits(32) if options.seed is None else options.seed
        imports, infos = job.imports or Imports(job.base, job.head, self.conditions), job.head.cases
        runner = PairRunner(schedule, imports, self._cores, seed, plan, infos)
        if options.pairs:
            runner.leave_spare_cores(options.pairs)
        prepared, interrupted = time.monotonic(), False
        try:
            with contextlib.nullcontext() if job.imports else imports:
                runner.run(lambda: watch(schedule.share_done, _progress_text(schedule)))
                if job.imports and options.pairs != 1:
                    _time_imports(
                        imports,
                        job.changes_import,
                        limits.deadline if options.max_time_s else math.inf,
                    )
        except KeyboardInterrupt:
            interrupted = True
        ended = time.monotonic()

        pinned, trials = None not in self._cores, schedule.trials
        flags = [*self._kept_flags, *self._margin.flags(DEFAULT_MARGIN), *job.case_flags]
        flags += ["--quick"] * options.quick
        flags += ["--max-time", f"{options.max_time_s:g}"] if options.max_time_s else []
        timed = job.comparison(
            (CaseChange(case, cost) for case, cost in schedule.costs.items()),
            flags,
            margin=self._margin,
            notices=(
                *_notices(schedule, runner.fork_failures, pinned),
                *_long_slices(job),
                *_threaded(imports),
            ),
            times="normalised",
            confidence=1 - PAIRED_ALPHA,
            pairing=Pairing(
                seed=seed,
                pairs=schedule.pairs_measured,
                cores=len(runner.cores),
                pinned=pinned,
                seconds=ended - job.started,
                forks=_forks(trials),
                reference_ns=dict(plan.reference_ns),
                factor=options.factor,
                inspection_seconds=job.inspection_s,
                collector=True,
            ),
            effects=pools.final(schedule.changes),
            import_time=import_time(imports.times_ns),
            samples={"trials": list(map(vars, trials)), "imports_ns": imports.times_ns},
        )
        timed = timed.interrupted() if interrupted else timed
        if not plan.same_binaries:
            timed = confirmed(timed, job, schedule, options, watch)
        spent_s = prepared - job.started, ended - prepared
        rerun = settle_flags(schedule, timed.cases, infos, *spent_s, self._kept_flags)
        command = job.command([*job.source_flags, *rerun]) if rerun else None
        return replace(timed, settle_command=command)

    @property
    def _kept_flags(self) -> list[str]:
        """The flags that every suggested command keeps."""
        options = self.options
        flags = ["--cores", str(options.cores)] if options.cores else []
        flags += ["--native"] * options.native + ["--no-count"] * (not options.count)
        return flags + options.common_flags

    def _plan(self, job: Job) -> Plan:
        options, old, new = self.options, job.base.provenance, job.head.provenance
        plan = Plan(
            timeout_s=options.timeout_s,
            reference_ns=calibration.load_or_measure(options.calibration_dir, job.base.launcher),
            margin_ns=self._margin.at,
            same_python=old.python_build == new.python_build,
            same_binaries=same_binaries(old, new),
            fork=options.fork,
            long_slices=job.uneven,
            untouched=job.untouched,
        )
        # One pair can show only that the cases work.
        return replace(plan, most_repeats=1) if options.pairs == 1 else plan

    def _limits(self, job: Job, plan: Plan) -> Limits:
        options, start = self.options, job.started + job.inspection_s - _WRAP_UP_S
        if options.pairs:
            return Limits(most_pairs=options.pairs, stop_early=False)
        most_pairs = QUICK_PAIRS if options.quick else math.inf
        if options.max_time_s:
            deadline = job.started + job.search_s + options.max_time_s - _WRAP_UP_S
            return Limits(deadline=deadline, most_pairs=most_pairs)
        is_traced = bool(job.edits or job.untouched) and not plan.same_binaries
        will_count = is_traced and _can_count(job, options)
        statements_s = sum(job.head.cases[case].call_ns or 0 for case in job.cases) / 1e9
        seconds: float = min(SECONDS_PER_CASE * len(job.cases), MOST_SECONDS)
        seconds += _CALLS_ALLOWED_FOR * statements_s
        return Limits(
            deadline=start + seconds,
            least_pairs=QUICK_PAIRS,
            overtime_s=_OVERTIME_SHARE * seconds,
            most_pairs=most_pairs,
            spare_cases=int(_SPARE_SHARE * len(job.cases)),
            most_within_margin=_MOST_WITHIN_MARGIN,
            extra_cases=job.added,
            pairs_before_counting=_PAIRS_BEFORE_COUNTING if will_count else math.inf,
            on_cpu={*job.cases} - {*on_cuda(job.cases)},
        )


def _can_count(job: Job, options: Options) -> bool:
    running = (job.head.cases[case] for case in job.running)
    return options.count and bool(shutil.which("valgrind")) and not any(map(uncountable, running))


def _time_imports(imports: Imports, is_needed: bool, deadline: float) -> None:
    """The cases may all be decided before the import is."""
    with contextlib.suppress(WorkerError):
        while len(imports.times_ns) < _MOST_IMPORTS and time.monotonic() < deadline:
            so_far = import_time(imports.times_ns)
            if not (so_far.verdict == "inconclusive" if so_far else is_needed):
                return
            imports.fresh(in_parallel=True).close()


def _fitting_at_once(side: Side, cases: Sequence[str]) -> list[dict[str, str]]:
    """Return the cases' process groups all together, or apart if there is no room."""
    groups = side.process_groups(cases)
    # A suite may have hundreds of benchmarks, each of which needs a process.
    has_programs = any(side.cases[case].is_in_program for case in cases)
    on_gpu = {groups[case] for case in on_cuda(cases)}
    if gpu.has_room_for(side.provenance, len(on_gpu)) and not has_programs:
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


def _long_slices(job: Job) -> Iterator[Notice]:
    if cases := [case for case in job.cases if case in job.uneven]:
        message = (
            f"In {some(cases)}, work that only a few calls do, or that another thread does, has "
            "changed. Their figures are therefore means over long runs, which are noisier."
        )
        yield Notice("uneven-calls", message, "Look for periodic work, or a background thread.")


def _threaded(imports: Imports) -> Iterator[Notice]:
    if cases := sorted(imports.threaded):
        message = f"A thread is started by {some(cases)}, and a process with threads cannot fork."
        remedy = "Those cases were timed apart from the others, with a new import for each pair."
        yield Notice("starts-thread", message, remedy, "note")


def _notices(
    schedule: Schedule, fork_failures: Mapping[str, Errors], pinned: bool
) -> Iterator[Notice]:
    costs = schedule.changes.items()
    if not pinned:
        message = (
            "This system cannot pin a process to a core, so the two sides may have run on "
            "different cores. The verdicts are valid, but need more pairs."
        )
        yield Notice("not-pinned", message, "Allow more time with `--max-time`.")
    if uneven := [case for case, cost in costs if cost.reason is Reason.UNEVEN]:
        message = (
            f"In {some(uneven)}, the total time changed differently from the typical call. The "
            "figures therefore come from total times, which are noisier."
        )
        remedy = "Look for work that only some calls do, or use a quieter machine."
        yield Notice("uneven-calls", message, remedy)
    undecided = [(case, cost) for case, cost in costs if cost.verdict == "inconclusive"]
    if same := [case for case, cost in undecided if cost.reason is Reason.SAME_CODE]:
        message = (
            f"The time of {some(same)} changed slightly, although both sides run the same "
            "bytecode. The cause may be different data, or only memory layout."
        )
        yield Notice("same-code", message, "Check it with `--instrument instructions`.")
    for case, errors in fork_failures.items():
        if schedule.changes[case].verdict != "failed":
            cause = by_side(errors)
            message = f"{code(case)} was timed without forks, as it failed in one: {code(cause)}."
            remedy = "If forking should not affect this case, check it for intermittent failures."
            yield Notice("failed-in-fork", message, remedy)
