"""Running a schedule. Each core has a thread that runs one fresh pair after another."""

import os
import random
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from ...base.threads import in_background
from ...measured import requests
from ...targets.side import CaseInfo
from ...workers.pair import Errors, Pair
from ...workers.worker import WorkerError
from .pair_measurement import PairMeasurement, Plan
from .trials import Trial

# Each core runs two torch processes, which use up to a gigabyte each with a CUDA build.
DEFAULT_CORES = 4
_WATCH_S = 0.1

StartPair = Callable[[random.Random], AbstractContextManager[Pair]]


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

    def wanted(self) -> list[str]: ...
    def next_pair(self) -> int: ...
    def claim(
        self, group_of: Callable[[str], Hashable], allowed: Callable[[str], bool] = ...
    ) -> list[str]: ...
    def add(self, trials: Sequence[Trial]) -> None: ...
    def fail(self, case: str, errors: Errors) -> None: ...
    def fail_start(self, cause: str) -> None: ...
    def give_back(self, lost_s: float) -> None: ...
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
    start_pair: StartPair
    package: str
    cores: Sequence[int | None]
    seed: int
    plan: Plan
    cases: Mapping[str, CaseInfo]
    fork_failures: dict[str, Errors] = field(default_factory=dict)
    """The errors of cases that failed after a fork. Later pairs time them without forks."""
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
            for pair in list(self._running.values()):
                for worker in pair.workers.values():
                    worker.interrupt()
            futures.wait(threads)
        for thread in threads:
            thread.result()

    def _run_pairs(self, core: int | None) -> None:
        _pin(core)
        while self.schedule.wanted():
            number = self.schedule.next_pair()
            seed = random.Random(f"{self.seed}/{number}").getrandbits(32)
            rng = random.Random(seed)
            # A context ends only with its process, so the GPU is released after the pair.
            with ExitStack() as after_pair, self.start_pair(rng) as pair:
                self._running[number] = pair
                try:
                    self._time(pair, partial(Trial, pair=number, core=core, seed=seed), after_pair)
                finally:
                    del self._running[number]

    def _time(self, pair: Pair, new_trial: Callable[..., Trial], after_pair: ExitStack) -> None:
        # A pair that was starting when the run stopped has missed its interrupt.
        if not self.schedule.wanted():
            return
        started = self.schedule.clock()
        try:
            imports_ns = pair.load(self.package)
        except WorkerError as error:
            self.schedule.fail_start(str(error))
            return

        loaded = self.schedule.clock()
        cases = self._claim(after_pair)
        started += self.schedule.clock() - loaded
        infos = [self.cases[case] for case in cases]
        # A process is inside one of the user's tests at a time.
        others = [info for info in infos if not info.is_in_program]
        parts = [others] * bool(others) + [[info] for info in infos if info.is_in_program]
        start_s, measured = self.schedule.clock() - started, []
        for earlier, part in zip([None, *parts], parts, strict=False):
            is_open = earlier is not None and earlier[0].program == part[0].program
            with self._apart(pair, part[0], is_open) as is_ready:
                measured += self._measure(pair, part, len(parts), start_s) if is_ready else []
        if not pair.alive:
            measured = []
            self.schedule.give_back((self.schedule.clock() - started) / len(self.cores))
        import_ns = imports_ns["base"], imports_ns["head"]
        self.schedule.add([new_trial(**fields, import_ns=import_ns) for fields in measured])

    @contextmanager
    def _apart(self, pair: Pair, case: CaseInfo, is_open: bool) -> Iterator[bool]:
        """Give a program's case a fork, because a test that is left early may not restore state."""
        if not (pair.alive and case.is_in_program and self.plan.fork):
            yield pair.alive
            return
        timeout_s = case.preparing_s(self.plan.timeout_s)
        with suppress(WorkerError):  # Preparing the case will report the cause.
            if not is_open:
                pair.ask_both(requests.open_group(case.id), timeout_s)
        with suppress(WorkerError):
            pair.ask_both(requests.branch(), timeout_s)
        yield pair.alive
        with suppress(WorkerError):  # The reply is the forks' death.
            pair.ask_both(requests.end_branch(), timeout_s)

    def _measure(
        self, pair: Pair, cases: Sequence[CaseInfo], parts: int, start_s: float
    ) -> list[dict[str, Any]]:
        schedule = self.schedule
        measurement = PairMeasurement(pair, cases, self.plan, schedule.clock, parts)
        may_fork = self.plan.fork and self.fork_failures.keys().isdisjoint(c.id for c in cases)
        started = schedule.clock() - start_s
        measured = measurement.run(may_fork, started, schedule.noisy, schedule.urgent)
        for case, errors in measurement.failures.items():
            schedule.fail(case, errors)
        if schedule.wanted():
            self.fork_failures.update(measurement.fork_failures)
        return measured

    def _claim(self, after_pair: ExitStack) -> list[str]:
        """Claim a pair's cases. It waits for the GPU only if no CPU case needs it."""

        def on_cpu(case: str) -> bool:
            return self.cases[case].device != "cuda"

        if all(map(on_cpu, self.schedule.wanted())):
            return self.schedule.claim(self._group, on_cpu)
        if not self._gpu.acquire(blocking=False):
            if cases := self.schedule.claim(self._group, on_cpu):
                return cases
            self._gpu.acquire()
        with ExitStack() as held:
            held.callback(self._gpu.release)
            cases = self.schedule.claim(self._group)
            if not all(map(on_cpu, cases)):
                after_pair.push(held.pop_all())
        return cases

    def _group(self, case: str) -> Hashable:
        """Group the cases that can share a process, keeping apart those that fail after a fork."""
        info = self.cases[case]
        if info.is_in_program:
            # Programs come last in a pair, so they need no processes of their own.
            hosts = (self.cases[each] for each in self.schedule.cases)
            info = next((h for h in hosts if h.may_host_programs), info)
        return info.shared_process, info.device, case in self.fork_failures
