"""Inspecting both sides' cases, in one pair of processes that forks for each case."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from ..changes.coverage import LinesRun
from ..targets.side import Side
from ..workers.launcher import DEFAULT_TIMEOUT_S, FOR_INSPECTION, TIMEOUT_S
from ..workers.worker import Worker, WorkerError, describe_exit, worker_pair
from .timing.pair import Errors, Pair, errors_of

S = TypeVar("S")


@dataclass(frozen=True)
class Conditions:
    """How the user wants measured processes to run. Inspecting the cases follows this too."""

    timeout_s: float = TIMEOUT_S
    fork: bool = True
    cores: Collection[int] = ()
    """Empty if any core may be used."""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Samples(Generic[S]):
    """One case's samples on each side, and why a side gave none."""

    base: Sequence[S] = ()
    head: Sequence[S] = ()
    errors: Errors = field(default_factory=dict)


@dataclass(frozen=True)
class Traced:
    lines: tuple[LinesRun, LinesRun] = ({}, {})
    broken: Collection[str] = ()
    """The sides on which the case raised or died."""


class Inspector(contextlib.ExitStack):
    """Its processes end with the ``with`` block."""

    def __init__(
        self,
        base: Side,
        head: Side,
        conditions: Conditions,
        take_worker: Callable[[Side], Worker | None] = lambda side: None,
    ) -> None:
        """``take_worker`` may supply a process that has already imported a side."""
        super().__init__()
        self.sides, self._conditions = {"base": base, "head": head}, conditions
        self._pair: Pair | None = None
        taken = {name: worker for name, side in self.sides.items() if (worker := take_worker(side))}
        if len(taken) == len(self.sides) and not conditions.variables:
            self._pair = self._pinned(taken)

    def trace(self, cases: Sequence[str], files: Collection[str]) -> dict[str, Traced]:
        """Return the lines that each case runs in ``files``, which are paths in the repository."""
        infos, traced = self.sides["head"].cases, dict.fromkeys(cases, Traced())

        def group(case: str) -> Hashable:
            info = infos[case]
            return info.needs_cases_file and info.process, info.device, info.executor

        paths = {name: side.loaded_paths(files) for name, side in self.sides.items()}
        for batch in _batches(cases if files else (), group):
            arguments = {name: {"cases": batch, "files": paths[name]} for name in paths}
            # Timing starts processes of its own, and says why if those fail too.
            with contextlib.suppress(WorkerError):
                for case, sides in self._ask("trace", arguments, batch).items():
                    lines = sides["base"].get("lines", {}), sides["head"].get("lines", {})
                    traced[case] = Traced(lines, _errors(sides))
        return traced

    def measure(self, cases: Mapping[str, int | None]) -> dict[str, Samples[Mapping[str, Any]]]:
        """Sample each case's first call and memory once. ``cases`` has each one's last batch."""
        infos, found = self.sides["head"].cases, dict[str, Samples[Mapping[str, Any]]]()
        for batch in _batches(cases, lambda case: (infos[case].process, infos[case].device)):
            arguments = {name: {"cases": {c: cases[c] for c in batch}} for name in self.sides}
            try:
                for case, sides in self._ask("measure", arguments, batch).items():
                    base, head = ([each] * ("retained_bytes" in each) for each in sides.values())
                    found[case] = Samples(base, head, _errors(sides))
            except WorkerError as error:
                found |= dict.fromkeys(batch, Samples(errors=errors_of(error)))
        return found

    def _ask(
        self, what: str, arguments: Mapping[str, Mapping[str, object]], batch: Sequence[str]
    ) -> dict[str, dict[str, Mapping[str, Any]]]:
        """Return each case's outcome by side. It is empty if the fork for the whole batch died."""
        timeout_s = self.sides["head"].cases[batch[0]].preparing_s(self._conditions.timeout_s)
        common = {"what": what, "timeout_s": timeout_s, "fork": self._conditions.fork}
        requests = {name: {**common, **own} for name, own in arguments.items()}
        # A worker limits each case's time itself.
        replies = self._live_pair().ask(requests, "inspect", timeout_s + DEFAULT_TIMEOUT_S)
        return {case: {name: replies[name].get(case, {}) for name in self.sides} for case in batch}

    def _live_pair(self) -> Pair:
        if self._pair is None or not self._pair.alive:
            self.close()
            variables = {**self._conditions.variables, **FOR_INSPECTION}
            base, head = (replace(s.launcher, variables=variables) for s in self.sides.values())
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


def _errors(sides: Mapping[str, Mapping[str, Any]]) -> Errors:
    errors = {}
    for name, outcome in sides.items():
        if "died" in outcome:
            hung = outcome["died"] == -signal.SIGALRM
            errors[name] = "it timed out" if hung else describe_exit(outcome["died"])
        elif outcome.get("raised"):
            errors[name] = outcome["raised"]
    return errors
