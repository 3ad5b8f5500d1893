"""Running each job in a fork of a process that has run nothing, and sharing the jobs' imports.

Several cases import torch._dynamo at their first call, which takes over a second. A job therefore
stops at an import. One fork then makes that import and times it, and every job that stopped at it
starts again in a fork of that one.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

from .forks import Died, Finish, in_fork, killed_after
from .timing import import_time

T = TypeVar("T")

# These are slow to import, and no library needs to configure them first. torch's helpers for its
# own tests are left out, because they change torch's settings.
IS_SHAREABLE = re.compile(r"(?!torch\.testing\._internal)(torch|numpy|scipy|sympy|pytest)(\.|$)")
# After this many imports in a row, a job makes its own, because each one costs it another fork.
MOST_SHARED_IMPORTS = 6
# Making an import of fewer modules than this after another, not before, changes a time little.
_SMALL_IMPORT = 30
_IMPORT_TIMEOUT_S = 300
# Once a job has hung, others probably will too, so they are given this share of the timeout.
_SHARE_AFTER_A_HANG = 0.1


def import_ns(module: str) -> float:
    """A module that fails is left to the fork that needs it, which reports the cause."""
    with contextlib.suppress(Exception):
        return 0.0 if module in sys.modules else import_time.own_ns(module)
    return 0.0


@dataclass(frozen=True)
class Needs:
    module: str
    timing: bool


@dataclass
class ImportWatch:
    """An import hook that ends a job at its first import of a module that is not ``allowed``."""

    allowed: frozenset[str] = frozenset()
    finish: Finish[Needs] | None = None
    is_watched: Callable[[str], object] = bool
    timing: bool = False
    """The job sets this while it is being timed, so that the import's time is added."""

    def find_spec(self, name: str, *arguments: object) -> None:
        # Asking whether a module exists does not import it.
        importing = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if self.finish and importing and name not in self.allowed and self.is_watched(name):
            self.finish(Needs(name, self.timing))


Job = Callable[[ImportWatch], T]


@dataclass(frozen=True)
class Outcome(Generic[T]):
    result: T | Died
    imports_ns: dict[str, float] = field(default_factory=dict)
    """The time of each import that the job made while timing."""


@dataclass
class FreshForks:
    timeout_s: float
    _imported: frozenset[str] = frozenset()
    _queued: frozenset[str] = frozenset()
    """The imports that the parent has yet to make. A job that needs one is handed back."""
    _hung: bool = False

    def run(self, jobs: Mapping[str, Job[T]]) -> dict[str, Outcome[T]]:
        outcomes: dict[str, Outcome[Any]] = {k: Outcome(self._run_one(jobs[k])) for k in jobs}
        while True:
            needs = {key: o.result for key, o in outcomes.items() if isinstance(o.result, Needs)}
            needed = Counter(each.module for each in needs.values())
            # The most needed import comes last, so that it gets the jobs that are handed back.
            queue = [name for name, _ in needed.most_common() if name not in self._queued]
            if not queue:
                return outcomes
            module = queue.pop()
            own = {key: jobs[key] for key in needs if needs[key].module == module}
            shared = in_fork(partial(self._run_after, module, own, frozenset(queue)))
            if isinstance(shared, Died):
                outcomes |= dict.fromkeys(own, Outcome(shared))
                continue
            own_ns, later = shared
            outcomes |= later
            for key in own:
                if needs[key].timing and not isinstance(later[key].result, Needs):
                    later[key].imports_ns[module] = own_ns

    def _run_one(self, job: Job[T]) -> T | Needs | Died:
        def work(finish: Finish[T | Needs]) -> T | Needs:
            shares = len(self._imported) < MOST_SHARED_IMPORTS
            watch: Any = ImportWatch(self._imported, finish if shares else None)
            sys.meta_path.insert(0, watch)
            with killed_after(self.timeout_s * (_SHARE_AFTER_A_HANG if self._hung else 1)):
                return job(watch)

        result = in_fork(work)
        self._hung |= isinstance(result, Died) and result.timed_out
        return result

    def _run_after(
        self, module: str, jobs: Mapping[str, Job[T]], queued: frozenset[str], _: object
    ) -> tuple[int, dict[str, Outcome[T]]]:
        gc.disable()
        modules, started_ns = len(sys.modules), time.perf_counter_ns()
        # If the import fails, each job tries it again, and deals with the error in its own way.
        with killed_after(_IMPORT_TIMEOUT_S), contextlib.suppress(Exception):
            importlib.import_module(module)
        own_ns = time.perf_counter_ns() - started_ns
        gc.freeze()
        gc.enable()
        queued = queued if len(sys.modules) - modules < _SMALL_IMPORT else frozenset()
        later = replace(self, _imported=self._imported | {module}, _queued=queued)
        return own_ns, later.run(jobs)
