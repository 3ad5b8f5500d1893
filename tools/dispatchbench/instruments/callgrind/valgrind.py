"""Counting one side's cases under callgrind, with one import of torch for each process group."""

from __future__ import annotations

import contextlib
import math
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from functools import partial

from ...base.errors import RemediableError
from ...base.text import code, count
from ...base.threads import in_background
from ...measured import requests
from ...profiles.causes import Entries
from ...profiles.model import Profile
from ...render.progress import Watch
from ...targets.side import CaseInfo, Side
from ...workers.launcher import DEFAULT_TIMEOUT_S
from ...workers.pool import WorkerPool
from ...workers.worker import Worker, WorkerError
from . import attribution, parsing
from .counts import Count, Trace

CALLS = 10
# A statement that is slower than this gets one call in each block. It has its own process.
_SLOW_CALL_NS = 1_000_000
# Each is (fewest, most). A case gets more than the fewest blocks while its blocks disagree.
BLOCKS, QUICK_BLOCKS = (3, 5), (3, 3)
_AGREEMENT = 1.0025
# Each block first skips one more call than the last, up to this many.
_MOST_SKIPPED = 60

_DUMP = "counts"
_OPTIONS = (
    "--tool=callgrind",
    "--command-line-only=yes",
    "--quiet",
    "--instr-atstart=no",
    "--collect-atstart=no",
    "--read-inline-info=no",
    f"--callgrind-out-file=../{_DUMP}",
    *parsing.OPTIONS,
)
_VARIABLES = {
    "PYTHONHASHSEED": "0",
    # A thread spins while it waits for another, which adds a random number of instructions.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # A torch with MPI or UCC loads UCX, which tests its hooks by growing the heap and shrinking it
    # again. Under valgrind the growth can fail, and the shrinking then frees a page that is in use.
    "UCX_MEM_EVENTS": "no",
}
# Python's own allocator also depends on its heap's state, and may lack symbols to identify it.
# A free-threaded Python works with no other allocator than its own.
_ALLOCATOR, _FREE_THREADED = {"PYTHONMALLOC": "malloc"}, "free-threading"
# Timeouts are this much longer under valgrind. A counted block is slower still, but has few calls.
_SLOWDOWN = 10
_WATCH_S = 0.25
# Each block gives every class a new version tag. From Python 3.13, a class gets only 1,000, and its
# methods are then no longer cached. A process therefore counts half as many blocks at most.
_MOST_BLOCKS_IN_A_PROCESS, _LIMITS_VERSION_TAGS = 500, (3, 13)


