"""The trial import: checking that a side imports the intended files, and listing its cases."""

import contextlib
import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.storage import cache_dir, write_text
from ..base.text import code, some
from ..measured import requests
from ..measured.errors import ForeignImport
from ..measured.pinning import is_within
from ..measured.replies import ListedCase, Search, StatementTrial
from ..workers.ancestor import Ancestor
from ..workers.launcher import Launcher
from ..workers.worker import Worker, WorkerError
from .builds.finder import Found
from .found_types import TypeFilter
from .installation import is_binary
from .resolve import Resolver, Target


@dataclass
class Listing:
    launcher: Launcher
    """Starts processes that have these cases."""
    cases: list[ListedCase] = field(default_factory=list)
    cases_error: str | None = None
    found: dict[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    """By source, the rows that its search gave."""
    statements: dict[str, StatementTrial | str] = field(default_factory=dict)
    """By case id, each statement's trial or its error."""


@dataclass(frozen=True)
class Start:
    """How a side is imported, so that it is as like another side as it can be."""

    ancestor: Ancestor | None = None
    heap_seed: int | None = None
    cores: Sequence[int] = ()
    batch: object = None
    """The sides that are imported at the same time have the same object here."""

    def worker(self, launcher: Launcher) -> Worker:
        with contextlib.suppress(WorkerError):
            if self.ancestor:
                return self.ancestor.worker(launcher)
        return Worker(launcher.single_threaded())


def load(
    worker: Worker,
    start: Start,
    launcher: Launcher,
    resolver: Resolver,
    target: Target,
    found: Found | None,
) -> tuple[dict[str, Any], float]:
    """Return the fields of ``Provenance`` that only the process knows, and the import's ns."""
    package = resolver.package
    try:
        # PyTorch also ships as a wheel, so its import cannot need the rest of its repository.
        if package != "torch":
            worker.ask(requests.watch_files())
        import_ns = worker.ask(requests.load(package, start.heap_seed, start.cores))
        imported = worker.ask(requests.imported([package, *launcher.pinned]))
    except WorkerError as error:
        unbuilt = found and found.binaries and found.binaries.origin == "none"
        if unbuilt and not _missing_dependency(error, launcher):
            cause = f"{code(package)} fails to import at {code(target.name)}: {code(error)}."
            resolver.builds.require_own([resolver.revision(target)], cause)
        raise _import_error(target, launcher, found, error) from error
    versions = imported.versions
    if found and launcher.repository:
        _check_imports(target, imported.files, launcher.repository.overlay, package)
        resolver.builds.check_loaded(target.name, found, imported.libraries)
    try:
        build_flags, gpu = worker.ask(requests.describe_build())
    except WorkerError as error:
        raise InputError(
            f"The suite does not load on {code(target.name)}, which has torch "
            f"{code(versions.torch)} on Python {versions.python}: {code(error)}."
        ) from error
    return {**vars(versions), **vars(gpu), "build_flags": build_flags}, import_ns


def list_cases(
    worker: Worker, launcher: Launcher, resolver: Resolver, target: Target, types: TypeFilter
) -> Listing:
    folder = str(resolver.typed_in.absolute())
    statements = [{**asdict(each), "folder": folder} for each in resolver.statements]
    own: dict[str, Any] = {"statements": statements, "built_in": not resolver.package_was_found}
    own["packages"] = [*launcher.pinned] or [resolver.package]
    own["wanted_types"] = asdict(types)
    listing = Listing(launcher)
    try:
        offers = worker.ask(requests.use_settings(own))
        listing.cases = worker.ask(requests.list_cases(only_built_in=True))
    except WorkerError as error:
        raise InputError(
            f"The suite does not load on {code(target.name)}: {code(error)}."
        ) from error
    for source, search in offers.items():
        if search:
            listing.found[source] = rows = _search(worker, source, search, target)
            own[search.setting] = stored([row for row in rows if not row.get("error")])
    if len(offers) > 1:
        try:
            worker.ask(requests.use_settings(own))
            listing.cases = worker.ask(requests.list_cases(only_built_in=False))
        except WorkerError as error:
            listing.cases_error = str(error)
    for case in listing.cases:
        if case.needs_trial and not case.skip_reason:
            listing.statements[case.id] = _try(worker, case.id, resolver)
    trials = listing.statements.items()
    own["call_ns"] = {case: trial.call_ns for case, trial in trials if not isinstance(trial, str)}
    if trials and worker.alive:
        worker.ask(requests.use_settings(own))
    listing.launcher = replace(launcher, own_cases=own)
    return listing


def _search(
    worker: Worker, source: str, search: Search, target: Target
) -> Sequence[Mapping[str, Any]]:
    try:
        return worker.ask(requests.search(source))
    except WorkerError as error:
        raise InputError(
            f"The search for {search.subject} failed at {code(target.name)}: {code(error)}. "
            f"{search.remedy}"
        ) from error


def stored(rows: Collection[object]) -> str | None:
    """Store what a search found in the cache, because a command line cannot hold it all."""
    if not rows:
        return None
    text = json.dumps(rows)
    file = cache_dir() / "found" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
    write_text(file, text)
    return str(file)


def _try(worker: Worker, case: str, resolver: Resolver) -> StatementTrial | str:
    timeout_s = resolver.timeout_s
    try:
        return worker.ask(requests.try_case(case, timeout_s, max(len(resolver.statements), 1)))
    except WorkerError as error:
        hung = f"a call took over {timeout_s:g} s, which is the limit that --timeout sets"
        return hung if error.timed_out else str(error)


def _missing_dependency(cause: WorkerError, launcher: Launcher) -> str | None:
    module = (cause.raised and cause.raised.missing_module) or ""
    # What a namespace lacks belongs to another distribution.
    namespaces = {name.partition(".")[0] for name in launcher.pinned if "." in name}
    tracked = launcher.repository.tracked.keys() - namespaces if launcher.repository else ()
    return None if is_within(module, [launcher.package, *launcher.pinned, *tracked]) else module


def _import_error(
    target: Target, launcher: Launcher, found: Found | None, cause: WorkerError
) -> InputError:
    package = launcher.package
    what = "torch" if package == "torch" else f"torch or {code(package)}"
    if module := _missing_dependency(cause, launcher):
        return InputError(
            f"{code(package)} fails to import at {code(target.name)}, because it needs the module "
            f"{code(module)}. Install the package that provides it for {code(target.python)}."
        )
    if found is None:
        return InputError(f"{what} fails to import in {code(target.python)}: {code(cause)}.")
    if foreign := cause.raised and cause.raised.foreign_import:
        return InputError(
            f"Cannot measure {code(target.name)}: {ForeignImport.text(*map(code, foreign))}. "
            "Move it into a package with an `__init__.py`. Only those are imported from the "
            "commit, except for tests, benchmarks, examples and docs."
        )
    failure = f"{what} fails to import at {code(target.name)}: {code(cause)}."
    if package != "torch" and not any(map(is_binary, found.installation.files)):
        return InputError(failure)
    advice = "the installed binaries are incompatible with it: install a build of its base"
    if found.binaries and found.binaries.snapshot:
        advice = (
            "its binaries need a file from outside the package, which the snapshot "
            f"{code(found.binaries.snapshot)} does not hold"
        )
    return InputError(f"{failure} If the commit is not broken, {advice}.")


def _check_imports(target: Target, files: dict[str, str], overlay: Path, package: str) -> None:
    """Check that the packages came from the overlay, whose content ``create_overlay`` verified."""
    outside = {name: file for name, file in files.items() if not Path(file).is_relative_to(overlay)}
    if outside or package not in files:
        name = min(outside, default=package)
        places = some(sorted(outside.values())) or "somewhere unknown"
        raise InputError(
            f"Cannot measure {code(target.name)}: {code(name)} was imported "
            f"from {places}, not from the commit. Look for a `.pth` "
            "file or a `sitecustomize` that imports it when Python starts."
        )
