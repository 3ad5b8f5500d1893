"""Preparing a target for measurement, and checking that it imports the intended files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.text import code, some
from ..base.threads import in_background
from ..workers.launcher import DEFAULT_TIMEOUT_S, Launcher
from ..workers.worker import Worker, WorkerError
from .builds.finder import Found
from .installation import build_id, locate
from .native import native_changes
from .overlay import create_overlay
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
        side = self._sides.get(key := (target.id, target.name))
        # In a very long run, the overlay may have been pruned from the cache since its last use.
        if side is None or not all(map(Path.exists, side.launcher.pinned.values())):
            side = self._sides[key] = prepare(self.resolver, target)
        self.resolver.check_not_rebuilt(side.provenance)
        for overlay in side.launcher.pinned.values():
            overlay.touch()
        return side

    def sides(self, *targets: Target) -> list[Side]:
        """Prepare the targets in parallel, after building any that need it, one at a time."""
        self.resolver.build_missing(*targets)
        running = [in_background(partial(self.side, target)) for target in targets]
        return [each.result() for each in running]


def prepare(resolver: Resolver, target: Target) -> Side:
    package, checkout = resolver.package, resolver.checkout
    if not locate(target.python, "torch").folders:
        raise InputError(f"torch is not installed for {code(target.python)}. Install it there.")
    found = resolver.binaries(target)
    launcher = Launcher(target.python, package=package, cases_file=resolver.cases_file)
    if checkout and found:
        overlay = create_overlay(checkout, *resolver.tree(target), found.installation)
        launcher = replace(launcher, pinned={package: overlay})

    with Worker(launcher) as worker:
        try:
            loaded = worker.ask("load", package=package)
        except WorkerError as error:
            if found and found.binaries and found.binaries.origin == "none":
                cause = f"{code(package)} fails to import at {code(target.name)}: {code(error)}."
                resolver.builds.require_own([resolver.revision(target)], cause)
            raise _import_error(target, package, found, error) from error
        if found:
            _check_imports(target, loaded["files"], launcher.pinned[package] / package)
            resolver.builds.check_loaded(target.name, found, worker.ask("libraries"))
        try:
            cases = worker.ask("cases", with_own=False)
            build_flags, devices = worker.ask("build_flags"), worker.ask("devices")
        except WorkerError as error:
            raise InputError(
                f"The suite does not load on {code(target.name)}, which has torch "
                f"{code(loaded['torch'])} on Python {loaded['python']}: {code(error)}."
            ) from error
        if resolver.cases_file:
            cases = _with_own_cases(worker, target, resolver.cases_file)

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
    return Side(launcher, provenance, {case["id"]: CaseInfo(**case) for case in cases})


def _with_own_cases(worker: Worker, target: Target, file: Path) -> Any:
    try:
        return worker.ask("cases", with_own=True)
    except WorkerError as error:
        on = "" if target.kind == "installed" else f" on {code(target.name)}"
        message = f"The cases file {code(file.name)} does not load{on}: {code(error)}."
        raise InputError(message) from error


def _import_error(
    target: Target, package: str, found: Found | None, cause: WorkerError
) -> InputError:
    what = "torch" if package == "torch" else f"torch or {code(package)}"
    if found is None:
        return InputError(f"{what} fails to import in {code(target.python)}: {code(cause)}.")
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


def _check_imports(target: Target, files: dict[str, str], package_dir: Path) -> None:
    """Check that the package came from the overlay, whose content ``create_overlay`` verified."""
    outside = sorted(file for file in files.values() if not Path(file).is_relative_to(package_dir))
    if outside or package_dir.name not in files:
        raise InputError(
            f"Cannot measure {code(target.name)}: {code(package_dir.name)} was imported "
            f"from {some(outside) or 'somewhere unknown'}, not from the commit. Look for a `.pth` "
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
