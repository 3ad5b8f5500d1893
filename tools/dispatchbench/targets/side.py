"""Preparing a target for measurement, and checking that it imports the intended files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code, some
from ..base.threads import in_background
from ..child.launch import NOT_FROM_THE_COMMIT
from ..workers.launcher import DEFAULT_TIMEOUT_S, Launcher
from ..workers.worker import Worker, WorkerError
from .builds.finder import Found
from .installation import Installation, build_id, locate
from .native import native_changes
from .overlay import create_overlay
from .packages import library_packages, top_level_names
from .provenance import Provenance
from .resolve import Resolver, Target


@dataclass(frozen=True)
class CaseInfo:
    id: str
    expression: str
    plain_id: str
    skip_reason: str | None
    default: bool = True
    device: str = "cpu"
    executor: str = "eager"
    process: str = "eager"
    """Cases may share a process only if they have the same value here."""

    @property
    def needs_cases_file(self) -> bool:
        return self.process.startswith("own ")

    def preparing_s(self, timeout_s: float) -> float:
        """Return the timeout for preparing this case. No heartbeat is sent while compiling."""
        return timeout_s if self.executor == "eager" else max(timeout_s, DEFAULT_TIMEOUT_S)


@dataclass(frozen=True)
class Side:
    launcher: Launcher
    provenance: Provenance
    cases: dict[str, CaseInfo]
    prefixes: Mapping[str, str] = field(default_factory=dict)
    """The folder in the repository of each package that the overlay holds."""
    cases_error: str | None = None
    """Why the cases file does not load here. ``cases`` then has only the built-in ones."""

    def loaded_paths(self, files: Iterable[str]) -> dict[str, str]:
        """Map the path that each of the repository's files is imported from to its own path."""
        return {
            str(self.launcher.pinned[package] / package / file.removeprefix(prefix)): file
            for file in files
            for package, prefix in self.prefixes.items()
            if file.startswith(prefix)
        }

    def process_groups(self, cases: Iterable[str]) -> dict[str, str]:
        """Map each case to the group that it may share a process with, sorted by group."""
        groups = {case: self.cases[case].process for case in cases}
        return dict(sorted(groups.items(), key=lambda item: item[1]))


