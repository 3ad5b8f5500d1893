"""Running many cases in few workers, so that one case's failure costs no other case its result."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from .worker import Worker, WorkerError, WorkerPair

W = TypeVar("W", Worker, WorkerPair)
T = TypeVar("T")


class WorkerPool(contextlib.ExitStack, Generic[W]):
    """Holds one worker for each group of cases, and replaces a worker that has died.

    ``groups`` maps each case to its group, and ``start`` starts a group's worker. Each new worker
    is first given to ``prepare`` once for every unfinished case of its group.
    """

    def __init__(
        self,
        groups: Mapping[str, str],
        start: Callable[[str], contextlib.AbstractContextManager[W]],
        prepare: Callable[[W, str], object] | None = None,
        failures: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.failures = {} if failures is None else failures
        self._groups = dict(groups)
        self._start: Callable[[str], contextlib.AbstractContextManager[W]] = start
        self._prepare: Callable[[W, str], object] | None = prepare
        self._workers: dict[str, W] = {}

    def run(self, case: str, work: Callable[[W, str], T]) -> T | None:
        """Call ``work`` with a live worker. Return None if the case fails, or failed earlier."""
        group = self._groups[case]
        while case not in self.failures:
            if group in self._workers and self._workers[group].alive:
                with self._recording_failure(case):
                    return work(self._workers[group], case)
            else:
                self._replace(group)
        return None

    def run_each(self, work: Callable[[W, str], object]) -> None:
        """Run every case once, in order, with only one group's worker alive at a time."""
        with self:
            for case, group in list(self._groups.items()):
                if group not in self._workers:
                    self.close()
                self.run(case, work)
                del self._groups[case]

    def unfinished(self, group: str) -> list[str]:
        return [c for c, own in self._groups.items() if own == group and c not in self.failures]

    def _replace(self, group: str) -> None:
        worker = self._workers[group] = self.enter_context(self._start(group))
        self.callback(self._workers.pop, group, None)
        for case in self.unfinished(group):
            if self._prepare and worker.alive:
                with self._recording_failure(case):
                    self._prepare(worker, case)

    @contextlib.contextmanager
    def _recording_failure(self, case: str) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.failures[case] = str(error)
