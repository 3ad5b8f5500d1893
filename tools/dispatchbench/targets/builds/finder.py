"""Finding a side's binaries: the current build, a snapshot, a new build, or borrowed ones."""

from __future__ import annotations

import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ...base.errors import InputError
from ...base.storage import cache_dir
from ...base.text import code, count, some
from ...render.progress import progress
from ..git.checkout import Checkout, Tree
from ..installation import Installation, is_binary, locate, same_content
from ..native import Sources, native_changes, native_id
from ..provenance import Binaries
from . import builder, snapshots, steps
from .current import CurrentBuild, is_inside
from .snapshots import DamagedSnapshotError, Manifest, Snapshot
from .store import store_dir

# A package may bring a copy of one of these runtimes, which another package has already loaded.
_LIBRARY = re.compile(
    r"lib(?![gi]?omp|gfortran|quadmath|stdc|gcc|mkl|tbb|openblas|nccl"
    r"|cu(da|blas|dnn|fft|file|pti|rand|solver|sparse)|nv(rtc|JitLink|ToolsExt|shmem))"
)


@dataclass(frozen=True)
class Revision:
    """The files of a commit or of `WORKTREE`."""

    name: str
    commit: str
    tree: Tree
    prefix: str
    sources: Sources


@dataclass(frozen=True)
class Found:
    installation: Installation
    build_id: str
    binaries: Binaries | None
    """None if the package has nothing to build."""
    mismatch: tuple[str, ...] | None = ()
    """The native sources that differ from those of the binaries. None if that is unknown."""
    options: Callable[[], Mapping[str, str]] = field(default=dict, compare=False)
    """Reads the options that the binaries were built with."""


