"""Measuring one pair's cases, once the pair has imported its sides.

The pair prepares its cases, and then times them in several repeats. Each repeat starts with a fork
and a new memory layout, which give most of the variation of a new import in a tenth of the time.
Operands that we make last for one repeat, so a cost that builds up in one can be missed.
"""

import contextlib
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low, stdev
from typing import Any

from ...measured import requests
from ...measured.replies import Survey
from ...targets.side import CaseInfo
from ...workers.pair import Errors, Pair, errors_of
from ...workers.worker import WorkerError
from .repeat import RepeatTimes, Sizes, alternate
from .trials import typical_log

# The machine's speed changes within a fraction of a millisecond. For the same total time, time
# slices of one such block give a third of the variance that slices of five 60 us blocks give.
_BLOCK_NS, _ROUNDS = 30_000, 32
# A test's case has each fork to itself, which takes as long as those rounds, so it gets more.
_TIMES_THE_ROUNDS = 3
# A GPU is slow to switch between processes, so CUDA cases get longer time slices.
_CUDA_BLOCK_NS, _CUDA_BLOCKS, _CUDA_ROUNDS = 60_000, 5, 16
# A call that is slower than this gets fewer rounds, but each side still goes first twice.
_SLOW_CALL_NS, _FEWEST_ROUNDS = 250_000, 4
# In a screen, a call of over this many ns already gets fewer rounds.
_SCREEN_SLOW_CALL_NS, _SCREEN_ROUNDS = 30_000, 12
# A screen ends after one repeat if that shows less than this change.
_PLAINLY_EQUAL = 0.015
# Cold caches add little to a call this long. It gets no untimed calls, which leaves time for twice
# the rounds, and brings the sides' timed calls closer together.
_LONG_CALL_NS, _LONG_ROUNDS_NS = 5_000_000, 120_000_000
# A call this long is not traced. A very long one gets two rounds, so that a call of a second is
# compared within a minute or two.
_UNTRACED_CALL_NS, _VERY_LONG_CALL_NS = 20_000_000, 200_000_000
# Two repeats of two such slices run as many calls as the long run that found the rare work.
_LONG_SLICE_NS = 60_000_000
# CPython takes about this many calls to specialize bytecode for the types' new version tags.
_WARM_UP_CALLS, _MOST_WARM_UP_NS = 100, 3_000_000
# A case is repeated until the pair's standard error is this share of the margin. Four such pairs
# then show most unaffected cases to be `unchanged`.
_ERROR_PER_MARGIN = 1 / 6
# If most repeats show a large change, an error of this share of it is small enough.
_ERROR_PER_CHANGE = 1 / 10
# A few repeats estimate their own noise badly, so it is taken to be at least this usual value.
_USUAL_REPEAT_NOISE = 0.007
_FEWEST_REPEATS, _MOST_REPEATS = 2, 24
# Once the repeats have taken this share of the pair's startup time, a new pair is worth more.
_REPEATS_PER_START = 0.75
# Between two builds, the libraries' addresses add 1 to 7% of noise, and only an import draws anew.
_REPEATS_PER_START_OF_TWO_BUILDS = 0.2
# A pair that starts without importing torch must be as precise, so its start counts this long.
_SHORTEST_START_S = 2
# This many blocks normalize a time to about 2%, which is enough because it only scales the ns.
_REFERENCE_BLOCKS, _FEWEST_BLOCKS = 5, 2


@dataclass(frozen=True)
class Plan:
    """The settings that all pairs of a run share."""

    timeout_s: float
    reference_ns: Mapping[str, float]
    margin_ns: Callable[[float], float]
    """Given a call's time, the change that the samples must be precise enough to rule out."""
    same_python: bool = True
    same_binaries: bool = True
    fork: bool = True
    most_repeats: int = _MOST_REPEATS
    long_slices: Container[str] = ()
    """The cases that have a cost which short blocks would miss."""
    untouched: Container[str] = ()
    """The cases that run the same machine code on both sides, even if the binaries differ."""


