"""Preparing each target once, and keeping its process for the work that follows."""

import contextlib
import random
import sys
from collections.abc import Container, Sequence
from concurrent import futures
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..base.threads import in_background
from ..measured import requests
from ..measured.forks import allowed_cores
from ..measured.programs.model import Spot
from ..workers.ancestor import Ancestor, SharedImports
from ..workers.launcher import Launcher
from ..workers.pair import Pair
from ..workers.worker import Worker, WorkerError
from . import trial_import
from .common_binaries import common_binaries
from .found_types import TypeFilter
from .provenance import Provenance, same_binaries
from .resolve import Resolver, Target
from .scratch_copies import ScratchCopies
from .side import Side, imported_side, require_torch, sized_alike, with_all_cases, with_listing


@dataclass(frozen=True)
class TrialImport:
    """What the trial import of two sides leaves for timing them."""

    ancestor: Ancestor | None = None
    pair: Pair | None = None
    """None for a library, whose trial import has a file watch."""
    times_ns: tuple[float, float] | None = None
    """None unless the sides were imported at the same time."""
    of_torch: SharedImports | None = None
    """What an ancestor can load for two commits of torch."""


@dataclass(frozen=True)
class _Idle:
    """The process of a trial import, which has run nothing outside its forks."""

    worker: Worker
    start: trial_import.Start
    import_ns: float
    stack: contextlib.ExitStack


def _key(side: Target | Provenance) -> tuple[str, str]:
    return side.id, side.name


