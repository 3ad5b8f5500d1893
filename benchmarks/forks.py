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
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

Outcome = dict[str, Any]
Report = Callable[[Outcome], NoReturn]

# After this many imports in a row, a job makes its own, because each one costs it another fork.
_MOST_SHARED_IMPORTS = 6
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
    imported: frozenset[str] = field(default_factory=frozenset)
    _hung: bool = False

    def run(self, jobs: Mapping[str, Job], again: Callable[[Outcome], bool]) -> dict[str, Outcome]:
        """Return each job's outcome, with the ns of each import that it made while timing.

        A job is run a second time if ``again`` accepts its outcome, which is then its `earlier`.
        """
        outcomes: dict[str, Outcome] = {}
        waiting: dict[str, dict[str, bool]] = defaultdict(dict)
        for key, job in jobs.items():
            outcome = self._run_one(job)
            if "needs" in outcome:
                waiting[outcome["needs"]][key] = outcome["timing"]
                continue
            if again(outcome) and "needs" not in (second := self._run_one(job)):
                outcome = {**second, "earlier": outcome}
            outcomes[key] = {**outcome, "imports_ns": {}}

        for module, timing in waiting.items():
            own = {key: jobs[key] for key in timing}
            shared = in_fork(partial(self._run_after, module, own, again))
            for key in own:
                outcomes[key] = shared.get("outcomes", {}).get(key, shared)
                if timing[key] and "import_ns" in shared and "imports_ns" in outcomes[key]:
                    outcomes[key]["imports_ns"][module] = shared["import_ns"]
        return outcomes

    def _run_one(self, job: Job) -> Outcome:
        def work(report: Report) -> Outcome:
            shares = len(self.imported) < _MOST_SHARED_IMPORTS
            watch: Any = ImportWatch(self.imported, report if shares else None)
            sys.meta_path.insert(0, watch)
            with killed_after(self.timeout_s * (_SHARE_AFTER_A_HANG if self._hung else 1)):
                return job(watch)

        outcome = in_fork(work)
        self._hung |= outcome.get("died") == -signal.SIGALRM
        return outcome

    def _run_after(
        self, module: str, jobs: Mapping[str, Job], again: Callable[[Outcome], bool], _: Report
    ) -> Outcome:
        gc.disable()
        started_ns = time.perf_counter_ns()
        # If the import fails, each job tries it again, and deals with the error in its own way.
        with killed_after(_IMPORT_TIMEOUT_S), contextlib.suppress(Exception):
            importlib.import_module(module)
        import_ns = time.perf_counter_ns() - started_ns
        gc.freeze()
        gc.enable()
        later = replace(self, imported=self.imported | {module})
        return {"import_ns": import_ns, "outcomes": later.run(jobs, again)}
