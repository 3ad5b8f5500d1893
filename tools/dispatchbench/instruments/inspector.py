"""Inspecting both sides' cases, in one pair of processes that forks for each case."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..base.notices import Notice
from ..base.text import code, some
from ..comparison.metrics.cost import Conditions
from ..targets.side import Side
from ..verdicts import memory_rule
from ..verdicts.memory_rule import NOT_INSPECTED, Sample
from ..verdicts.model import CaseChange, LinesRun
from ..workers.launcher import DEFAULT_TIMEOUT_S, FOR_INSPECTION
from ..workers.worker import Worker, WorkerError, describe_exit, worker_pair
from .timing.pair import Pair

# A finding must show in this many samples of each side, taken at different moments.
_SAMPLES_FOR_A_FINDING = 3


@dataclass
class _Found:
    lines: dict[str, LinesRun] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    samples: dict[str, list[Sample]] = field(default_factory=lambda: defaultdict(list))


class Inspector(contextlib.ExitStack):
    """Its processes end with the ``with`` block, and its results stay."""

    def __init__(
        self,
        base: Side,
        head: Side,
        files: Iterable[str],
        conditions: Conditions,
        take_worker: Callable[[Side], Worker | None] = lambda side: None,
    ) -> None:
        """``files`` are the paths in the repository whose lines are to be traced.

        ``take_worker`` may supply a process that has already imported a side.
        """
        super().__init__()
        self._sides, self._files, self._conditions = (
            {"base": base, "head": head},
            [*files],
            conditions,
        )
        self._found = {"base": _Found(), "head": _Found()}
        self._pair: Pair | None = None
        self._error: str | None = None
        taken = {
            name: worker for name, side in self._sides.items() if (worker := take_worker(side))
        }
        if len(taken) == len(self._sides) and not conditions.variables:
            self._pair = self._pinned(taken)

    def trace(self, cases: Sequence[str]) -> None:
        infos, files = self._sides["head"].cases, self._files

        def group(case: str) -> Hashable:
            info = infos[case]
            return info.needs_cases_file and info.process, info.device, info.executor

        for batch in _batches(cases if files else (), group):
            paths = {name: side.loaded_paths(files) for name, side in self._sides.items()}
            self._ask(
                "trace", {name: {"cases": batch, "files": paths[name]} for name in paths}, batch
            )

    def measure(self, cases: Sequence[str]) -> None:
        """Sample each case's first call and memory, and again while they seem to have changed."""
        infos = self._sides["head"].cases
        wanted: dict[str, int | None] = dict.fromkeys(cases)
        for _ in range(_SAMPLES_FOR_A_FINDING):
            for batch in _batches(wanted, lambda case: (infos[case].process, infos[case].device)):
                arguments = {"cases": {case: wanted[case] for case in batch}}
                self._ask("measure", dict.fromkeys(self._sides, arguments), batch)
            samples = {case: self._samples(case) for case in wanted}
            wanted = {
                case: max(sample.last_batch for sample in (*base, *head))
                for case, (base, head) in samples.items()
                if base and head and memory_rule.is_suspect(base, head)
            }

    def lines_run(self, case: str) -> tuple[LinesRun, LinesRun]:
        return self._found["base"].lines.get(case, {}), self._found["head"].lines.get(case, {})

    def is_broken_by_head(self, case: str) -> bool:
        return case in self._found["head"].broken and not self.is_broken_on_base(case)

    def is_broken_on_base(self, case: str) -> bool:
        return case in self._found["base"].broken

    def with_results(self, change: CaseChange) -> CaseChange:
        base, head = self._samples(change.id)
        usable = base and head and change.verdict not in ("failed", "skipped")
        return memory_rule.with_results(change, base, head) if usable else change

    def notices(self, changes: Sequence[CaseChange]) -> list[Notice]:
        """Say which of the cases that work could not be inspected."""
        notices, infos = [], self._sides["head"].cases
        working = [case for case in changes if case.verdict not in ("failed", "skipped")]
        if missing := [case.id for case in working if case.retained_bytes is None]:
            causes = (found.broken.get(case) for case in missing for found in self._found.values())
            cause = next(filter(None, causes), self._error or "their process died")
            message = (
                f"The memory and first calls of {some(missing)} were not measured: {code(cause)}."
            )
            remedy = "Check that they work in a forked process, or raise `--timeout`."
            notices.append(Notice(NOT_INSPECTED, message, remedy))
        untimed = [infos[c.id] for c in working if c.retained_bytes and c.first_call is None]
        if unforked := [c.id for c in untimed if (c.device, c.executor) == ("cpu", "eager")]:
            message = f"The first calls of {some(unforked)} were not timed."
            remedy = "That needs Linux, and a process that can fork because it has no threads."
            notices.append(Notice("no-first-calls", message, remedy))
        if others := [case.id for case in untimed if case.id not in unforked]:
            message = f"The first calls of {some(others)} were not timed."
            remedy = "Those of CUDA and compiled cases never are."
            notices.append(Notice("no-first-calls", message, remedy, "note"))
        return notices

    def _samples(self, case: str) -> tuple[list[Sample], list[Sample]]:
        return self._found["base"].samples[case], self._found["head"].samples[case]

    def _ask(
        self, what: str, arguments: Mapping[str, Mapping[str, object]], batch: Sequence[str]
    ) -> None:
        timeout_s = self._sides["head"].cases[batch[0]].preparing_s(self._conditions.timeout_s)
        common = {"what": what, "timeout_s": timeout_s, "fork": self._conditions.fork}
        requests = {name: {**common, **own} for name, own in arguments.items()}
        try:
            # A worker limits each case's time itself.
            replies = self._live_pair().ask(requests, "inspect", timeout_s + DEFAULT_TIMEOUT_S)
        except WorkerError as error:
            self._error = str(error)
            return
        for name, outcomes in replies.items():
            _record(outcomes, self._found[name])

    def _live_pair(self) -> Pair:
        if self._pair is None or not self._pair.alive:
            self.close()
            variables = {**self._conditions.variables, **FOR_INSPECTION}
            base, head = (replace(s.launcher, variables=variables) for s in self._sides.values())
            workers = self.enter_context(worker_pair(base, head, random.Random()))
            pair = self._pinned(workers._asdict())
            pair.load(head.package)
            self._pair = pair
        return self._pair

    def _pinned(self, workers: Mapping[str, Worker]) -> Pair:
        if sys.platform == "linux" and (cores := self._conditions.cores):
            for worker in workers.values():
                os.sched_setaffinity(worker.pid, cores)
        return Pair(workers, random.Random())


def _batches(cases: Iterable[str], group: Callable[[str], Hashable]) -> Iterable[list[str]]:
    batches = defaultdict(list)
    for case in cases:
        batches[group(case)].append(case)
    return batches.values()


def _record(outcomes: Mapping[str, Any], into: _Found) -> None:
    # If the fork for a whole group died, its status is all that there is.
    for case in outcomes.keys() - {"died"}:
        outcome = outcomes[case]
        if "died" in outcome:
            hung = outcome["died"] == -signal.SIGALRM
            into.broken[case] = "it timed out" if hung else describe_exit(outcome["died"])
        elif outcome.get("raised"):
            into.broken[case] = outcome["raised"]
        elif "retained_bytes" in outcome:
            into.samples[case].append(Sample.of(outcome))
        if "lines" in outcome:
            into.lines[case] = outcome["lines"]