class Finder:
    def __init__(
        self, checkout: Checkout, package: str, working: Callable[[], Revision | None]
    ) -> None:
        self.command: str | None = None
        """The user's build command. Nothing is ever built without one."""
        self.borrows_local_build = True
        self._checkout, self._package, self._working = checkout, package, working
        self._own: dict[str, Found] = {}
        self._damage: dict[str, str] = {}

    @cached_property
    def current(self) -> CurrentBuild | None:
        """None if there is no working tree with the package, as in a bare repository."""
        if (working := self._working()) is None:
            return None
        return CurrentBuild(self._checkout, self._package, working.tree, working.prefix)

    def require_own(self, revisions: list[Revision], cause: str, other_ways: str = "") -> None:
        """Raise an error, with the steps to take, unless each revision has or can get binaries."""
        for revision in revisions:
            if not revision.sources:
                self._own[self.id_of(revision)] = self._without_binaries()
        missing = [revision for revision in revisions if self._find_own(revision) is None]
        if missing and not self.command:
            damage = [self._damage[key] for r in missing if (key := self.id_of(r)) in self._damage]
            lacking = [steps.Lacking(r.name, r.commit, r.sources) for r in missing]
            advice = steps.explain(self._checkout, self._package, self.current, lacking)
            raise InputError(" ".join([cause, *damage, advice + other_ways]))

    def binaries(self, revision: Revision) -> Found:
        """Return the revision's own binaries, building them if need be, or else borrowed ones."""
        if own := self._find_own(revision):
            return own
        current, key = self.current, self.id_of(revision)
        if revision.sources and self.command:
            wanted = self._manifest(revision.commit, revision.sources, self._edits(revision))
            tree, prefix = revision.tree, revision.prefix
            builder.build(self._checkout, revision.name, tree, prefix, wanted)
            self._damage.pop(key, None)
            return self._find_own(revision) or self._refuse(revision)
        local = current and current.has_binaries and not current.is_download and revision.sources
        if key in self._damage or (local and not self.borrows_local_build):
            self._refuse(revision)
        installed = self._installed
        if not revision.sources:
            from_other_sources = current and current.sources and current.is_local
            return (
                self._without_binaries()
                if from_other_sources
                else Found(installed, installed.build_id, None)
            )
        if self.nothing_is_built:
            return Found(installed, installed.build_id, Binaries("none", ""))
        origin = current.origin if current else None
        mismatch = tuple(origin.mismatch(revision.sources)) if origin else None
        binaries = Binaries("borrowed", native_id(revision.sources))
        return Found(installed, installed.build_id, binaries, mismatch)

    def check_options(self, base: Revision, head: Revision) -> None:
        """Refuse two builds that differ in an option, such as `DEBUG=1`."""
        old, new = (found.options() if (found := self._find_own(r)) else {} for r in (base, head))
        if names := [name for name in old if new.get(name, old[name]) != old[name]]:
            more = f", and in {count(len(names) - 1, 'more option')}" * (len(names) > 1)
            first = "CMAKE_BUILD_TYPE" if "CMAKE_BUILD_TYPE" in names else names[0]
            raise InputError(
                f"{code(base.name)} and {code(head.name)} were built with different options, so a "
                f"comparison would not show your change. They differ in {code(first)}, which is "
                f"{code(old[first])} and {code(new[first])}{more}. Build one again as the other "
                "was built. If it has a snapshot, run `dispatchbench snapshot` to replace that."
            )

    @property
    def nothing_is_built(self) -> bool:
        """Check for a package that is used without its extension, which may be optional."""
        return self.current is not None and not self.current.has_binaries

    def check_not_rebuilt(self, name: str, binaries: Binaries | None) -> None:
        """Raise an error if a side runs on the current build, and that has changed in this run."""
        uses_it = binaries is not None and binaries.origin in ("current", "borrowed")
        if uses_it and self.current and self.current.stamp() != self.current.first_stamp:
            raise InputError(
                f"The binaries of {code(name)} were rebuilt during the run, so its times mix two "
                "builds. Run the command again when the build has finished."
            )

    def check_loaded(self, name: str, found: Found, libraries: list[str]) -> None:
        """Refuse a side that loads another build's library in place of its own."""
        own, loaded = defaultdict(list), [*map(Path, libraries)]
        for file in found.installation.binaries.values():
            own[file.resolve().name].append(file)
        alike = [each for each in loaded if any(same_content(each, f) for f in own[each.name])]
        # Python loads a module by its path, so only a library can be taken for another of its name.
        names = {name for name in own if own[name] and _LIBRARY.match(name) and found.binaries}
        names -= {each.name for each in alike}
        is_snapshot = found.binaries and found.binaries.snapshot
        foreign = [
            each
            for each in loaded
            if each.name in names or (is_snapshot and each not in alike and self._is_current(each))
        ]
        if foreign:
            where = "the current build" if self._is_current(foreign[0]) else code(foreign[0].parent)
            raise InputError(
                f"Cannot measure {code(name)}: it loads {some([f.name for f in foreign])} from "
                f"{where}. Take that folder out of `LD_LIBRARY_PATH`, put every library inside the "
                "package, and link with an RPATH that starts with `$ORIGIN`. Or build each side "
                "into its own environment."
            )

    def _is_current(self, library: Path) -> bool:
        if any(map(library.is_relative_to, (store_dir(), cache_dir().resolve()))):
            return False
        folders = self.current.installation.folders if self.current else ()
        return is_inside(library, self._checkout.root) or any(map(library.is_relative_to, folders))

    def is_shadowed(self, found: Found) -> bool:
        """Check for a checkout with binaries that a `.pth` file links, behind an installed copy."""
        hidden = (f for f in found.installation.shadowed if is_inside(f, self._checkout.root))
        in_place = any(is_binary(file.name) for folder in hidden for file in folder.iterdir())
        return in_place and not (self.current and self.current.is_local)

    def snapshot_current(self, force: bool = False) -> Snapshot:
        """Keep the current build. With ``force``, take it to come from the working tree."""
        current, working = self.current, self._working()
        if current is None or working is None or not current.has_binaries:
            raise InputError(
                f"There is nothing to keep: {code(self._package)} has no binaries, either in the "
                "checkout or installed. Build it first. A pure Python package needs no snapshot."
            )
        stamp, origin = current.first_stamp, current.origin
        if not force and origin and current.commit:
            wanted = self._manifest(current.commit, origin.sources, (), stamp)
        elif force or (origin and not origin.mismatch(working.sources)):
            wanted = self._manifest(working.commit, working.sources, self._edits(working), stamp)
        else:
            raise InputError(
                f"{steps.why_not_current(current, working.sources)} Build the checkout first. If "
                "these binaries do come from its sources as they are now, pass `--force`."
            )

        def unchanged() -> None:
            if current.stamp() != stamp:
                raise InputError("The binaries changed while they were copied. Wait for the build.")

        wanted = replace(wanted, options=current.records.options())
        return snapshots.keep(wanted, current.products, unchanged)

    @property
    def _installed(self) -> Installation:
        current = self.current
        return current.installation if current else locate(Path(sys.executable), self._package)

    def _without_binaries(self) -> Found:
        """Return what a commit without native sources gets, when other commits have some."""
        installed = replace(self._installed, with_binaries=False)
        return Found(installed, installed.build_id, Binaries("current", native_id({})))

    def _refuse(self, revision: Revision) -> Found:
        self.require_own([revision], f"Cannot measure {code(revision.name)}.")
        raise InputError(f"The snapshot of {code(revision.name)} was removed as it was built.")

    def _find_own(self, revision: Revision) -> Found | None:
        key, current = self.id_of(revision), self.current
        if key in self._own or key in self._damage or not revision.sources:
            return self._own.get(key)
        sources_id = native_id(revision.sources)
        if current and current.origin and not current.origin.mismatch(revision.sources):
            installed = current.installation
            binaries, options = Binaries("current", sources_id), current.records.options
            self._own[key] = Found(installed, installed.build_id, binaries, options=options)
            return self._own[key]
        for snapshot in snapshots.stored(key)[:1]:
            try:
                snapshot.use()
            except DamagedSnapshotError as error:
                self._damage[key] = str(error)
                if self.command:
                    progress(f"The snapshot {code(key)} is damaged, and will be built again")
                return None
            manifest = snapshot.manifest
            assert manifest is not None
            binaries = Binaries("snapshot", sources_id, key, manifest.command)
            self._own[key] = Found(
                snapshot.installation, manifest.build_id, binaries, options=manifest.options.copy
            )
        return self._own.get(key)

    def id_of(self, revision: Revision) -> str:
        return snapshots.snapshot_id(self._package, self._runs_on, revision.sources)

    def _edits(self, revision: Revision) -> tuple[str, ...]:
        committed = self._checkout.tree(revision.commit)
        return tuple(native_changes(committed, revision.tree, self._package, self._checkout))

    def _manifest(
        self, commit: str, sources: Sources, edited: tuple[str, ...], stamp: str | None = None
    ) -> Manifest:
        """Describe a snapshot of the current build with this ``stamp``, or else of a new build."""
        build_id = self.current.installation.build_id if self.current and stamp else ""
        command = None if stamp else self.command
        return Manifest(
            self._package, self._runs_on, sources, commit, edited, build_id, command, stamp
        )

    @cached_property
    def _runs_on(self) -> str:
        python = str(sysconfig.get_config_var("SOABI"))
        if self._package == "torch":
            return python
        torch = locate(Path(sys.executable), "torch")
        return f"{python}, torch {torch.version or torch.version_field('__version__')}"
