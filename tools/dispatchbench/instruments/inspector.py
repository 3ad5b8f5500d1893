"""Inspecting both sides' cases, in one pair of processes that forks for each case."""

from __future__ import annotations

import contextlib
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from ..changes.coverage import LinesRun
from ..changes.native_diff import NativeDiff
from ..measured import requests
from ..measured.replies import Inspected, Part, Path
from ..measured.session import Request
from ..targets.side import Side
from ..workers.ancestor import SharedImports
from ..workers.launcher import DEFAULT_TIMEOUT_S, TIMEOUT_S
from ..workers.pair import Errors, Pair, errors_of, worker_pair
from ..workers.pool import LiveWorkers
from ..workers.worker import Worker, WorkerError, describe_exit

S = TypeVar("S")
Asking = Callable[[list[str], float, bool], Request[dict[str, Inspected]]]
"""Makes a request from a batch of cases, each case's timeout, and whether the worker may fork."""


@dataclass(frozen=True)
class Conditions:
    """How the user wants measured processes to run. Inspecting the cases follows this too."""

    timeout_s: float = TIMEOUT_S
    fork: bool = True
    cores: Collection[int] = ()
    """Empty if any core may be used."""
    variables: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    """If the user gave one, it must decide every hash seed."""


@dataclass(frozen=True)
class Samples(Generic[S]):
    """One case's samples on each side, and why a side gave none."""

    base: Sequence[S] = ()
    head: Sequence[S] = ()
    errors: Errors = field(default_factory=dict)


@dataclass(frozen=True)
class Traced:
    lines: tuple[LinesRun, LinesRun] = ({}, {})
    broken: Errors = field(default_factory=dict)
    """The sides on which the case raised or died."""
    times_ns: tuple[float, float] = (1, 1)
    """A call's rough time on each side."""
    results: tuple[Sequence[Part] | None, Sequence[Part] | None] = (None, None)
    paths: tuple[Sequence[Path], Sequence[Path]] = ((), ())


