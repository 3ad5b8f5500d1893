"""All that one pair does with its cases, once it has imported torch.

It prepares them, and then times them all in each of several repeats. A repeat starts with a fork
and a new memory layout, which give most of what another import would for a tenth of the time.
"""

import contextlib
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import Any

from ...stats.verdict import DEFAULT_MARGIN, Margin
from ...targets.side import CaseInfo
from ...workers.worker import WorkerError
from .pair import Pair, RepeatTimes, Sizes
from .trials import typical_log

# The machine's speed changes within a fraction of a millisecond. For the same time spent, turns of
# one such block leave a third of the variance that turns of five blocks of 60 us do.
_BLOCK_NS, _ROUNDS = 30_000, 32
# A GPU takes a while to change over to the other process, so its turns are longer.
_CUDA_BLOCK_NS, _CUDA_BLOCKS, _CUDA_ROUNDS = 60_000, 5, 16
# A slower call has fewer rounds, down to each side going first twice.
_SLOW_CALL_NS, _FEWEST_ROUNDS = 250_000, 4
# CPython takes about this many calls to specialize bytecode for the types' new version tags.
_WARM_UP_CALLS, _MOST_WARM_UP_NS = 100, 3_000_000
# A case is repeated until the pair's estimate is good to this share of the margin. Four such pairs
# then show most untouched cases to be `unchanged`.
_ERROR_PER_MARGIN = 1 / 6
# Few repeats say little about their own noise, so it is taken to be at least the usual.
_USUAL_REPEAT_NOISE = 0.007
_FEWEST_REPEATS, _MOST_REPEATS = 2, 24
# Past this share of the time that the pair took to start, another pair is worth more.
_REPEATS_PER_START = 0.75
# The normalized time sets only the scale of the ns, and is good to about 2% from these.
_REFERENCE_BLOCKS = 5


@dataclass(frozen=True)
class Plan:
    """What every pair of a run has in common."""

    timeout_s: float
    """A case that gives no answer in this time has hung."""
    reference_ns: Mapping[str, float]
    margin: Margin = DEFAULT_MARGIN
    same_python: bool = True
    same_binaries: bool = True
    fork: bool = True
    most_repeats: int = _MOST_REPEATS


