"""Running each job in a fork of a process that has run nothing, and sharing the jobs' imports.

Several cases import torch._dynamo at their first call, which takes over a second. A job therefore
stops at an import. One fork then makes that import and times it, and every job that stopped at it
starts again in a fork of that one.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import math
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

Outcome = dict[str, Any]
Report = Callable[[Outcome], NoReturn]

# After this many imports in a row, a job makes its own, because each one costs it another fork.
_MOST_SHARED_IMPORTS = 6
# Making an import of fewer modules than this after another, not before, changes a time little.
_SMALL_IMPORT = 30
_IMPORT_TIMEOUT_S = 300
# Once a job has hung, others probably will too, so they are given this share of the timeout.
_SHARE_AFTER_A_HANG = 0.1
_POLL_S = 0.02


class ImportWatch:
    """An import hook that ends a job at its first import of a module that is not ``allowed``."""

    def __init__(self, allowed: frozenset[str], report: Report | None) -> None:
        self.timing = False
        """The job sets this while it is being timed, so that the import's time is added."""
        self._allowed, self._report = allowed, report

    def find_spec(self, name: str, *arguments: object) -> None:
        # Asking whether a module exists does not import it.
        importing = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if self._report and importing and name not in self._allowed:
            self._report({"needs": name, "timing": self.timing})


Job = Callable[[ImportWatch], Outcome]


def in_fork(work: Callable[[Report], Outcome], beat: Callable[[], None] | None = None) -> Outcome:
    """Return the work's outcome, or `{"died": status}`. ``beat`` is called often meanwhile."""
    with tempfile.TemporaryFile("w+", encoding="ascii") as file:

        def report(outcome: Outcome) -> NoReturn:
            json.dump(outcome, file)
            file.flush()
            os._exit(0)

        if not (child := os.fork()):
            try:
                report(work(report))
            finally:
                os._exit(1)
        while not (ended := os.waitpid(child, os.WNOHANG if beat else 0))[0] and beat:
            beat()
            time.sleep(_POLL_S)
        file.seek(0)
        text, status = file.read(), os.waitstatus_to_exitcode(ended[1])
    return dict(json.loads(text)) if text and not status else {"died": status}


@contextlib.contextmanager
def killed_after(seconds: float) -> Iterator[None]:
    """Kill this process if the block takes longer."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(math.ceil(seconds))
    try:
        yield
    finally:
        signal.alarm(0)


@dataclass
class Forks:
    timeout_s: float
    _imported: frozenset[str] = frozenset()
    _queued: frozenset[str] = frozenset()
    """The imports that the parent has yet to make. A job that needs one is handed back."""
    _hung: bool = False

    def run(self, jobs: Mapping[str, Job]) -> dict[str, Outcome]:
        """Return each job's outcome, with the ns of each import that it made while timing."""
        outcomes = {key: {**self._run_one(job), "imports_ns": {}} for key, job in jobs.items()}
        while True:
            needed = Counter(outcome.get("needs") for outcome in outcomes.values())
            # The most needed import comes last, so that it gets the jobs that are handed back.
            queue = [name for name, _ in needed.most_common() if name and name not in self._queued]
            if not queue:
                return outcomes
            module = queue.pop()
            own = {key: jobs[key] for key in jobs if outcomes[key].get("needs") == module}
            shared = in_fork(partial(self._run_after, module, own, frozenset(queue)))
            for key in own:
                timing = outcomes[key]["timing"]
                outcomes[key] = shared["outcomes"][key] if "outcomes" in shared else dict(shared)
                if timing and "import_ns" in shared and "needs" not in outcomes[key]:
                    outcomes[key].setdefault("imports_ns", {})[module] = shared["import_ns"]

    def _run_one(self, job: Job) -> Outcome:
        def work(report: Report) -> Outcome:
            shares = len(self._imported) < _MOST_SHARED_IMPORTS
            watch: Any = ImportWatch(self._imported, report if shares else None)
            sys.meta_path.insert(0, watch)
            with killed_after(self.timeout_s * (_SHARE_AFTER_A_HANG if self._hung else 1)):
                return job(watch)

        outcome = in_fork(work)
        self._hung |= outcome.get("died") == -signal.SIGALRM
        return outcome

    def _run_after(
        self, module: str, jobs: Mapping[str, Job], queued: frozenset[str], _: Report
    ) -> Outcome:
        gc.disable()
        modules, started_ns = len(sys.modules), time.perf_counter_ns()
        # If the import fails, each job tries it again, and deals with the error in its own way.
        with killed_after(_IMPORT_TIMEOUT_S), contextlib.suppress(Exception):
            importlib.import_module(module)
        import_ns = time.perf_counter_ns() - started_ns
        gc.freeze()
        gc.enable()
        queued = queued if len(sys.modules) - modules < _SMALL_IMPORT else frozenset()
        later = replace(self, _imported=self._imported | {module}, _queued=queued)
        return {"import_ns": import_ns, "outcomes": later.run(jobs)}
