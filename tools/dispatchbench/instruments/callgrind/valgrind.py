"""Counting one side's cases under callgrind, for the price of one import of torch."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
from collections.abc import Collection, Container, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, replace

from ...errors import InputError
from ...process import DEFAULT_TIMEOUT_S, Worker, WorkerError
from ...profiles import callgrind
from ...profiles.model import Profile
from ...results.counts import Count, Trace
from ...targets.side import CaseInfo, Side
from ...text import code, count
from ...threads import in_background
from ..protocol import Watch

CALLS = 10
# The fewest and the most. A case gets more than the fewest while its blocks disagree.
BLOCKS, QUICK_BLOCKS = (3, 5), (3, 3)
_AGREEMENT = 1.0025

_DUMP = "counts"
_OPTIONS = (
    "--tool=callgrind",
    "--command-line-only=yes",
    "--quiet",
    "--instr-atstart=no",
    "--collect-atstart=no",
    "--read-inline-info=no",
    f"--callgrind-out-file=../{_DUMP}",
    *callgrind.OPTIONS,
)
_VARIABLES = {
    "PYTHONHASHSEED": "0",
    # Python's own allocator has a heap with a state too, and may have no symbols to be known by.
    "PYTHONMALLOC": "malloc",
    # A thread that waits for another spins, for as long as chance has it.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
# Against a native process's silence. A counted block is slower still, but has few calls.
_SLOWDOWN = 10
_WATCH_S = 0.25


@dataclass(frozen=True)
class Valgrind:
    program: str
    vgdb: str
    version: str

    @classmethod
    def find(cls) -> Valgrind:
        program, vgdb = shutil.which("valgrind"), shutil.which("vgdb")
        if not program or not vgdb:
            raise InputError(
                f"Counting instructions needs `{'vgdb' if program else 'valgrind'}`, which is not "
                "on the PATH. Install the `valgrind` package (`apt-get install valgrind`), or "
                "leave out `--instrument` to measure time."
            )
        try:
            said = subprocess.check_output([program, "--version"], text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise InputError(f"{code(program)} does not run: {code(error)}.") from error
        return cls(program, vgdb, said.strip().removeprefix("valgrind-"))


def uncountable(case: CaseInfo) -> str | None:
    if case.device != "cpu":
        return "instructions are counted on the CPU only"
    if case.executor != "eager":
        return "compiled cases are not counted, because compiling under valgrind takes minutes"
    return None


class Counter:
    """One side's work. Another thread may read how far it has come, and stop it."""

    def __init__(
        self,
        valgrind: Valgrind,
        side: Side,
        cases: Sequence[str],
        calls: int,
        blocks: tuple[int, int],
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self.counts: dict[str, Count] = {}
        self.failures: dict[str, str] = {}
        self.state = "starting"
        self._valgrind, self._side, self._cases = valgrind, side, cases
        self._calls, self._blocks, self._timeout_s = calls, blocks, timeout_s
        self._traces: dict[str, Trace] = {}
        self._worker: Worker | None = None
        self._stopped = False

    @property
    def share_done(self) -> float:
        return (len(self.counts) + len(self.failures)) / max(len(self._cases), 1)

    def run(self) -> None:
        """A failure ends only its own case. One that kills the process costs another start."""
        infos = [self._side.cases[case] for case in self._cases]
        for process in dict.fromkeys(info.process for info in infos):
            group = [info.id for info in infos if info.process == process]
            for step, done in ((self._try_out, self._traces), (self._count, self.counts)):
                while not self._stopped and (left := self._left(group, done)):
                    step(left)
        self.state = "done"

    def stop(self) -> None:
        self._stopped = True
        if self._worker:
            self._worker.interrupt()

    def _left(self, cases: list[str], done: Container[str] = ()) -> list[str]:
        return [case for case in cases if case not in done and case not in self.failures]

    def _try_out(self, cases: list[str]) -> None:
        """At full speed. That finds most failures, and leaves valgrind no source to compile."""
        self.state = "trying the cases out"
        with self._started(self._timeout_s) as worker:
            if not worker.ask("can_count"):
                raise InputError(
                    f"The torch of {code(self._side.provenance.name)} was built without valgrind's "
                    "hooks. Build it with `USE_VALGRIND=1`, or leave out `--instrument`."
                )
            for case in cases:
                with self._failing_alone(case):
                    worker.ask("prepare", case=case)
                    stacks, varies = worker.ask("bytecodes", case=case)
                    bytecodes = Profile.of((tuple(stack), number) for stack, number in stacks)
                    self._traces[case] = Trace(bytecodes, varies)
                if not worker.alive:
                    return

    def _count(self, cases: list[str]) -> None:
        self.state = "importing torch under valgrind"
        with self._started(
            _SLOWDOWN * self._timeout_s, self._valgrind.program, *_OPTIONS
        ) as worker:
            self.state = f"preparing {count(len(cases), 'case')} under valgrind"
            for case in cases:
                with self._failing_alone(case):
                    worker.ask("prepare", case=case)
                if not worker.alive:
                    return
            cases = self._left(cases)
            worker.ask("start_counting", cases=cases, vgdb=self._valgrind.vgdb)
            empty = self._block(worker, None)
            for case in cases:
                self.state = f"{len(self.counts)} of {count(len(self._cases), 'case')} counted"
                with self._failing_alone(case):
                    blocks = self._enough_blocks(worker, case)
                    self.counts[case] = Count.of(blocks, empty, self._calls, self._traces[case])
                if not worker.alive:
                    return

    def _enough_blocks(self, worker: Worker, case: str) -> list[Profile]:
        fewest, most = self._blocks
        blocks: list[Profile] = []
        for number in range(most):
            totals = [block.total for block in blocks]
            if number >= fewest and max(totals) <= min(totals) * _AGREEMENT:
                break
            blocks.append(self._block(worker, case, skip=number))
        return blocks

    def _block(self, worker: Worker, case: str | None, skip: int = 0) -> Profile:
        worker.ask("count", case=case, calls=self._calls, skip=skip)
        dumps = sorted(worker.scratch.glob(f"{_DUMP}.*"), key=lambda dump: int(dump.suffix[1:]))
        try:
            return callgrind.parse(dumps[-1].read_text(encoding="utf-8", errors="replace"))
        except (IndexError, OSError, ValueError) as error:
            raise WorkerError(
                f"its counts cannot be read from {worker.scratch}: {error}"
            ) from error
        finally:
            for dump in dumps:
                dump.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _started(self, timeout_s: float, *wrapper: str) -> Iterator[Worker]:
        """A failure that is no case's is the whole run's."""
        launcher = replace(
            self._side.launcher, variables=_VARIABLES, timeout_s=timeout_s, wrapper=wrapper
        )
        with Worker(launcher) as worker:
            self._worker = worker
            if self._stopped:
                worker.interrupt()
            try:
                worker.ask("load", DEFAULT_TIMEOUT_S, package=launcher.package)
                yield worker
            except WorkerError as error:
                message = f"Cannot count on {code(self._side.provenance.name)}: {code(error)}."
                hint = (
                    f" A torch that is built for AVX-512 alone, or by a much newer compiler, may "
                    f"be beyond valgrind {code(self._valgrind.version)}."
                )
                raise InputError(message + hint * bool(wrapper)) from error

    @contextlib.contextmanager
    def _failing_alone(self, case: str) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            if not self._stopped:
                self.failures[case] = str(error)


def count_at_once(counters: Collection[Counter], watch: Watch) -> None:
    """Each in its own process. Counts do not depend on what else the machine does."""
    running = [in_background(counter.run) for counter in counters]
    try:
        while True:
            done, waiting = futures.wait(running, _WATCH_S, futures.FIRST_EXCEPTION)
            for each in done:
                each.result()
            if not waiting:
                return
            last = min(counters, key=lambda counter: counter.share_done)
            watch(last.share_done, last.state)
    finally:
        for counter in counters:
            counter.stop()
        futures.wait(running)