class Inspector(LiveWorkers[Pair]):
    """Its processes end when it is closed, and a later request starts new ones."""

    def __init__(
        self,
        base: Side,
        head: Side,
        conditions: Conditions,
        idle_worker: Callable[[Side], Worker | None] = lambda side: None,
        compiled: NativeDiff | None = None,
    ) -> None:
        """``idle_worker`` may supply a process that has already imported a side."""
        super().__init__()
        self.sides, self._conditions = {"base": base, "head": head}, conditions
        self._compiled = compiled or NativeDiff()
        self._modules: dict[str, list[str]] = {}
        self.equal_results: dict[str, Samples[Sequence[Part]]] = {}
        """The results that tracing gave, for each case in which the sides' are identical."""
        taken = {name: worker for name, side in self.sides.items() if (worker := idle_worker(side))}
        if len(set(taken.values())) == len(self.sides) and not conditions.variables:
            self.hold(None, contextlib.nullcontext(self._pinned(Pair(taken, random.Random()))))

    def trace(self, cases: Sequence[str], files: Collection[str]) -> dict[str, Traced]:
        """Return the lines that each case runs in ``files``, which are paths in the repository."""
        infos, traced = self.sides["head"].cases, dict.fromkeys(cases, Traced())

        def group(case: str) -> Hashable:
            info = infos[case]
            return info.needs_cases_file and info.shared_process, info.device, info.executor

        paths = {name: side.loaded_paths(files) for name, side in self.sides.items()}
        everywhere = self._compiled.everywhere
        for batch in _batches(cases if files else (), group):
            limits = self._limits(batch)
            asked = {
                name: requests.trace_lines(batch, paths[name], watched, *limits)
                for name, watched in zip(paths, self._compiled.watched, strict=True)
            }
            # Timing starts processes of its own, and says why if those fail too.
            with contextlib.suppress(WorkerError):
                for case, sides in self._ask(asked, batch).items():
                    base, head = sides["base"], sides["head"]
                    on_base = set(base.modules)
                    self._modules[case] = [name for name in head.modules if name in on_base]
                    if base.result and head.result and base.result == head.result:
                        self.equal_results[case] = Samples([base.result], [head.result])
                    rough = (base.call_ns, head.call_ns), (base.result, head.result)
                    lines = {**base.lines, **everywhere}, {**head.lines, **everywhere}
                    traced[case] = Traced(lines, _errors(sides), *rough, (base.paths, head.paths))
        return traced

    def sample(
        self, cases: Iterable[str], request: Asking, pick: Callable[[Inspected], S | None]
    ) -> dict[str, Samples[S]]:
        """Make a request of both sides for each batch of cases, and pick each case's sample."""
        infos, found = self.sides["head"].cases, dict[str, Samples[S]]()
        for batch in _batches(cases, lambda case: (infos[case].shared_process, infos[case].device)):
            asked = dict.fromkeys(self.sides, request(batch, *self._limits(batch)))
            try:
                for case, sides in self._ask(asked, batch).items():
                    base, head = ([s] if (s := pick(each)) else [] for each in sides.values())
                    found[case] = Samples(base, head, _errors(sides))
            except WorkerError as error:
                found |= dict.fromkeys(batch, Samples(errors=errors_of(error)))
        return found

    def modules(self) -> dict[str, list[str]]:
        """Return the modules that each side has imported before any case runs."""
        with contextlib.suppress(WorkerError):
            return self.only(None, self._started).ask_both(requests.modules(), DEFAULT_TIMEOUT_S)
        return {name: [] for name in self.sides}

    def shared_imports(self, cases: Iterable[str]) -> SharedImports:
        """Return what both sides import, also for those of the cases it has traced."""
        if not self._modules and self.sides["head"].provenance.package == "torch":
            return SharedImports()
        loaded, by_cases = self.modules(), (m for c in cases for m in self._modules.get(c, ()))
        return SharedImports.of(loaded["base"], loaded["head"], by_cases)

    def _limits(self, batch: Sequence[str]) -> tuple[float, bool]:
        """Return each case's timeout, and whether the worker may fork."""
        info = self.sides["head"].cases[batch[0]]
        return info.preparing_s(self._conditions.timeout_s), self._conditions.fork

    def _ask(
        self, asked: Mapping[str, Request[dict[str, Inspected]]], batch: Sequence[str]
    ) -> dict[str, dict[str, Inspected]]:
        """Return each case's outcome by side. It is empty if the fork for the whole batch died."""
        # A worker limits each case's time itself.
        timeout_s = self._limits(batch)[0] + DEFAULT_TIMEOUT_S
        replies = self.only(None, self._started).ask(asked, timeout_s)
        return {c: {name: replies[name].get(c, Inspected()) for name in self.sides} for c in batch}

    @contextlib.contextmanager
    def _started(self) -> Iterator[Pair]:
        variables = self._conditions.variables
        base, head = (replace(s.launcher, variables=variables) for s in self.sides.values())
        with worker_pair(base, head, random.Random()) as pair:
            self._pinned(pair).ask_both(requests.watch_files(), DEFAULT_TIMEOUT_S)
            pair.load(head.package)
            yield pair

    def _pinned(self, pair: Pair) -> Pair:
        pair.move_to(self._conditions.cores)
        return pair


def _batches(cases: Iterable[str], group: Callable[[str], Hashable]) -> Iterable[list[str]]:
    batches = defaultdict(list)
    for case in cases:
        batches[group(case)].append(case)
    return batches.values()


def _errors(sides: Mapping[str, Inspected]) -> Errors:
    errors = {}
    for name, outcome in sides.items():
        if died := outcome.died:
            errors[name] = "it timed out" if died.timed_out else describe_exit(died.status)
        elif outcome.raised:
            errors[name] = outcome.raised
    return errors
