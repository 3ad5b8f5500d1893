"""Running a schedule: each core is a lane, on which fresh pairs follow one another."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from ..process import DEFAULT_TIMEOUT_S, WorkerError
from ..results.trials import Trial
from ..targets.side import CaseInfo
from ..threads import in_background
from .schedule import Schedule
from .turns import Asked, Pair

# Each lane holds two torch processes, of up to a gigabyte each with CUDA.
DEFAULT_LANES = 4
# A round takes about 1.3 ms. A pair's rounds are shared among its cases, so that they take about as
# long as starting it did. Past the most, what is left of the noise belongs to the processes.
_ROUNDS_PER_PAIR = 1800
_FEWEST_ROUNDS, _MOST_ROUNDS = 40, 160
_WATCH_S = 0.1

StartPair = Callable[[random.Random], AbstractContextManager[tuple[Asked, Asked]]]


def choose_cores(most: int) -> list[int | None]:
    """A core for each lane, or None for each where a thread cannot be pinned."""
    if sys.platform != "linux":
        # The system moves processes as it likes, so half of the cores are left free for that.
        return [None] * max(1, min(most, (os.cpu_count() or 1) // 2))
    allowed = sorted(os.sched_getaffinity(0))
    # At random, so that two runs on a large machine do not crowd onto the same cores.
    cores = sorted(random.sample(allowed, min(most, len(allowed))))
    if in_background(partial(_pin, cores[0])).exception():
        return [None] * len(cores)
    return [*cores]


def _pin(core: int | None) -> None:
    """This thread, and so the processes that it starts."""
    if sys.platform == "linux" and core is not None:
        os.sched_setaffinity(0, {core})


@dataclass
class Lanes:
    schedule: Schedule
    start_pair: StartPair
    package: str
    cores: Sequence[int | None]
    seed: int
    timeout_s: float
    """A case that gives no answer in this time has hung."""
    cases: Mapping[str, CaseInfo]
    _running: dict[int, Pair] = field(default_factory=dict)

    def run(self, watch: Callable[[], None]) -> None:
        """``watch`` is called often. However this ends, every pair has ended."""
        lanes: list[futures.Future[None]] = []
        try:
            lanes += (in_background(partial(self._lane, core)) for core in self.cores)
            while self.schedule.wanted() and not any(lane.done() for lane in lanes):
                watch()
                futures.wait(lanes, _WATCH_S, futures.FIRST_COMPLETED)
        finally:
            self.schedule.stop()
            for pair in list(self._running.values()):
                for worker in pair.workers.values():
                    worker.interrupt()
            futures.wait(lanes)
        for lane in lanes:
            lane.result()

    def _lane(self, core: int | None) -> None:
        _pin(core)
        while self.schedule.wanted():
            number = self.schedule.next_pair()
            seed = random.Random(f"{self.seed}/{number}").getrandbits(32)
            rng = random.Random(seed)
            with self.start_pair(rng) as (base, head):
                self._running[number] = pair = Pair({"base": base, "head": head}, rng)
                try:
                    self._time(pair, partial(Trial, pair=number, core=core, seed=seed))
                finally:
                    del self._running[number]

    def _time(self, pair: Pair, new_trial: Callable[..., Trial]) -> None:
        # A pair that started as the run was stopped has missed its interrupt.
        if not self.schedule.wanted():
            return
        started = self.schedule.clock()
        try:
            pair.ask_both("load", DEFAULT_TIMEOUT_S, package=self.package)
        except WorkerError as error:
            self.schedule.fail_start(str(error))
            return

        cases = self.schedule.claim(lambda case: self.cases[case].process)
        pair.rng.shuffle(cases)
        # Cases that are known to work go first: an untried one may end the pair.
        cases.sort(key=lambda case: not self.schedule.estimates[case])
        rounds = min(max(_ROUNDS_PER_PAIR // max(len(cases), 1), _FEWEST_ROUNDS), _MOST_ROUNDS)
        for case in cases:
            if not pair.alive or case not in self.schedule.wanted():
                continue
            try:
                preparing_s = self.cases[case].preparing_s(self.timeout_s)
                turns = pair.take_turns(case, rounds, self.timeout_s, preparing_s)
            except WorkerError as error:
                lost_s = 0.0 if pair.alive else self.schedule.clock() - started
                self.schedule.fail(case, str(error), lost_s / len(self.cores))
            else:
                self.schedule.add(new_trial(case=case, **vars(turns)))
