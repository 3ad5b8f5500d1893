"""The cost in instructions."""

import time
from collections.abc import Iterator, Sequence

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import some
from ...instruments.callgrind import valgrind
from ...instruments.callgrind.both_sides import Counted, count_sides
from ...instruments.callgrind.prices import ALLOCATION_PRICE
from ...render.progress import Watch, watching
from ...targets.side import CaseInfo, Side
from ...verdicts import count_rule, untimed
from ...verdicts.count_rule import THRESHOLD
from ...verdicts.model import CaseChange, Metric, Reason
from ..job import Job
from ..model import Comparison, Counting
from ..options import Options
from .cost import Blocks, Cost


class Instructions(Cost):
    unit = "instructions"
    announcement = "Counting both sides under valgrind, which takes half a minute to start"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        given = {"--max-time": options.max_time_s, "--cores": options.cores, "--seed": options.seed}
        given["--no-count"] = None if options.count else True
        for flag, value in given.items():
            if value is not None:
                raise InputError(f"`{flag}` is for timing. Leave it out to count instructions.")
        self._valgrind, self._margin = valgrind.Valgrind.find(), options.margin or THRESHOLD
        self._blocks = valgrind.QUICK_BLOCKS if options.quick else valgrind.BLOCKS

    def why_unfit(self, case: CaseInfo) -> str | None:
        return valgrind.uncountable(case)

    def measure_one(
        self, side: Side, cases: Sequence[str], calls: int | None, blocks: int | None
    ) -> Blocks:
        calls, limits = calls or valgrind.CALLS, (blocks, blocks) if blocks else self._blocks
        counter = valgrind.Counter(self._valgrind, side, cases, calls, limits)
        with watching("Counting under valgrind, which takes half a minute to start") as watch:
            valgrind.count_at_once([counter], watch)
        per_call = {case: count.blocks for case, count in counter.counts.items()}
        return Blocks(calls, calls, limits[1], per_call, counter.failures, min)

    def measure(self, job: Job, watch: Watch) -> Comparison:
        options, sides = self.options, (job.base, job.head)
        limits = self._blocks, options.timeout_s
        counted = count_sides(self._valgrind, sides, job.cases, *limits, watch)
        cases = [CaseChange(case, self._judged(case, counted)) for case in job.cases]
        flags = ["--instrument", "instructions", *self._margin.flags(THRESHOLD, self.unit)]
        flags += [*options.common_flags, *job.case_flags] + ["--quick"] * options.quick
        comparison = job.comparison(
            cases,
            flags,
            unit=self.unit,
            margin=self._margin,
            notices=tuple(_notices(cases)),
            counting=Counting(
                valgrind=self._valgrind.version,
                calls=valgrind.CALLS,
                blocks=self._blocks[1],
                threshold=THRESHOLD,
                allocation_price=ALLOCATION_PRICE,
                seconds=time.monotonic() - job.started,
            ),
            samples={
                f"{side}_instructions": {case: count.blocks for case, count in counts.items()}
                for side, counts in counted.counts.items()
            },
        )
        return comparison.interrupted() if counted.interrupted else comparison

    def _judged(self, case: str, counted: Counted) -> Metric:
        if errors := counted.errors[case]:
            return untimed.failed(errors)
        base, head = (counts.get(case) for counts in counted.counts.values())
        return count_rule.change(base, head, self._margin)


def _notices(cases: Sequence[CaseChange]) -> Iterator[Notice]:
    if varying := [case.id for case in cases if case.cost.reason is Reason.VARIES]:
        message = (
            f"The work of {some(varying)} varies from call to call, so counts give no verdict."
        )
        yield Notice("varying-work", message, "Leave out `--instrument` to measure time instead.")
