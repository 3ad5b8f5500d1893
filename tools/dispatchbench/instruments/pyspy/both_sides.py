"""Sampling and tracing cases on both sides, in one pair of processes that stays warm."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from ...base.text import function_and_place
from ...measured import requests
from ...measured.replies import FunctionRun
from ...profiles.model import Profile
from ...targets.side import CaseInfo, Side
from ...workers.pair import Pair
from ...workers.pool import LiveWorkers, WorkerPool
from ...workers.worker import Worker, WorkerError
from ..imports import Imports
from . import recorder

# The machine's speed changes a profile's shares, so the sides take short turns.
_TURN_S, _SHORT_TURN_S = 0.3, 0.12
# This gives 500 samples at `recorder.NATIVE_RATE_HZ`.
_NATIVE_SECONDS = 5
# A profile of a slow statement must hold a few whole calls.
_CALLS_IN_A_TURN = 2

SIDES = ("base", "head")


@dataclass
class Recording:
    outer_call: str
    """The built-in function that the case's statement calls, or else the statement."""
    functions: tuple[list[FunctionRun], list[FunctionRun]]
    profiles: tuple[list[Profile], list[Profile]] = field(default_factory=lambda: ([], []))
    """Each side has one profile for each turn."""

    @property
    def turns(self) -> int:
        return min(map(len, self.profiles))


class Profiler(LiveWorkers[Pair]):
    """Any method may raise ``WorkerError``. The next call then starts new processes."""

    def __init__(self, imports: Imports, native: bool = False, fork: bool = True) -> None:
        super().__init__()
        self.native, self.has_sampled = native, False
        self._imports, self._head, self._fork = imports, imports.sides["head"], fork
        self._prepared = set[str]()

    def trace(self, case: str) -> Recording:
        info = self._head.cases[case]
        timeout_s = info.preparing_s(self._imports.timeout_s)
        with self._prepared_for(case) as pair:
            traced = pair.ask_both(requests.trace_calls(case), timeout_s)
        (base, _), (head, outer) = traced["base"], traced["head"]
        return Recording(outer or info.expression, (base, head))

    def take_turn(self, case: str, into: Recording, is_short: bool = False) -> None:
        """Sample each side once more, in a new memory layout."""
        info, timeout_s = self._head.cases[case], self._imports.timeout_s
        if self.native and into.turns:
            self.close()  # Only a new import loads the libraries at new addresses.
        with self._prepared_for(case) as pair:
            if (info.device, info.executor) == ("cpu", "eager"):
                fork = self._fork and pair.can_fork(timeout_s)
                pair.ask_both(requests.new_layout(random.getrandbits(32), fork, case), timeout_s)
            turn_s = max(
                _SHORT_TURN_S if is_short else _TURN_S, _CALLS_IN_A_TURN * (info.call_ns or 0) / 1e9
            )
            # The sides go one at a time, because two profilers would compete for the cores.
            order = random.sample(SIDES, 2)
            taken = {side: self._sample(pair.workers[side], case, turn_s) for side in order}
        for side, profiles in zip(SIDES, into.profiles, strict=True):
            profiles.append(taken[side])

    def _sample(self, worker: Worker, case: str, turn_s: float) -> Profile:
        record = partial(recorder.record, worker, case, int(turn_s) + 1, most_s=turn_s)
        if self.native:
            record = partial(
                recorder.record, worker, case, _NATIVE_SECONDS, recorder.NATIVE_RATE_HZ, True
            )
        if self.has_sampled:
            # py-spy works here, so one failure is a mishap that must not cost the earlier turns.
            with contextlib.suppress(recorder.ProfilerError):
                return record()
        profile, self.has_sampled = record(), True
        return profile

    @contextlib.contextmanager
    def _prepared_for(self, case: str) -> Iterator[Pair]:
        info = self._head.cases[case]
        try:
            pair = self.only((info.shared_process, info.family), partial(self._started, info))
            if case not in self._prepared:
                timeout_s = info.preparing_s(self._imports.timeout_s)
                pair.ask_both(requests.prepare(case), timeout_s)
                self._prepared = {case} if info.is_in_program else {*self._prepared, case}
            yield pair
        except WorkerError:
            self.close()  # A worker may have an unread reply, so it cannot be reused.
            raise

    @contextlib.contextmanager
    def _started(self, case: CaseInfo) -> Iterator[Pair]:
        self._prepared.clear()
        imports, rng = self._imports, random.Random()
        may_share = self._fork and not self.native
        with (
            imports.current() if may_share else imports.fresh() as imported,
            imported.pair(case, rng) as pair,
        ):
            for worker in pair.workers.values():
                worker.timeout_s = imports.timeout_s
            yield pair


def functions_entered(side: Side, cases: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    """Return the name and file of each Python function that each working case runs."""
    entered = {}

    def trace(worker: Worker, case: str) -> None:
        worker.ask(requests.prepare(case), side.cases[case].preparing_s(side.launcher.timeout_s))
        functions, _ = worker.ask(requests.trace_calls(case))
        entered[case] = [(function_and_place(f.name)[0], f.file) for f in functions]

    WorkerPool(side.process_groups(cases), lambda _: Worker(side.launcher)).run_each(trace)
    return entered