class Preparer:
    """Prepares each target once. Closing it ends any process that ``pair`` has left running."""

    def __init__(self, resolver: Resolver, types: TypeFilter | None = None) -> None:
        """``types`` says which of a library's types are worth trying. The default is all."""
        self.resolver, self.types = resolver, types or TypeFilter()
        self._sides: dict[tuple[str, str], Side] = {}
        self._idle: dict[tuple[str, str], _Idle] = {}
        self._ancestor: Ancestor | None = None
        self._shared: SharedImports | None = None
        self._heap_seed = random.getrandbits(32)
        self.scratch = ScratchCopies()
        self.spots: dict[str, Spot] = {}
        """Where each case that has been found in a test or a benchmark is."""

    def side(self, target: Target) -> Side:
        return with_all_cases(self._side(target))

    def to_time(self, target: Target) -> Side:
        """Prepare one side, and keep its process for ``timing_worker``."""
        return with_all_cases(self._side(target, trial_import.Start()))

    def timing_worker(self, side: Side) -> AbstractContextManager[Worker]:
        """A library's trial import has a file watch, so it needs a new process."""
        worker = None if side.launcher.is_library else self.idle_worker(side)
        return contextlib.nullcontext(worker) if worker else Worker(side.launcher)

    def _side(self, target: Target, start: trial_import.Start | None = None) -> Side:
        """With ``start``, the process is kept."""
        side = self._sides.get(key := _key(target))
        # In a very long run, the overlay may have been pruned from the cache since its last use.
        if side is None or not all(map(Path.exists, side.launcher.pinned.values())):
            idle = self._idle
            with contextlib.ExitStack() as stack:
                side, worker, import_ns = imported_side(self.resolver, target, stack, start)
                side = with_listing(self.resolver, target, side, worker, self.types)
                # After an interrupt, this thread may outlive the `close` that was meant to end it.
                if start and idle is self._idle:
                    idle[key] = _Idle(worker, start, import_ns, stack.pop_all())
            self._sides[key] = side
        self.resolver.check_not_rebuilt(side.provenance)
        if side.launcher.repository:
            side.launcher.repository.overlay.touch()
        return side

    def sides(self, *targets: Target) -> list[Side]:
        """Prepare the targets in parallel, after building any that need it, one at a time."""
        self.resolver.build_missing(*targets)
        return list(map(with_all_cases, self._in_parallel(targets, [None] * len(targets))))

    def pair(
        self, base: Target, head: Target, upcoming: Sequence[Target] = ()
    ) -> tuple[Side, Side]:
        """Prepare both sides. A cases file that only the head breaks is a result, not an error.

        If one of them is already prepared, the next of the ``upcoming`` targets takes its core.
        """
        self.resolver.build_missing(base, head)
        starts = self._starts(base, head)
        ahead = [t for t in upcoming if _key(t) not in self._sides and t.overlaid and t != head]
        has_room = _key(base) in self._sides and _key(head) not in self._sides
        has_room &= head.overlaid
        fitting = [t for t in ahead[:has_room] if self._shared_by(head, t) == self._shared]
        # A target that fails now fails again at its turn, which reports the cause.
        early = [in_background(partial(self._side, each, starts[0])) for each in fitting]
        old, new = self._in_parallel((base, head), starts)
        futures.wait(early)
        if (types := self.types.widened(old.provenance.types, new.provenance.types)) != self.types:
            self.types = types
            self.close()
            self._sides.clear()
            old, new = self._in_parallel((base, head), self._starts(base, head))
        return sized_alike(with_all_cases(old), new)

    def idle_worker(self, side: Side) -> Worker | None:
        """Return the process of the side's trial import, for work that is done in its forks."""
        idle = self._idle.get(_key(side.provenance))
        with contextlib.suppress(WorkerError):
            if idle and idle.worker.alive and idle.worker.ask(requests.is_untouched()):
                idle.worker.ask(requests.use_settings(side.launcher.own_cases))
                return idle.worker
        return None

    def for_timing(self, base: Side, head: Side, upcoming: Sequence[Target] = ()) -> TrialImport:
        """End the processes that neither the timing nor a later comparison can use.

        They may have threads that would disturb the timing, or a context on the GPU.
        """
        keys = [_key(side.provenance) for side in (base, head)]
        usable = [
            self._idle[key] for key, s in zip(keys, (base, head), strict=True) if self._can_fork(s)
        ]
        trial = TrialImport(None if self.resolver.package == "torch" else self._ancestor)
        if len(usable) == len(set(keys)) == 2 and self.resolver.package == "torch":
            old, new = usable
            is_alike = self._shared or same_binaries(base.provenance, head.provenance)
            if old.start.ancestor and old.start.ancestor is new.start.ancestor and is_alike:
                pair = Pair({"base": old.worker, "head": new.worker}, random.Random())
                times_ns = old.import_ns, new.import_ns
                together = old.start.batch is new.start.batch
                trial = TrialImport(None, pair, times_ns if together else None, self._shared)
        wanted = {_key(target) for target in upcoming} | {*keys * bool(trial.pair)}
        self._end_idle(but={k for k in wanted if k not in keys or self._idle.get(k) in usable})
        return trial

    def _can_fork(self, side: Side) -> bool:
        with contextlib.suppress(WorkerError):
            worker = self.idle_worker(side)
            return worker is not None and worker.ask(requests.can_fork())
        return False

    def _end_idle(self, but: Container[tuple[str, str]]) -> None:
        idle = self._idle
        self._idle = {key: idle.pop(key) for key in list(idle) if key in but}
        ending = list(idle.values())
        for each in ending:
            each.worker.interrupt()
        for each in ending:
            each.stack.close()

    def close(self, keep: Sequence[Target] = ()) -> None:
        """The processes of the targets to ``keep`` stay, for a later comparison."""
        self._end_idle(but={_key(target) for target in keep})
        if not keep:
            self._end_ancestor()

    def _end_ancestor(self) -> None:
        if ancestor := self._ancestor:
            self._ancestor = None
            ancestor.interrupt()
            ancestor.close()

    def _shared_by(self, *targets: Target) -> SharedImports | None:
        if sys.platform != "linux":
            return None
        if self.resolver.package != "torch":
            return SharedImports()
        binaries = common_binaries(self.resolver, targets)
        return SharedImports(binaries=binaries) if binaries else None

    def _starts(self, *targets: Target) -> list[trial_import.Start]:
        """The ancestor loads what the targets share while their overlays are made."""
        resolver, is_library = self.resolver, self.resolver.package != "torch"
        are_overlaid = all(target.overlaid for target in targets)
        if are_overlaid:
            require_torch(python := targets[0].python)
            if (shared := self._shared_by(*targets)) != self._shared or not self._ancestor:
                self._end_ancestor()
                bare = Launcher(python, package=resolver.package, cases_file=resolver.cases_file)
                self._ancestor = Ancestor(bare, random.randrange(1, 2**32), shared)
                self._shared = shared
        cores = [] if is_library else random.sample(every := allowed_cores(), min(len(every), 2))
        ancestor, batch = self._ancestor if are_overlaid else None, object()
        return [
            trial_import.Start(ancestor, self._heap_seed, c, batch) for c in (cores, cores[::-1])
        ]

    def _in_parallel(
        self, targets: Sequence[Target], starts: Sequence[trial_import.Start | None]
    ) -> list[Side]:
        given = {_key(t): (t, start) for t, start in zip(targets, starts, strict=True)}
        running = {key: in_background(partial(self._side, *each)) for key, each in given.items()}
        futures.wait(running.values())
        return [running[_key(target)].result() for target in targets]


def prepare(resolver: Resolver, target: Target) -> Side:
    return Preparer(resolver).side(target)
