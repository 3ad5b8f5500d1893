"""A side: a target that is proven to import its own code, together with its cases."""

import contextlib
import threading
import uuid
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code
from ..measured.file_watch import OWN_FOLDER
from ..measured.replies import ListedCase, StatementTrial
from ..workers.launcher import DEFAULT_TIMEOUT_S, Launcher, Repository
from ..workers.worker import Worker
from . import found_types, gpu, trial_import
from .builds.finder import Found
from .found_types import FoundType, TypeFilter
from .installation import Installation, build_id, locate
from .native import native_changes
from .overlay import create_overlay
from .packages import import_root, import_roots, library_packages, top_level_names
from .provenance import Provenance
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


def checked_launcher(resolver: Resolver, target: Target) -> tuple[Launcher, Provenance]:
    """Prepare a target to run a script of the user's. Its cases are neither found nor tried."""
    with contextlib.ExitStack() as stack:
        side, *_ = imported_side(resolver, target, stack)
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


def with_all_cases(side: Side) -> Side:
    name, provenance = Path(side.provenance.cases_file or "").name, side.provenance
    on = "" if provenance.kind == "installed" else f" on {code(provenance.name)}"
    if side.cases_error:
        what = f"The cases file {code(name)} does" if name else "The cases do"
        raise InputError(f"{what} not load{on}: {code(side.cases_error)}.")
    for case, trial in side.statements.items():
        if isinstance(trial, str):
            raise InputError(f"Cannot time {code(side.cases[case].expression)}{on}: {code(trial)}.")
    return side


def require_torch(python: Path) -> None:
    if not locate(python, "torch").folders:
        raise InputError(f"torch is not installed for {code(python)}. Install it there.")


def launcher_of(resolver: Resolver, target: Target) -> Launcher:
    """Create the target's overlay, if it needs one."""
    package, checkout = resolver.package, resolver.checkout
    require_torch(target.python)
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


def imported_side(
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


def with_listing(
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
