"""The imports of two sides, and the process pairs that are forked from them.

Importing a side takes seconds, and a fork takes milliseconds. On one build, several pairs therefore
come from each import. Two builds load the libraries that differ at different addresses, which only
a new import draws again. They can share an import only if they share most of their libraries.
"""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from ..measured import requests
from ..measured.forks import allowed_cores, on_cores
from ..targets.preparer import TrialImport
from ..targets.provenance import same_binaries
from ..targets.side import CaseInfo, Side
from ..workers.ancestor import Ancestor, SharedImports
from ..workers.launcher import DEFAULT_TIMEOUT_S
from ..workers.pair import Pair, worker_pair
from ..workers.worker import WorkerError
from .inspector import Conditions

# An ancestor fixes the hash seed and the addresses of torch, so a library's long run needs several.
_IMPORTS_PER_ANCESTOR = 4
# `bisect` joins the pairs of several comparisons, so a number is never used twice.
_numbers = itertools.count()


class Imports(contextlib.ExitStack):
    """Any thread may use it. Any method may raise ``WorkerError``."""

    def __init__(
        self,
        base: Side,
        head: Side,
        conditions: Conditions,
        shared: SharedImports | None = None,
        trial: TrialImport | None = None,
    ) -> None:
        super().__init__()
        self.sides, self.shared = {"base": base, "head": head}, shared or SharedImports()
        self.timeout_s, self.cores = conditions.timeout_s, [*conditions.cores] or allowed_cores()
        self.times_ns: list[tuple[float, float]] = []
        """The time that the base and the head took, for each import that they made together."""
        self.failures: dict[str, WorkerError] = {}
        """The cases that could not be prepared in a fork."""
        self.threaded: set[str] = set()
        """The cases that start a thread, after which no case in their process could fork."""
        self._may_fork, self._searched, self._searching = (
            conditions.fork,
            set[str](),
            threading.Lock(),
        )
        self._launchers = [
            replace(s.launcher, variables=conditions.variables) for s in (base, head)
        ]
        forks = conditions.fork and sys.platform == "linux"
        is_one_python = base.launcher.python == head.launcher.python
        self._shares_torch = forks and is_one_python and all(e.is_library for e in self._launchers)
        self._trial = None if conditions.variables or conditions.seed is not None else trial
        self._of_torch = trial.of_torch if trial and forks else None
        is_alike = bool(self._of_torch) or same_binaries(base.provenance, head.provenance)
        self._is_shared = forks and is_one_python and is_alike
        self._current: Import | None = None
        self._ancestor: Ancestor | None = None
        self._made, self._lock, self._seed = itertools.count(), threading.RLock(), conditions.seed
        self._starting: dict[int, Pair | Ancestor] = {}

    @contextlib.contextmanager
    def current(self, is_spent: Callable[[int], bool] = lambda number: False) -> Iterator[Import]:
        """Yield the latest import, or a new one if ``is_spent`` says so of that one's number."""
        with self._lock:
            old = self._current
            if self._is_shared and not (old and old.is_usable and not is_spent(old.number)):
                with on_cores(self.cores):
                    self._current = self._shared_import()
                if old:
                    old.release()
            if shared := self._current:
                shared.hold()
        try:
            with contextlib.nullcontext(shared) if shared else self.fresh() as imported:
                yield imported
        finally:
            if shared:
                shared.release()

    def fresh(self, in_parallel: bool = False) -> Import:
        """Import both sides again, on this thread's core or on two. The caller closes it."""
        with contextlib.ExitStack() as stack:
            with self._lock, contextlib.ExitStack() as starting:
                made = next(self._made)
                rng = random.Random(None if self._seed is None else f"{self._seed}/import/{made}")
                if ancestor := self._ancestor_for(made, rng):
                    starting.enter_context(self.starting(ancestor))
                base, head = self._launchers
                pair = stack.enter_context(worker_pair(base, head, rng, ancestor))
            with self.starting(pair):
                cores = rng.sample(self.cores, min(len(self.cores), 2)) if in_parallel else []
                times_ns = pair.load(head.package, cores)
            self.times_ns.append((times_ns["base"], times_ns["head"]))
            return Import(self, pair, stack.pop_all())

    @contextlib.contextmanager
    def starting(self, processes: Pair | Ancestor) -> Iterator[None]:
        self._starting[id(processes)] = processes
        try:
            yield
        finally:
            del self._starting[id(processes)]

    def find_threaded(self, pair: Pair, cases: Iterable[CaseInfo]) -> None:
        """Try the cases that share a process. With a GPU, a backward pass starts threads."""
        with self._searching:
            left = [c.id for c in cases if c.is_prepared_once and c.id not in self._searched]
            self._searched.update(left)
            while left and self._may_fork:
                asked = requests.first_to_start_a_thread(left, self.timeout_s)
                found = [
                    n for n in pair.ask_both(asked, DEFAULT_TIMEOUT_S).values() if n is not None
                ]
                self.threaded.update(left[n] for n in found)
                left = left[min(found) + 1 :] if found else []

    def interrupt(self) -> None:
        """Kill whatever is importing or preparing. What is ready stays usable."""
        for processes in list(self._starting.values()):
            processes.interrupt()

    def _shared_import(self) -> Import | None:
        """Return None if the import starts a thread, so that nothing can be forked from it."""
        if self._trial and (pair := self._trial.pair):
            self.times_ns += filter(None, [self._trial.times_ns])
            imported, self._trial = Import(self, pair), None
        else:
            imported = self.fresh(in_parallel=True)
        self.enter_context(imported)
        if not imported.share():
            imported.close()
            self._is_shared = False
        return imported if self._is_shared else None

    def _ancestor_for(self, number: int, rng: random.Random) -> Ancestor | None:
        old, is_due = self._ancestor, number % _IMPORTS_PER_ANCESTOR == 0
        if self._of_torch or (self._shares_torch and (is_due or not old or old.is_interrupted)):
            if old:
                old.close()
            parent = self._trial.ancestor if self._trial and not old else None
            new = Ancestor(
                self._launchers[0], rng.randrange(1, 2**32), self._of_torch or self.shared, parent
            )
            self._ancestor = self.enter_context(new)
        return self._ancestor