class Preparer:
    """Prepares each target once."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._sides: dict[tuple[str, str], Side] = {}

    def side(self, target: Target) -> Side:
        return _with_all_cases(self._side(target))

    def _side(self, target: Target) -> Side:
        side = self._sides.get(key := (target.id, target.name))
        # In a very long run, the overlay may have been pruned from the cache since its last use.
        if side is None or not all(map(Path.exists, side.launcher.pinned.values())):
            side = self._sides[key] = _prepare(self.resolver, target)
        self.resolver.check_not_rebuilt(side.provenance)
        for overlay in side.launcher.pinned.values():
            overlay.touch()
        return side

    def sides(self, *targets: Target) -> list[Side]:
        """Prepare the targets in parallel, after building any that need it, one at a time."""
        return list(map(_with_all_cases, self._in_parallel(targets)))

    def pair(self, base: Target, head: Target) -> tuple[Side, Side]:
        """Prepare both sides. A cases file that only the head breaks is a result, not an error."""
        old, new = self._in_parallel((base, head))
        return _with_all_cases(old), new

    def _in_parallel(self, targets: tuple[Target, ...]) -> list[Side]:
        self.resolver.build_missing(*targets)
        running = [in_background(partial(self._side, target)) for target in targets]
        return [each.result() for each in running]


def prepare(resolver: Resolver, target: Target) -> Side:
    return _with_all_cases(_prepare(resolver, target))


def _with_all_cases(side: Side) -> Side:
    if side.cases_error is None:
        return side
    name, provenance = Path(side.provenance.cases_file or "").name, side.provenance
    on = "" if provenance.kind == "installed" else f" on {code(provenance.name)}"
    raise InputError(f"The cases file {code(name)} does not load{on}: {code(side.cases_error)}.")


def _prepare(resolver: Resolver, target: Target) -> Side:
    package, checkout = resolver.package, resolver.checkout
    if not locate(target.python, "torch").folders:
        raise InputError(f"torch is not installed for {code(target.python)}. Install it there.")
    found = resolver.binaries(target)
    launcher = Launcher(target.python, package=package, cases_file=resolver.cases_file)
    prefixes, cases_error = {}, None
    if checkout and found:
        tree, prefix = resolver.tree(target)
        prefixes = library_packages(tree, package)
        siblings = [
            (folder, _installation(target, name, checkout.root / folder))
            for name, folder in prefixes.items()
            if name != package
        ]
        overlay = create_overlay(checkout, tree, prefix, found.installation, siblings)
        tracked = top_level_names([*tree, *checkout.tracked_now(".")])
        pinned = dict.fromkeys(prefixes, overlay)
        launcher = replace(launcher, pinned=pinned, checkout=checkout.root, tracked=tracked)

    with Worker(launcher) as worker:
        try:
            loaded = worker.ask("load", package=package, siblings=list(prefixes))
        except WorkerError as error:
            if found and found.binaries and found.binaries.origin == "none":
                cause = f"{code(package)} fails to import at {code(target.name)}: {code(error)}."
                resolver.builds.require_own([resolver.revision(target)], cause)
            raise _import_error(target, package, found, error) from error
        if found:
            _check_imports(target, loaded["files"], launcher.pinned[package], package)
            resolver.builds.check_loaded(target.name, found, worker.ask("libraries"))
        try:
            cases = worker.ask("cases", with_own=False)
            build_flags, devices = worker.ask("build_flags"), worker.ask("devices")
        except WorkerError as error:
            raise InputError(
                f"The suite does not load on {code(target.name)}, which has torch "
                f"{code(loaded['torch'])} on Python {loaded['python']}: {code(error)}."
            ) from error
        try:
            cases = worker.ask("cases", with_own=True) if resolver.cases_file else cases
        except WorkerError as error:
            cases_error = str(error)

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
        build_flags=build_flags,
        cases_file=str(resolver.cases_file) if resolver.cases_file else None,
        **devices,
        **{key: value for key, value in loaded.items() if key != "files"},
    )
    infos = {case["id"]: CaseInfo(**case) for case in cases}
    return Side(launcher, provenance, infos, prefixes, cases_error)


def _installation(target: Target, package: str, in_checkout: Path) -> Installation:
    """Find a sibling package's build products. If it is not installed, they are in the checkout."""
    installed = locate(target.python, package)
    if installed.folders or not in_checkout.is_dir():
        return installed
    return Installation(package, None, (in_checkout,))


def _import_error(
    target: Target, package: str, found: Found | None, cause: WorkerError
) -> InputError:
    what = "torch" if package == "torch" else f"torch or {code(package)}"
    if found is None:
        return InputError(f"{what} fails to import in {code(target.python)}: {code(cause)}.")
    module, foreign, place = str(cause).partition(f" {NOT_FROM_THE_COMMIT} ")
    if foreign:
        return InputError(
            f"Cannot measure {code(target.name)}: {code(module)}{foreign}{code(place)}. Move it "
            "into a top-level package with an `__init__.py`. Only those are taken from the commit, "
            "except for tests, benchmarks, examples and docs."
        )
    advice = "the installed binaries are incompatible with it: install a build of its base"
    if found.binaries and found.binaries.snapshot:
        advice = (
            "its binaries need a file from outside the package, which the snapshot "
            f"{code(found.binaries.snapshot)} does not hold"
        )
    return InputError(
        f"{what} fails to import at {code(target.name)}: {code(cause)}. If the commit is not "
        f"broken, {advice}."
    )


def _check_imports(target: Target, files: dict[str, str], overlay: Path, package: str) -> None:
    """Check that the packages came from the overlay, whose content ``create_overlay`` verified."""
    outside = {name: file for name, file in files.items() if not Path(file).is_relative_to(overlay)}
    if outside or package not in files:
        name = min(outside, default=package).partition(".")[0]
        places = some(sorted(outside.values())) or "somewhere unknown"
        raise InputError(
            f"Cannot measure {code(target.name)}: {code(name)} was imported "
            f"from {places}, not from the commit. Look for a `.pth` "
            "file or a `sitecustomize` that imports it when Python starts."
        )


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
