"""Preparing a target for measurement."""

import contextlib
import random
import sys
import threading
import uuid
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from concurrent import futures
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code
from ..base.threads import in_background
from ..measured import requests
from ..measured.file_watch import OWN_FOLDER
from ..measured.forks import allowed_cores
from ..measured.programs.model import Spot
from ..measured.replies import ListedCase, StatementTrial
from ..workers.ancestor import Ancestor, SharedImports
from ..workers.launcher import DEFAULT_TIMEOUT_S, Launcher, Repository
from ..workers.pair import Pair
from ..workers.worker import Worker, WorkerError
from . import found_types, gpu, trial_import
from .builds.finder import Found
from .found_types import FoundType, TypeFilter
from .installation import Installation, build_id, locate
from .native import native_changes
from .overlay import create_overlay
from .packages import import_root, import_roots, library_packages, top_level_names
from .provenance import Provenance, same_binaries
from .resolve import Resolver, Target
from .scratch_copies import ScratchCopies
from .statements import drift_notice
from .versions import distributions

# Blocks that suit the slower side would have too few calls for a side this many times as fast.
_MANY_TIMES = 10
_SOLE_CONTEXT = threading.Lock()


@dataclass(frozen=True)
class CaseInfo(ListedCase):
    call_ns: float | None = None
    """The rough time of a call. Only a case that needs a trial has one."""
    faster_side: tuple[str, float] | None = None
    """In a pair, the side on which a statement is many times as fast, and its time there."""
    renewal_ns: float = 0.0
    """The rough time of the untimed work that makes each call's inputs."""
    program: str | None = None
    """The file of the test or the benchmark that it comes from."""
    faint: frozenset[str] = frozenset()
    """The changed functions that it runs, but for too small a share of its time to measure."""

    @property
    def shared_process(self) -> str:
        """The group for a user of processes that is done with each case before the next."""
        return "own programs" if self.is_in_program else self.process

    @property
    def is_prepared_once(self) -> bool:
        """Whether its pairs can share one preparation, because each repeat makes new operands."""
        has_setup = self.needs_trial or self.is_in_program
        return (self.device, self.executor) == ("cpu", "eager") and not has_setup

    @property
    def is_typed(self) -> bool:
        """Whether it is a statement of the user's that can run in a fork."""
        return self.needs_trial and self.device == "cpu"

    @property
    def family(self) -> Hashable:
        """The pairs of the cases of one family can be forked from the same processes."""
        return self.process if self.is_prepared_once else (self.program,)

    @property
    def may_host_programs(self) -> bool:
        return self.device == "cpu" and self.process in ("eager", "own eager")

    @property
    def needs_cases_file(self) -> bool:
        return self.process.startswith("own ")

    def preparing_s(self, timeout_s: float) -> float:
        """Return the timeout for preparing this case. No heartbeat is sent while compiling."""
        is_quick = self.executor == "eager" and self.call_ns is None
        return timeout_s if is_quick else max(timeout_s, DEFAULT_TIMEOUT_S)