@dataclass(frozen=True)
class Valgrind:
    program: str
    vgdb: str
    version: str

    @classmethod
    def find(cls) -> Valgrind:
        program, vgdb = shutil.which("valgrind"), shutil.which("vgdb")
        if not program or not vgdb:
            raise RemediableError(
                f"Counting instructions needs `{'vgdb' if program else 'valgrind'}`, which is not "
                "on the PATH.",
                "Install the `valgrind` package (`apt-get install valgrind`), or leave out "
                "`--instrument` to measure time.",
            )
        try:
            output = subprocess.check_output([program, "--version"], text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            message = f"Cannot start {code(program)}: {code(error)}."
            raise RemediableError(message, "Reinstall valgrind.") from error
        return cls(program, vgdb, output.strip().removeprefix("valgrind-"))


def uncountable(case: CaseInfo) -> str | None:
    if case.device != "cpu":
        return "instructions are counted on the CPU only"
    if case.executor != "eager":
        return "compiled cases are not counted, because compiling under valgrind takes minutes"
    return None


class _Stopped(Exception):
    """Another thread has called ``Counter.stop``."""


class Counter:
    """Counts one side's cases. Another thread may read its progress and stop it."""

    def __init__(
        self,
        valgrind: Valgrind,
        side: Side,
        cases: Sequence[str],
        calls: int,
        blocks: tuple[int, int],
        timeout_s: float = DEFAULT_TIMEOUT_S,
        find_entries: bool = False,
    ) -> None:
        """With ``find_entries``, each count also says which Python calls enter native code."""
        self.counts: dict[str, Count] = {}
        self.failures: dict[str, str] = {}
        self._blocks_of: dict[str, list[Profile]] = defaultdict(list)
        self._blocks_left = math.inf
        self.state = "starting"
        self._valgrind, self._side, self._cases = valgrind, side, cases
        self._calls = self._most_calls = calls
        self._blocks, self._timeout_s = blocks, timeout_s
        self._traces: dict[str, Trace] = {}
        self._find_entries, self._entries = find_entries, dict[str, Entries]()
        self._worker: Worker | None = None
        self._empty_block: Profile | None = None
        self._stopped = False

    @property
    def share_done(self) -> float:
        return (len(self.counts) + len(self.failures)) / max(len(self._cases), 1)

    def run(self) -> None:
        """Count every case. A failure ends only its own case, and a dead worker is replaced."""
        groups = self._side.process_groups(self._cases)
        with contextlib.suppress(_Stopped):
            WorkerPool(groups, self._start_native, failures=self.failures).run_each(self._dry_run)
            pool = WorkerPool(groups, self._start_valgrind, self._prepare, self.failures)
            pool.run_each(partial(self._count, pool))
        self.state = "done"

    def stop(self) -> None:
        # The pool keeps the old dictionary, so killing the worker is not recorded as a failure.
        self._stopped, self.failures = True, dict(self.failures)
        if self._worker:
            self._worker.interrupt()

    def _dry_run(self, worker: Worker, case: str) -> None:
        """Run a case without valgrind. That finds most failures early, and caches the bytecode."""
        timeout_s = self._side.cases[case].preparing_s(self._timeout_s)
        worker.ask(requests.prepare(case), timeout_s)
        stacks, varies = worker.ask(requests.bytecodes(case), timeout_s)
        self._traces[case] = Trace(Profile.of(stacks), varies)

    def _prepare(self, worker: Worker, case: str) -> None:
        self.state = "preparing the cases under valgrind"
        worker.ask(requests.prepare(case), self._allowed_s(case))

    def _allowed_s(self, case: str | None) -> float:
        info = self._side.cases.get(case or "")
        return _SLOWDOWN * (info.preparing_s(self._timeout_s) if info else self._timeout_s)

    def _count(self, pool: WorkerPool[Worker], worker: Worker, case: str) -> None:
        done: bool | None = self._count_in(pool, worker, case)
        while done is False:
            pool.close()
            done = pool.run(case, partial(self._count_in, pool))

    def _count_in(self, pool: WorkerPool[Worker], worker: Worker, case: str) -> bool:
        """Count the case's remaining blocks. Return False if they need a new process."""
        if self._empty_block is None:
            cases = pool.unfinished(self._side.cases[case].process)
            is_slow = (self._side.cases[case].call_ns or 0) > _SLOW_CALL_NS
            self._calls = 1 if is_slow else self._most_calls
            with self._failing_the_run(under_valgrind=True):
                self._start_counting(worker, cases)
                self._empty_block = self._block(worker, None)
        self.state = f"{len(self.counts)} of {count(len(self._cases), 'case')} counted"
        blocks = self._blocks_of[case]
        while self._needs_more(blocks):
            if self._blocks_left < 1:
                return False
            blocks.append(self._block(worker, case, skip=len(blocks) % _MOST_SKIPPED))
        del self._blocks_of[case]
        counted = Count.of(blocks, self._empty_block, self._calls, self._traces[case])
        self.counts[case] = replace(counted, entries=self._entries.get(case, counted.entries))
        return True

    def _start_counting(self, worker: Worker, cases: list[str]) -> None:
        located = worker.ask(
            requests.start_counting(cases, self._valgrind.vgdb, self._find_entries)
        )
        for case, (outer, calls) in located.items():
            self._entries[case] = attribution.entries(
                outer or self._side.cases[case].expression, calls
            )

    def _needs_more(self, blocks: list[Profile]) -> bool:
        fewest, most = self._blocks
        if not fewest <= len(blocks) < most:
            return len(blocks) < fewest
        totals = [block.total for block in blocks]
        return max(totals) > min(totals) * _AGREEMENT

    def _block(self, worker: Worker, case: str | None, skip: int = 0) -> Profile:
        self._blocks_left -= 1
        worker.ask(requests.count(case, self._calls, skip), self._allowed_s(case))
        dumps = sorted(worker.scratch.glob(f"{_DUMP}.*"), key=lambda dump: int(dump.suffix[1:]))
        try:
            return parsing.parse(dumps[-1].read_text(encoding="utf-8", errors="replace"))
        except (IndexError, OSError, ValueError) as error:
            message = f"its counts cannot be read from {worker.scratch}: {error}"
            raise WorkerError(message) from error
        finally:
            for dump in dumps:
                dump.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _start_native(self, group: str) -> Iterator[Worker]:
        self.state = "checking that the cases run"
        with self._started(self._timeout_s) as worker:
            with self._failing_the_run(under_valgrind=False):
                can_count = worker.ask(requests.can_count())
            if not can_count:
                raise RemediableError(
                    f"The torch of {code(self._side.provenance.name)} was built without valgrind's "
                    "hooks.",
                    "Build it with `USE_VALGRIND=1`, or leave out `--instrument`.",
                )
            yield worker

    def _start_valgrind(self, group: str) -> contextlib.AbstractContextManager[Worker]:
        self.state, self._empty_block = "importing torch under valgrind", None
        python = tuple(map(int, self._side.provenance.python.split(".")[:2]))
        self._blocks_left = (
            _MOST_BLOCKS_IN_A_PROCESS if python >= _LIMITS_VERSION_TAGS else math.inf
        )
        return self._started(_SLOWDOWN * self._timeout_s, self._valgrind.program, *_OPTIONS)

    @contextlib.contextmanager
    def _started(self, timeout_s: float, *wrapper: str) -> Iterator[Worker]:
        is_free = _FREE_THREADED in self._side.provenance.python_build
        variables = _VARIABLES if is_free else {**_VARIABLES, **_ALLOCATOR}
        launcher = replace(
            self._side.launcher, variables=variables, timeout_s=timeout_s, wrapper=wrapper
        )
        with Worker(launcher) as worker:
            self._worker = worker
            if self._stopped:
                raise _Stopped
            with self._failing_the_run(under_valgrind=bool(wrapper)):
                worker.ask(requests.load(launcher.package), DEFAULT_TIMEOUT_S)
            yield worker

    @contextlib.contextmanager
    def _failing_the_run(self, under_valgrind: bool) -> Iterator[None]:
        """Fail the whole run on an error in work that belongs to no single case."""
        try:
            yield
        except WorkerError as error:
            message = f"Counting failed on {code(self._side.provenance.name)}: {code(error)}."
            hint = (
                f"valgrind {code(self._valgrind.version)} may be unable to run a torch that was "
                "built only for AVX-512, or by a much newer compiler."
            )
            raise RemediableError(message, hint * under_valgrind) from error


def count_at_once(counters: Collection[Counter], watch: Watch) -> None:
    """Run the counters concurrently, which is safe because load does not affect counts."""
    running = [in_background(counter.run) for counter in counters]
    try:
        while True:
            done, waiting = futures.wait(running, _WATCH_S, futures.FIRST_EXCEPTION)
            for each in done:
                each.result()
            if not waiting:
                return
            slowest = min(counters, key=lambda counter: counter.share_done)
            watch(slowest.share_done, slowest.state)
    finally:
        for counter in counters:
            counter.stop()
        futures.wait(running)
