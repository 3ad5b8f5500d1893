"""Running one side's tests and benchmarks, in a fork that any of them may crash or hang."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

from ..measured import requests
from ..measured.errors import Raised
from ..measured.programs.model import Line, Program, SiteTrial, Spot, Stop
from ..measured.session import Request
from ..targets.side import Side
from ..workers.worker import Worker, WorkerError

T = TypeVar("T")

# A large test file of PyTorch's generates thousands of tests as it is imported.
_OPENING_S = 60
# The worker limits a request itself. This is for a test that takes over its alarm.
_GRACE_S = 10


class ProgramRunner(contextlib.ExitStack):
    """A line's file is its path in the repository. Any method may raise ``WorkerError``."""

    def __init__(self, side: Side, worker: Worker | None, variables: Mapping[str, str]) -> None:
        """``worker`` has imported the side, and stays as it is if it can fork."""
        super().__init__()
        self._side, self._variables = side, variables
        self._worker = None if variables else worker
        self._top = f"{side.launcher.repository.overlay}/" if side.launcher.repository else ""
        self._is_branched = False
        self._open: Program | None = None
        self._entries: dict[Program, list[str] | WorkerError] = {}

    def __exit__(self, *exception: Any) -> bool | None:
        if self._worker and exception[0]:
            self._worker.interrupt()  # It may be in the middle of a test.
        else:
            self._end_branch()
        return super().__exit__(*exception)

    def entries(self, program: Program) -> list[str]:
        if program not in self._entries:
            with contextlib.suppress(WorkerError):
                self._enter(program)
        if isinstance(entries := self._entries[program], WorkerError):
            raise entries
        return entries

    def stops(
        self, test: Spot, lines: Iterable[Line], limit_s: float, enough_s: float | None = None
    ) -> list[Stop]:
        """Run an entry, and return the places where it could be paused."""
        wanted: dict[str, list[int]] = {}
        for file, number in lines:
            wanted.setdefault(self._top + file, []).append(number)
        self._enter(test.program)
        request = requests.find_stops(asdict(test.program), test.entry, wanted, enough_s, limit_s)
        stops = self._ask(request, limit_s)
        return [replace(stop, lines=self._relative(stop.lines)) for stop in stops]

    def trial(
        self,
        spot: Spot,
        goals: Mapping[str, Iterable[Line]],
        longest_ns: float | None,
        limit_s: float,
    ) -> SiteTrial:
        if spot.entry not in self.entries(spot.program):
            raise WorkerError("the file does not have it")
        self._enter(spot.program)
        loaded = {name: [(self._top + f, n) for f, n in lines] for name, lines in goals.items()}
        trial = self._ask(requests.try_spot(asdict(spot), loaded, longest_ns, limit_s), limit_s)
        return replace(trial, lines=self._relative(trial.lines))

    def _relative(self, lines: Iterable[Line]) -> tuple[Line, ...]:
        return tuple((file.removeprefix(self._top), number) for file, number in lines)

    def _enter(self, program: Program) -> None:
        if self._open != program:
            self._open = None
            try:
                entries = self._ask(requests.open_program(asdict(program), _OPENING_S), _OPENING_S)
            except WorkerError as error:
                self._entries.setdefault(program, error)
                raise
            self._entries[program], self._open = entries, program

    def _ask(self, request: Request[T], limit_s: float) -> T:
        try:
            return self._branch().ask(request, limit_s + _GRACE_S)
        except WorkerError as error:
            if error.raised and error.timed_out:
                self._end_branch()
            if error.timed_out or not error.raised:
                self._is_branched, self._open = False, None
            if error.timed_out:
                message = f"it did not finish in {limit_s:g} s"
                raise WorkerError(message, Raised(message, timed_out=True)) from error
            raise

    def _branch(self) -> Worker:
        if not (self._worker and self._worker.alive):
            launcher = self._side.launcher.single_threaded(self._variables)
            self._worker, self._is_branched = self.enter_context(Worker(launcher)), False
            self._worker.ask(requests.watch_files())
            self._worker.ask(requests.load(launcher.package))
        if not self._is_branched:
            self._worker.ask(requests.branch())
            self._is_branched = True
            self._worker.ask(requests.watch_files())
        return self._worker

    def _end_branch(self) -> None:
        if self._worker and self._is_branched:
            with contextlib.suppress(WorkerError):  # The reply is the fork's death.
                self._worker.ask(requests.end_branch())
