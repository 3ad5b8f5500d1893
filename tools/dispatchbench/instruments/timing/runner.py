"""Running a schedule. Each core has a thread that runs one new pair after another."""

import os
import random
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from ...base.threads import in_background
from ...measured import requests
from ...targets.side import CaseInfo
from ...workers.pair import Errors, Pair, errors_of
from ...workers.worker import WorkerError, WorkerHung
from ..imports import Imports
from .pair_measurement import PairMeasurement, Plan
from .trials import Trial

# Each core runs two torch processes, which use up to a gigabyte each with a CUDA build.
DEFAULT_CORES = 4
_WATCH_S = 0.1
# A pair gives its results only at its end, which more statements would put off for too long.
_STATEMENTS_IN_A_PAIR = 10


class Demand(Protocol):
    """Says which cases still need samples, and takes them. See ``verdicts/schedule.py``."""

    cases: Sequence[str]
    clock: Callable[[], float]

    @property
    def noisy(self) -> Collection[str]:
        """The cases to time in every repeat."""

    @property
    def urgent(self) -> Collection[str]:
        """The cases whose repeats come first."""

    @property
    def screened(self) -> Collection[str]:
        """The cases that need only a short look."""

    def needs_import(self, latest: int) -> bool: ...
    def wanted(self) -> list[str]: ...
    def next_pair(self) -> int: ...
    def claim(
        self, group_of: Callable[[str], Hashable], allowed: Callable[[str], bool] = ...
    ) -> list[str]: ...
    def add(self, trials: Sequence[Trial]) -> None: ...
    def fail(self, case: str, errors: Errors) -> None: ...
    def fail_start(self, cause: str) -> None: ...
    def give_back(self, lost_s: float) -> None: ...
    def spent_on_gpu(self, seconds: float) -> None: ...
    def stop(self) -> None: ...