@dataclass(frozen=True)
class Side:
    launcher: Launcher
    provenance: Provenance
    cases: dict[str, CaseInfo]
    cases_error: str | None = None
    """Why the cases file does not load here. ``cases`` then has only the built-in ones."""
    statements: Mapping[str, StatementTrial | str] = field(default_factory=dict)
    """By case id, the trial or the error of each statement, whether typed or found in a test."""
    scratch: ScratchCopies | None = field(default=None, compare=False)
    """This keeps the copies of the tests that the side's cases run."""

    def why_missing(self, case: str) -> str:
        types = self.provenance.types
        found = None if types is None else found_types.why_missing(case, types)
        return self.cases_error or found or "no such case"

    def drift_notices(self, cases: Iterable[str]) -> dict[str, Notice]:
        return {
            case: drift_notice(self.cases[case].expression, trial)
            for case in cases
            if isinstance(trial := self.statements.get(case), StatementTrial) and trial.drifts
        }

    def loaded_paths(self, files: Iterable[str]) -> dict[str, str]:
        """Map the path that each of the repository's files is imported from to its own path."""
        repository = self.launcher.repository
        return {str(repository.overlay / file): file for file in files} if repository else {}

    def files_read(self) -> set[str]:
        """Return the repository's files that the trial import and the inspections have read."""
        return self.launcher.repository.files_read() if self.launcher.repository else set()

    def process_groups(self, cases: Iterable[str]) -> dict[str, str]:
        """Map each case to the group that it may share a process with, sorted by group."""
        groups = {case: self.cases[case].process for case in cases}
        return dict(sorted(groups.items(), key=lambda item: item[1]))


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
        return _with_all_cases(self._side(target))

    def to_time(self, target: Target) -> Side:
        """Prepare one side, and keep its process for ``timing_worker``."""
        return _with_all_cases(self._side(target, trial_import.Start()))

    def timing_worker(self, side: Side) -> AbstractContextManager[Worker]:
        """A library's trial import has a file watch, so it needs a new process."""
        worker = None if side.launcher.is_library else self.idle_worker(side)
        return contextlib.nullcontext(worker) if worker else Worker(side.launcher)

    def _side(self, target: Target, start: trial_import.Start | None = None) -> Side:
        """With ``start``, the process is kept."""
        side = self._sides.get(key := (target.id, target.name))
        # In a very long run, the overlay may have been pruned from the cache since its last use.
        if side is None or not all(map(Path.exists, side.launcher.pinned.values())):
            idle = self._idle
            with contextlib.ExitStack() as stack:
                side, worker, import_ns = _imported(self.resolver, target, stack, start)
                side = _with_listing(self.resolver, target, side, worker, self.types)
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
        return list(map(_with_all_cases, self._in_parallel(targets, [None] * len(targets))))

    def pair(
        self, base: Target, head: Target, upcoming: Sequence[Target] = ()
    ) -> tuple[Side, Side]:
        """Prepare both sides. A cases file that only the head breaks is a result, not an error.

        If one of them is already prepared, the next of the ``upcoming`` targets takes its core.
        """
        self.resolver.build_missing(base, head)
        starts = self._starts(base, head)
        ahead = [
            t for t in upcoming if (t.id, t.name) not in self._sides and t.overlaid and t != head
        ]
        has_room = (base.id, base.name) in self._sides and (head.id, head.name) not in self._sides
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
        return sized_alike(_with_all_cases(old), new)

    def idle_worker(self, side: Side) -> Worker | None:
        """Return the process of the side's trial import, for work that is done in its forks."""
        idle = self._idle.get((side.provenance.id, side.provenance.name))
        with contextlib.suppress(WorkerError):
            if idle and idle.worker.alive and idle.worker.ask(requests.is_untouched()):
                idle.worker.ask(requests.use_settings(side.launcher.own_cases))
                return idle.worker
        return None

    def for_timing(self, base: Side, head: Side, upcoming: Sequence[Target] = ()) -> TrialImport:
        """End the processes that neither the timing nor a later comparison can use.

        They may have threads that would disturb the timing, or a context on the GPU.
        """
        keys = [(side.provenance.id, side.provenance.name) for side in (base, head)]
        usable = [
            self._idle[key] for key, s in zip(keys, (base, head), strict=True) if self._can_fork(s)
        ]
        trial = TrialImport(None if self.resolver.package == "torch" else self._ancestor)
        if len(usable) == len(set(keys)) == 2 and self.resolver.package == "torch":
            old, new = usable
            if (
                old.start.ancestor
                and old.start.ancestor is new.start.ancestor
                and same_binaries(base.provenance, head.provenance)
            ):
                pair = Pair({"base": old.worker, "head": new.worker}, random.Random())
                times_ns = old.import_ns, new.import_ns
                together = old.start.batch is new.start.batch
                trial = TrialImport(None, pair, times_ns if together else None, self._shared)
        wanted = {(target.id, target.name) for target in upcoming} | {*keys * bool(trial.pair)}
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
        self._end_idle(but={(target.id, target.name) for target in keep})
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
        binaries = trial_import.common_binaries(self.resolver, targets)
        return SharedImports(binaries=binaries) if binaries else None

    def _starts(self, *targets: Target) -> list[trial_import.Start]:
        """The ancestor loads what the targets share while their overlays are made."""
        resolver, is_library = self.resolver, self.resolver.package != "torch"
        are_overlaid = all(target.overlaid for target in targets)
        if are_overlaid:
            _require_torch(python := targets[0].python)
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
        given = dict(
            zip(((t.id, t.name) for t in targets), zip(targets, starts, strict=True), strict=True)
        )
        running = {key: in_background(partial(self._side, *each)) for key, each in given.items()}
        futures.wait(running.values())
        return [running[target.id, target.name].result() for target in targets]