class PairMeasurement:
    def __init__(
        self,
        pair: Pair,
        cases: Sequence[CaseInfo],
        plan: Plan,
        clock: Callable[[], float],
        parts: int = 1,
        screened: Container[str] = (),
    ) -> None:
        """The pair's time is shared among this many ``parts``, of which this is one."""
        self._parts, self._screened = parts, screened
        self.failures: dict[str, Errors] = {}
        self.fork_failures: dict[str, Errors] = {}
        """The errors of cases that failed only after a fork, and so may work without forks."""
        self._pair, self._cases, self._plan, self._clock = pair, cases, plan, clock
        self._sizes: dict[str, Sizes] = {}
        self._repeats: dict[str, list[RepeatTimes]] = {case.id: [] for case in cases}
        self._logs: dict[str, list[float]] = {case.id: [] for case in cases}
        self._forks = int(pair.is_fork)
        # Compiled cases would recompile for new operands, and CUDA does not survive a fork.
        self._renew = all((case.device, case.executor) == ("cpu", "eager") for case in cases)

    def run(
        self,
        may_fork: bool,
        started: float,
        noisy: Container[str] = (),
        first: Container[str] = (),
    ) -> list[dict[str, Any]]:
        """Return the measured fields of each case's ``Trial``, or nothing if the pair dies.

        The ``noisy`` cases run in every repeat, however well their repeats agree. After the fewest
        repeats, the ``first`` cases run alone for as long as they need more.
        """
        for case in self._working_cases():
            with self._recording_failure(case):
                self._prepare(case)
        prepared = self._clock()
        share = _REPEATS_PER_START if self._plan.same_binaries else _REPEATS_PER_START_OF_TWO_BUILDS
        start_s = max(prepared - started, _SHORTEST_START_S * self._plan.same_binaries)
        for done in range(1, self._plan.most_repeats + 1):
            wanted = [c for c in self._working_cases() if c.id in noisy or self._needs_repeat(c)]
            urgent = [case for case in wanted if case.id in first and self._needs_repeat(case)]
            forks = may_fork and not (self._pair.is_fork and done == 1)
            if not wanted:
                break
            self._repeat(forks, urgent if urgent and done > _FEWEST_REPEATS else wanted)
            too_long = self._clock() - prepared > share * start_s / self._parts
            if too_long and done >= _FEWEST_REPEATS:
                break
        # This comes last, because it treats the sides unequally and tracing changes the bytecode.
        trials = []
        for case in self._working_cases():
            with self._recording_failure(case):
                trials.append(self._trial_fields(case))
        return trials if self._pair.alive else []

    def _working_cases(self) -> Iterator[CaseInfo]:
        """Yield the cases that have not failed, in a new random order, while the pair is alive."""
        for case in self._pair.rng.sample(self._cases, len(self._cases)):
            if self._pair.alive and case.id not in {*self.failures, *self.fork_failures}:
                yield case

    @contextlib.contextmanager
    def _recording_failure(self, case: CaseInfo) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            (self.fork_failures if self._forks else self.failures)[case.id] = errors_of(error)

    def _prepare(self, case: CaseInfo) -> None:
        timeout_s = self._plan.timeout_s
        self._pair.ask_both(requests.prepare(case.id), case.preparing_s(timeout_s))
        fast = case.faster_side
        longer = fast and (fast[0], round(_BLOCK_NS / max(fast[1], 1)))
        if (slower_ns := case.call_ns or 0) >= _LONG_CALL_NS:
            fewest = _FEWEST_ROUNDS if slower_ns < _VERY_LONG_CALL_NS else _FEWEST_ROUNDS // 2
            rounds = max(fewest, int(_LONG_ROUNDS_NS / (slower_ns + case.renewal_ns)))
            self._sizes[case.id] = Sizes(
                rounds, blocks=1, calls=1, warm_up=0, refill=False, longer_blocks=longer
            )
            return
        if slower_ns < _SLOW_CALL_NS:
            times_ns = self._pair.ask_both(requests.time_blocks(case.id, 3, blocks=3), timeout_s)
            slower_ns = max(1.0, *map(min, times_ns.values()))
        if case.id in self._plan.long_slices:
            calls = max(1, round(_LONG_SLICE_NS / (slower_ns + case.renewal_ns)))
            self._sizes[case.id] = Sizes(2, 1, calls, warm_up=0, refill=False, by_totals=True)
            return
        block_ns, blocks, rounds = _BLOCK_NS, 1, _ROUNDS
        if case.device == "cuda":
            block_ns, blocks, rounds = _CUDA_BLOCK_NS, _CUDA_BLOCKS, _CUDA_ROUNDS
        rounds *= _TIMES_THE_ROUNDS if case.is_in_program else 1
        whole_ns = slower_ns + case.renewal_ns
        rounds = max(_FEWEST_ROUNDS, min(rounds, int(rounds * _SLOW_CALL_NS / whole_ns)))
        if case.id in self._screened:
            rounds = min(rounds, max(_SCREEN_ROUNDS, int(rounds * _SCREEN_SLOW_CALL_NS / whole_ns)))
        self._sizes[case.id] = Sizes(
            rounds=rounds,
            blocks=blocks,
            calls=max(1, round(block_ns / slower_ns)),
            warm_up=min(_WARM_UP_CALLS, int(_MOST_WARM_UP_NS / whole_ns)),
            longer_blocks=longer,
        )

    def _repeat(self, may_fork: bool, cases: Sequence[CaseInfo]) -> None:
        pair, timeout_s = self._pair, self._plan.timeout_s
        for number, case in enumerate(case for case in cases if pair.alive):
            with self._recording_failure(case):
                if number == 0 and self._renew:
                    fork = may_fork and pair.can_fork(timeout_s)
                    self._forks += fork
                    pair.ask_both(requests.new_layout(pair.rng.getrandbits(32), fork), timeout_s)
                times = alternate(pair, case.id, self._sizes[case.id], self._renew, timeout_s)
                self._repeats[case.id].append(times)
                self._logs[case.id].append(typical_log(times.base_ns, times.head_ns))

    def _needs_repeat(self, case: CaseInfo) -> bool:
        """Only a change far beyond the margin ends the repeats sooner than their spread would."""
        repeats, logs = self._repeats[case.id], self._logs[case.id]
        if case.id in self._screened and logs:
            return len(logs) < _FEWEST_REPEATS and abs(logs[0]) > _PLAINLY_EQUAL
        if len(repeats) < _FEWEST_REPEATS:
            return True
        error = max(stdev(logs), _USUAL_REPEAT_NOISE) / math.sqrt(len(logs))
        base_ns = max(1.0, min(map(min, repeats[0].base_ns)))
        wanted = _ERROR_PER_MARGIN * self._plan.margin_ns(base_ns) / base_ns
        wanted = max(wanted, _ERROR_PER_CHANGE * median_low(map(abs, logs)))
        return error > wanted

    def _trial_fields(self, case: CaseInfo) -> dict[str, Any]:
        plan, repeats = self._plan, self._repeats[case.id]
        sizes = self._sizes[case.id]
        comparable = plan.same_binaries or case.id in plan.untouched
        comparable &= plan.same_python and case.executor == "eager"
        comparable &= (case.call_ns or 0) < _UNTRACED_CALL_NS

        def survey(side: str, blocks: int, calls: int) -> Survey:
            request = requests.survey(case.id, blocks, calls, digest=comparable)
            return self._pair.ask({side: request}, plan.timeout_s)[side]

        blocks = _REFERENCE_BLOCKS if (case.call_ns or 0) < _LONG_CALL_NS else _FEWEST_BLOCKS
        base = survey("base", blocks, sizes.for_side("base")[0])
        # On the same Python, the reference workload takes the same time on both sides.
        head = survey("head", 0 if plan.same_python else blocks, 0)
        assert base.round is not None
        return {
            "case": case.id,
            "calls": sizes.calls,
            "loop_share": base.loop_share,
            "order": "".join(repeat.order for repeat in repeats),
            "base_ns": [blocks for repeat in repeats for blocks in repeat.base_ns],
            "head_ns": [blocks for repeat in repeats for blocks in repeat.head_ns],
            "totals_ns": [repeat.totals_ns for repeat in repeats],
            "forks": min(self._forks, len(repeats)),
            "same_code": comparable and base.code_digest == head.code_digest,
            "reference": base.round.reference,
            "reference_ns": plan.reference_ns[base.round.reference],
            "base_ratio": base.round.ratio,
            "head_ratio": head.round and head.round.ratio,
        }
