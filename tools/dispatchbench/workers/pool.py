"""Holding workers and pairs, so that one case's failure costs no other case its result."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from .pair import Pair
from .worker import Worker, WorkerError

W = TypeVar("W", Worker, Pair)
T = TypeVar("T")


class LiveWorkers(contextlib.ExitStack, Generic[W]):
    """Holds one worker or pair for each group, until it is closed. It can then be used again."""

    def __init__(self) -> None:
        super().__init__()
        self._held: dict[Hashable, W] = {}

    def hold(self, group: Hashable, started: AbstractContextManager[W]) -> W:
        held = self._held[group] = self.enter_context(started)
        self.callback(self._held.pop, group, None)
        return held

    def live(self, group: Hashable) -> W | None:
        held = self._held.get(group)
        return held if held and held.alive else None

    def only(self, group: Hashable, start: Callable[[], AbstractContextManager[W]]) -> W:
        """Return the group's live worker. Before starting one, end all the others."""
        if held := self.live(group):
            return held
        self.close()
        return self.hold(group, start())


class WorkerPool(LiveWorkers[W]):
    """Runs cases in their groups' workers, and replaces a worker that has died.

    ``groups`` maps each case to its group, and ``start`` starts a group's worker. Each new worker
    is first given to ``prepare`` once for every unfinished case of its group.
    """

    def __init__(
        self,
        groups: Mapping[str, str],
        start: Callable[[str], AbstractContextManager[W]],
        prepare: Callable[[W, str], object] | None = None,
        failures: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.failures = {} if failures is None else failures
        self._groups = dict(groups)
        self._start: Callable[[str], AbstractContextManager[W]] = start
        self._prepare: Callable[[W, str], object] | None = prepare

    def run(self, case: str, work: Callable[[W, str], T]) -> T | None:
        """Call ``work`` with a live worker. Return None if the case fails, or failed earlier."""
        group = self._groups[case]
        while case not in self.failures:
            if worker := self.live(group):
                with self._recording_failure(case):
                    return work(worker, case)
            else:
                self._replace(group)
        return None

    def run_each(self, work: Callable[[W, str], object]) -> None:
        """Run every case once, in order, with only one group's worker alive at a time."""
        with self:
            for case, group in list(self._groups.items()):
                if group not in self._held:
                    self.close()
                self.run(case, work)
                del self._groups[case]

    def unfinished(self, group: str) -> list[str]:
        return [c for c, own in self._groups.items() if own == group and c not in self.failures]

    def _replace(self, group: str) -> None:
        worker = self.hold(group, self._start(group))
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