def prepare(resolver: Resolver, target: Target) -> Side:
    return Preparer(resolver).side(target)


def checked_launcher(resolver: Resolver, target: Target) -> tuple[Launcher, Provenance]:
    """Prepare a target to run a script of the user's. Its cases are neither found nor tried."""
    with contextlib.ExitStack() as stack:
        side, *_ = _imported(resolver, target, stack)
    return side.launcher, side.provenance


def sized_alike(base: Side, head: Side) -> tuple[Side, Side]:
    """Give each statement the slower side's rough time, so that both sides make the same calls."""
    both = [side.cases[case] for side in (base, head) for case in side.statements]
    slower = {case.id: case.call_ns for case in sorted(both, key=lambda c: c.call_ns or 0)}
    faster = {
        case: (name, own_ns)
        for name, side in (("base", base), ("head", head))
        for case in side.statements
        if (own_ns := side.cases[case].call_ns) and _MANY_TIMES * own_ns < (slower[case] or 0)
    }

    def resized(side: Side) -> Side:
        cases = {
            i: replace(c, call_ns=slower.get(i), faster_side=faster.get(i))
            for i, c in side.cases.items()
        }
        launcher = replace(side.launcher, own_cases={**side.launcher.own_cases, "call_ns": slower})
        return replace(side, launcher=launcher, cases=cases)

    return (resized(base), resized(head)) if slower else (base, head)


def _with_all_cases(side: Side) -> Side:
    name, provenance = Path(side.provenance.cases_file or "").name, side.provenance
    on = "" if provenance.kind == "installed" else f" on {code(provenance.name)}"
    if side.cases_error:
        what = f"The cases file {code(name)} does" if name else "The cases do"
        raise InputError(f"{what} not load{on}: {code(side.cases_error)}.")
    for case, trial in side.statements.items():
        if isinstance(trial, str):
            raise InputError(f"Cannot time {code(side.cases[case].expression)}{on}: {code(trial)}.")
    return side


def _require_torch(python: Path) -> None:
    if not locate(python, "torch").folders:
        raise InputError(f"torch is not installed for {code(python)}. Install it there.")


def launcher_of(resolver: Resolver, target: Target) -> Launcher:
    """Create the target's overlay, if it needs one."""
    package, checkout = resolver.package, resolver.checkout
    _require_torch(target.python)
    found = resolver.binaries(target)
    launcher = Launcher(target.python, package=package, cases_file=resolver.cases_file)
    if not (checkout and found):
        return launcher
    revision = resolver.revision(target)
    tree, prefix = revision.tree, revision.prefix
    prefixes = library_packages(tree, package)
    installed = locate.all(target.python, prefixes)
    siblings = [
        (folder, _installation(installed[name], checkout.root / folder))
        for name, folder in prefixes.items()
        if name != package
    ]
    overlay = create_overlay(checkout, tree, prefix, found.installation, siblings)
    roots = import_roots(prefixes)
    repository = Repository(
        checkout.root,
        overlay,
        [checkout.root / root for root in roots],
        top_level_names(checkout.tracked_now(".").union(tree), roots),
        {} if package == "torch" else distributions(checkout, tree, prefixes),
        # Another run may use the same overlay, for other cases.
        read_log=overlay / OWN_FOLDER / f"read-{uuid.uuid4().hex}",
    )
    pinned = {name: overlay / import_root(name, folder) for name, folder in prefixes.items()}
    return replace(launcher, pinned=pinned, repository=repository)