def choose_cores(most: int, among: Sequence[int] | None = None) -> list[int | None]:
    """Choose up to ``most`` cores. Each is None if threads cannot be pinned."""
    if sys.platform != "linux":
        # The system moves processes between cores, so half of the cores are left free for that.
        return [None] * max(1, min(most, (os.cpu_count() or 1) // 2))
    allowed = sorted(set(among or os.sched_getaffinity(0)))
    # The choice is random, so that two runs on a large machine do not use the same cores.
    cores = sorted(random.sample(allowed, min(most, len(allowed))))
    if in_background(partial(_pin, cores[0])).exception():
        return [None] * len(cores)
    return [*cores]


def _pin(core: int | None) -> None:
    """Pin this thread, and thereby the processes that it starts."""
    if sys.platform == "linux" and core is not None:
        os.sched_setaffinity(0, {core})


@dataclass
class PairRunner:
    schedule: Demand
    imports: Imports
    cores: Sequence[int | None]
    seed: int
    plan: Plan
    cases: Mapping[str, CaseInfo]
    fork_failures: dict[str, Errors] = field(default_factory=dict)
    """The errors of cases that failed after a fork. Later pairs time them without forks."""
    _failed: set[str] = field(default_factory=set)
    _running: dict[int, Pair] = field(default_factory=dict)
    _gpu: threading.Lock = field(default_factory=threading.Lock)
    """One pair at a time uses the GPU, because another's kernels would delay its launches."""

    def leave_spare_cores(self, pairs: int) -> None:
        """Use no core that would only import torch for a pair beyond a fixed number of them."""
        needed = pairs * len(set(map(self._group, self.schedule.cases)))
        if 0 < needed < len(self.cores):
            self.cores = random.sample(self.cores, needed)

    def run(self, watch: Callable[[], None]) -> None:
        """Run the schedule, calling ``watch`` often. Every pair has ended when this exits."""
        threads: list[futures.Future[None]] = []
        try:
            threads += (in_background(partial(self._run_pairs, core)) for core in self.cores)
            while self.schedule.wanted() and not any(thread.done() for thread in threads):
                watch()
                futures.wait(threads, _WATCH_S, futures.FIRST_COMPLETED)
        finally:
            self.schedule.stop()
            # A thread may start more processes before it notices.
            while not all(thread.done() for thread in threads):
                self.imports.interrupt()
                for pair in list(self._running.values()):
                    pair.interrupt()
                futures.wait(threads, _WATCH_S)
        for thread in threads:
            thread.result()

    def _run_pairs(self, core: int | None) -> None:
        _pin(core)
        schedule = self.schedule
        while schedule.wanted():
            number = schedule.next_pair()
            seed = random.Random(f"{self.seed}/{number}").getrandbits(32)
            rng, started = random.Random(seed), schedule.clock()
            # A context ends only with its process, so the GPU is released after the pair.
            with ExitStack() as after_pair, ExitStack() as stack:
                try:
                    imported = stack.enter_context(
                        self.imports.current(schedule.needs_import)
                        if self._may_share
                        else self.imports.fresh()
                    )
                    claiming = schedule.clock()
                    if not (cases := self._claim(after_pair, imported.is_shared)):
                        continue
                    # A wait for the GPU, or for an import that other pairs share, is no part of it.
                    start_s = 0.0 if imported.is_shared else claiming - started
                    started = schedule.clock() - start_s
                    if imported.is_shared and self._is_unforked(cases[0].id):
                        imported = stack.enter_context(self.imports.fresh())
                    is_apart = self._is_unforked(cases[0].id)
                    wanted = (self.cases[c] for c in schedule.wanted() if not self._is_unforked(c))
                    pair = stack.enter_context(imported.pair(cases[0], rng, wanted))
                    # Starting the pair may have shown that some of its cases start threads.
                    cases = [c for c in cases if is_apart or c.id not in self.imports.threaded]
                except WorkerError as error:
                    self._not_started(error, started)
                    continue
                self._running[number] = pair
                stack.callback(self._running.pop, number)
                origin = imported.number if imported.is_shared else None
                trial = partial(Trial, pair=number, core=core, seed=seed, imported=origin)
                measured = self._time(pair, cases, started, imported.is_shared)
                schedule.add([trial(**fields) for fields in measured])
                if any(case.device == "cuda" for case in cases):
                    schedule.spent_on_gpu((schedule.clock() - started) / len(self.cores))

    @property
    def _may_share(self) -> bool:
        """Between two builds an import has a bias of its own, which only a screen can bear."""
        if self.plan.same_binaries:
            return True
        wanted = self.schedule.wanted()
        is_screening = any(case in self.schedule.screened for case in wanted)
        return is_screening or all(case in self.plan.untouched for case in wanted)

    def _is_unforked(self, case: str) -> bool:
        return case in self.fork_failures or case in self.imports.threaded

    def _not_started(self, error: WorkerError, started: float) -> None:
        if self._take_failures():
            self.schedule.give_back((self.schedule.clock() - started) / len(self.cores))
        else:
            self.schedule.fail_start(str(error))

    def _take_failures(self) -> bool:
        """Return whether any more cases could not be prepared. The fork may be to blame."""
        new = {c: why for c, why in list(self.imports.failures.items()) if c not in self._failed}
        self._failed.update(new)
        for case, error in new.items():
            if isinstance(error.__cause__, WorkerHung):
                self.schedule.fail(case, errors_of(error))
            elif self.schedule.wanted():
                self.fork_failures[case] = errors_of(error)
        return bool(new)

    def _time(
        self, pair: Pair, cases: list[CaseInfo], started: float, is_shared: bool
    ) -> list[dict[str, Any]]:
        self._take_failures()
        cases = [case for case in cases if not (is_shared and case.id in self._failed)]
        # A pair that was starting when the run stopped has missed its interrupt.
        if not self.schedule.wanted():
            return []
        parts = self._parts(pair, cases)
        start_s, measured = 0.0 if is_shared else self.schedule.clock() - started, []
        for earlier, part in zip([None, *parts], parts, strict=False):
            case = part[0]
            is_open = is_shared or (earlier is not None and earlier[0].program == case.program)
            needs_fork = case.is_in_program or (case.is_typed and len(parts) > 1)
            with self._apart(pair, case, is_open) if needs_fork else nullcontext():
                if pair.alive:
                    measured += self._measure(pair, part, len(parts), start_s)
        if not pair.alive:
            self.schedule.give_back((self.schedule.clock() - started) / len(self.cores))
        return measured if pair.alive else []

    def _parts(self, pair: Pair, cases: list[CaseInfo]) -> list[list[CaseInfo]]:
        """A statement may change what another reads, and a process is in one test at a time."""
        typed = [case for case in cases if case.is_typed]
        with suppress(WorkerError):
            if len(typed) > 1 and not (self.plan.fork and pair.can_fork(self.plan.timeout_s)):
                return [[pair.rng.choice(typed)]]
        apart = [case for case in cases if case.is_typed or case.is_in_program]
        together = [case for case in cases if case not in apart]
        return [together] * bool(together) + [[case] for case in apart]

    @contextmanager
    def _apart(self, pair: Pair, case: CaseInfo, is_open: bool) -> Iterator[None]:
        """Give the case a fork of the pair, because it may not restore what it changes."""
        if not (pair.alive and self.plan.fork):
            yield
            return
        timeout_s = case.preparing_s(self.plan.timeout_s)
        with suppress(WorkerError):  # Preparing the case will report the cause.
            if case.is_in_program and not is_open:
                pair.ask_both(requests.open_group(case.id), timeout_s)
        with suppress(WorkerError):
            pair.ask_both(requests.branch(), timeout_s)
        yield
        with suppress(WorkerError):  # The reply is the forks' death.
            pair.ask_both(requests.end_branch(), timeout_s)

    def _measure(
        self, pair: Pair, cases: Sequence[CaseInfo], parts: int, start_s: float
    ) -> list[dict[str, Any]]:
        schedule = self.schedule
        measurement = PairMeasurement(
            pair, cases, self.plan, schedule.clock, parts, schedule.screened
        )
        may_fork = self.plan.fork and self.fork_failures.keys().isdisjoint(c.id for c in cases)
        started = schedule.clock() - start_s
        measured = measurement.run(may_fork, started, schedule.noisy, schedule.urgent)
        for case, errors in measurement.failures.items():
            schedule.fail(case, errors)
        if schedule.wanted():
            self.fork_failures.update(measurement.fork_failures)
        return measured

    def _claim(self, after_pair: ExitStack, is_shared: bool) -> list[CaseInfo]:
        """Claim a pair's cases. It waits for the GPU only if no CPU case needs it."""

        def fits(case: str) -> bool:
            return not is_shared or self.plan.same_binaries or case in self.plan.untouched

        def claim(allowed: Callable[[str], bool]) -> list[CaseInfo]:
            group_of = partial(self._group, is_shared=is_shared)
            claimed = self.schedule.claim(group_of, lambda case: fits(case) and allowed(case))
            return [self.cases[case] for case in claimed]

        def on_cpu(case: str) -> bool:
            return self.cases[case].device != "cuda"

        if all(map(on_cpu, self.schedule.wanted())):
            return claim(on_cpu)
        if not self._gpu.acquire(blocking=False):
            if cases := claim(on_cpu):
                return cases
            self._gpu.acquire()
        with ExitStack() as held:
            held.callback(self._gpu.release)
            cases = claim(bool)
            if any(case.device == "cuda" for case in cases):
                after_pair.push(held.pop_all())
        return cases

    def _group(self, case: str, is_shared: bool = False) -> Hashable:
        """Group the cases that can share a process, keeping apart those that cannot be forked."""
        info = self.cases[case]
        if info.is_typed and self.plan.fork and case not in self.fork_failures:
            return self.schedule.cases.index(case) // _STATEMENTS_IN_A_PAIR
        if info.is_in_program and is_shared:
            return info.family, case in self.fork_failures
        if info.is_in_program:
            # Programs come last in a pair, so they need no imports of their own.
            hosts = (self.cases[each] for each in self.schedule.cases)
            info = next((h for h in hosts if h.may_host_programs), info)
        return info.shared_process, info.device, self._is_unforked(case)