class PairMeasurement:
    def __init__(
        self, pair: Pair, cases: Sequence[CaseInfo], plan: Plan, clock: Callable[[], float]
    ) -> None:
        self.failures: dict[str, str] = {}
        self.fork_failures: dict[str, str] = {}
        """Cases that worked until the pair was forked, and so may yet work without that."""
        self._pair, self._cases, self._plan, self._clock = pair, cases, plan, clock
        self._sizes: dict[str, Sizes] = {}
        self._repeats: dict[str, list[RepeatTimes]] = {case.id: [] for case in cases}
        self._forks = 0
        # New operands would be compiled for again, and CUDA does not survive a fork.
        self._renew = all((case.device, case.executor) == ("cpu", "eager") for case in cases)

    def run(
        self, may_fork: bool, started: float, noisy: Container[str] = ()
    ) -> list[dict[str, Any]]:
        """The measured fields of each case's ``Trial``. A pair that dies gives none.

        The ``noisy`` cases get every repeat, whatever their spread.
        """
        for case in self._working():
            with self._failing_alone(case):
                self._prepare(case)
        prepared = self._clock()
        for done in range(1, self._plan.most_repeats + 1):
            self._repeat(may_fork, noisy)
            too_long = self._clock() - prepared > _REPEATS_PER_START * (prepared - started)
            if too_long and done >= _FEWEST_REPEATS:
                break
        # Last, because these treat the sides unequally, and tracing changes the bytecode.
        trials = []
        for case in self._working():
            with self._failing_alone(case):
                trials.append(self._fields(case))
        return trials if self._pair.alive else []

    def _working(self) -> Iterator[CaseInfo]:
        """The cases that have not failed, in a new order, for as long as the pair lives."""
        for case in self._pair.rng.sample(self._cases, len(self._cases)):
            if self._pair.alive and case.id not in {*self.failures, *self.fork_failures}:
                yield case

    @contextlib.contextmanager
    def _failing_alone(self, case: CaseInfo) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            (self.fork_failures if self._forks else self.failures)[case.id] = str(error)

    def _prepare(self, case: CaseInfo) -> None:
        timeout_s = self._plan.timeout_s
        self._pair.ask_both("prepare", case.preparing_s(timeout_s), case=case.id)
        times_ns = self._pair.ask_both("time_blocks", timeout_s, case=case.id, calls=3, blocks=3)
        slower_ns = max(1.0, *map(min, times_ns.values()))
        block_ns, blocks, rounds = _BLOCK_NS, 1, _ROUNDS
        if case.device == "cuda":
            block_ns, blocks, rounds = _CUDA_BLOCK_NS, _CUDA_BLOCKS, _CUDA_ROUNDS
        self._sizes[case.id] = Sizes(
            rounds=max(_FEWEST_ROUNDS, min(rounds, int(rounds * _SLOW_CALL_NS / slower_ns))),
            blocks=blocks,
            calls=max(1, round(block_ns / slower_ns)),
            warm_up=min(_WARM_UP_CALLS, int(_MOST_WARM_UP_NS / slower_ns)),
        )

    def _repeat(self, may_fork: bool, noisy: Container[str]) -> None:
        pair, timeout_s = self._pair, self._plan.timeout_s
        cases = (case for case in self._working() if case.id in noisy or self._needs_repeat(case))
        for number, case in enumerate(cases):
            with self._failing_alone(case):
                if number == 0 and self._renew:
                    fork = may_fork and all(pair.ask_both("can_fork", timeout_s).values())
                    self._forks += fork
                    pair.ask_both("new_layout", timeout_s, seed=pair.rng.getrandbits(32), fork=fork)
                turns = pair.alternate(case.id, self._sizes[case.id], self._renew, timeout_s)
                self._repeats[case.id].append(turns)

    def _needs_repeat(self, case: CaseInfo) -> bool:
        """This looks at the spread of the repeats alone, so that it favors no result."""
        repeats = self._repeats[case.id]
        if len(repeats) < _FEWEST_REPEATS:
            return True
        logs = [typical_log(repeat.base_ns, repeat.head_ns) for repeat in repeats]
        noise = max(stdev(logs), _USUAL_REPEAT_NOISE)
        base_ns = max(1.0, min(map(min, repeats[0].base_ns)))
        wanted = _ERROR_PER_MARGIN * self._plan.margin.at(base_ns) / base_ns
        return noise / math.sqrt(len(repeats)) > wanted

    def _fields(self, case: CaseInfo) -> dict[str, Any]:
        plan, repeats = self._plan, self._repeats[case.id]
        # With one Python, the reference work takes the same time on both sides.
        sides = ["base"] if plan.same_python else ["base", "head"]
        arguments = {"case": case.id, "blocks": _REFERENCE_BLOCKS}
        rounds = {s: self._pair.ask({s: arguments}, "round", plan.timeout_s)[s] for s in sides}
        same_code = plan.same_binaries and plan.same_python and case.executor == "eager"
        if same_code:
            digests = self._pair.ask_both("code_digest", plan.timeout_s, case=case.id)
            same_code = digests["base"] == digests["head"]
        return {
            "case": case.id,
            "calls": self._sizes[case.id].calls,
            "order": "".join(repeat.order for repeat in repeats),
            "base_ns": [turn for repeat in repeats for turn in repeat.base_ns],
            "head_ns": [turn for repeat in repeats for turn in repeat.head_ns],
            "totals_ns": [repeat.totals_ns for repeat in repeats],
            "forks": min(self._forks, len(repeats)),
            "same_code": same_code,
            "reference": rounds["base"]["reference"],
            "reference_ns": plan.reference_ns[rounds["base"]["reference"]],
            "base_ratio": rounds["base"]["ratio"],
            "head_ratio": rounds["head"]["ratio"] if "head" in rounds else None,
        }