def _imported(
    resolver: Resolver,
    target: Target,
    stack: contextlib.ExitStack,
    start: trial_import.Start | None = None,
) -> tuple[Side, Worker, float]:
    """Return the side without its cases, the process that has imported it, and the ns that took."""
    package, checkout = resolver.package, resolver.checkout
    launcher, found = launcher_of(resolver, target), resolver.binaries(target)
    start = start or trial_import.Start()
    worker = stack.enter_context(start.worker(launcher))
    loaded, import_ns = trial_import.load(worker, start, launcher, resolver, target, found)
    provenance = Provenance(
        name=target.name,
        id=target.id,
        kind=target.kind,
        package=package,
        repo=str(checkout.root) if checkout and target.overlaid else None,
        executable=str(target.python),
        build_id=build_id(target.python, package, found.build_id if found else None),
        native_mismatch=_native_mismatch(resolver, target, found, loaded["torch_commit"]),
        binaries=found.binaries if found else None,
        shadowed=bool(found and resolver.builds.is_shadowed(found)),
        cases_file=str(resolver.cases_file) if resolver.cases_file else None,
        package_was_found=resolver.package_was_found,
        statements=resolver.statements,
        **loaded,
    )
    return Side(launcher, provenance, {}), worker, import_ns


def _with_listing(
    resolver: Resolver, target: Target, side: Side, worker: Worker, wanted: TypeFilter
) -> Side:
    # Listing tries out statements and a library's types, on the GPU too.
    with contextlib.nullcontext() if gpu.has_room_for(side.provenance, 2) else _SOLE_CONTEXT:
        listing = trial_import.list_cases(worker, side.launcher, resolver, target, wanted)
    infos = {case.id: CaseInfo(**vars(case)) for case in listing.cases}
    waiting = (case.id for case in infos.values() if case.synchronizes and not case.skip_reason)
    types = msgspec.convert(listing.found.get("found_types"), tuple[FoundType, ...] | None)
    provenance = replace(side.provenance, types=types, waits_for_gpu=tuple(waiting))
    for case, trial in listing.statements.items():
        if isinstance(trial, str):
            infos[case] = replace(infos[case], skip_reason=trial)
        else:
            infos[case] = replace(infos[case], call_ns=trial.call_ns)
    details = listing.cases_error, listing.statements
    return Side(listing.launcher, provenance, infos, *details)


def _installation(installed: Installation, in_checkout: Path) -> Installation:
    """Find a sibling package's build products. If it is not installed, they are in the checkout."""
    if installed.folders or not in_checkout.is_dir():
        return installed
    return Installation(installed.package, None, (in_checkout,))


def _native_mismatch(
    resolver: Resolver, target: Target, found: Found | None, torch_commit: str | None
) -> tuple[str, ...] | None:
    if found is None or found.mismatch is not None:
        return found.mismatch if found else ()
    checkout = resolver.checkout
    assert checkout is not None
    # Without a working tree, only the imported torch can say which commit it was built from.
    named = torch_commit if resolver.package == "torch" else None
    if not (built_from := named and checkout.find_commit(named)):
        return None
    trees = checkout.tree(built_from), resolver.revision(target).tree
    return tuple(native_changes(*trees, "torch", checkout))