class Import(contextlib.ExitStack):
    """A worker for each side, which has imported it and has run nothing."""

    def __init__(
        self, owner: Imports, pair: Pair, owned: contextlib.ExitStack | None = None
    ) -> None:
        super().__init__()
        self.number, self.is_shared = next(_numbers), False
        self._owner, self._pair = owner, pair
        self._parents: dict[Hashable, Pair] = {}
        self._users, self._counting, self._preparing = 1, threading.Lock(), threading.Lock()
        self.push(owned or contextlib.ExitStack())

    @property
    def is_usable(self) -> bool:
        return self._pair.alive

    def share(self) -> bool:
        with contextlib.suppress(WorkerError):
            self.is_shared = self._pair.can_fork(DEFAULT_TIMEOUT_S)
        return self.is_shared

    def hold(self) -> None:
        with self._counting:
            self._users += 1

    def release(self) -> None:
        with self._counting:
            self._users -= 1
            if not self._users:
                self.close()

    @contextlib.contextmanager
    def pair(
        self, case: CaseInfo, rng: random.Random, wanted: Iterable[CaseInfo] = ()
    ) -> Iterator[Pair]:
        """Yield a pair for the case's family. An import that is not shared has only one.

        A shared import's pair has already prepared what the family's ``wanted`` cases share.
        """
        owner, wanted = self._owner, [each for each in wanted if each.family == case.family]
        if not self.is_shared:
            with owner.starting(self._pair):
                owner.find_threaded(self._pair, wanted if len(wanted) > 1 else ())
            yield replace(self._pair, rng=rng)
            return
        with contextlib.ExitStack() as stack:
            with self._preparing:
                parent = self._parents.get(case.family)
                if not (parent and parent.alive):
                    parent = self._parent(case, wanted, stack)
                    # Searching takes as long as preparing, so it waits until a thread is seen.
                    if case.is_prepared_once and parent is not self._parents.get(case.family):
                        stack.close()
                        owner.find_threaded(self._pair, wanted)
                        wanted = [each for each in wanted if each.id not in owner.threaded]
                        first = wanted[0] if wanted and case.id in owner.threaded else case
                        parent = self._parent(first, wanted, stack)
            if parent is self._parents.get(case.family):
                yield stack.enter_context(parent.fork(rng))
            else:
                parent.move_to(allowed_cores())
                yield replace(parent, rng=rng, is_fork=False)

    def _parent(
        self, first: CaseInfo, wanted: Iterable[CaseInfo], stack: contextlib.ExitStack
    ) -> Pair:
        """Prepare the cases on all the cores. A pair that cannot fork is left to ``stack``."""
        owner = self._owner
        with contextlib.ExitStack() as new:
            with on_cores(owner.cores):
                parent = new.enter_context(self._pair.fork(self._pair.rng))
            with owner.starting(parent):
                self._warm_up(parent, first)
                for case in dict.fromkeys([first, *wanted]) if first.is_prepared_once else ():
                    if case.id not in owner.failures:
                        self._prepare(parent, case)
                if can_fork := parent.can_fork(owner.timeout_s):
                    self._parents[first.family] = parent
            (self if can_fork else stack).push(new.pop_all())
        return parent

    def _warm_up(self, parent: Pair, case: CaseInfo) -> None:
        owner = self._owner
        settings = {n: requests.use_settings(s.launcher.own_cases) for n, s in owner.sides.items()}
        parent.ask(settings, DEFAULT_TIMEOUT_S)
        if not case.is_prepared_once:
            parent.ask_both(requests.share_imports([], owner.shared.by_cases), DEFAULT_TIMEOUT_S)
        if case.is_in_program:
            with self._recording_failure(parent, case):
                parent.ask_both(requests.open_group(case.id), case.preparing_s(owner.timeout_s))

    def _prepare(self, parent: Pair, case: CaseInfo) -> None:
        with self._recording_failure(parent, case):
            parent.ask_both(requests.prepare(case.id), case.preparing_s(self._owner.timeout_s))

    @contextlib.contextmanager
    def _recording_failure(self, parent: Pair, case: CaseInfo) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self._owner.failures[case.id] = error
            if not parent.alive:
                raise
