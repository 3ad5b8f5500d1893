"""Resolving a name on the command line to a target: a commit, `WORKTREE` or an environment."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import sys
import time
from concurrent import futures
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, some
from ..base.threads import in_background
from ..workers.launcher import TIMEOUT_S
from .builds.finder import Finder, Found, Revision
from .git.checkout import SUBMODULE, Checkout, Entry, Tree
from .git.fork_point import LaterFork, later_fork
from .installation import build_id, is_binary, locate
from .native import (
    differing,
    is_code,
    is_native,
    native_files,
    native_sources,
    sets_options,
    settings_files,
)
from .outside_files import small_new_files
from .packages import library_in, library_packages, package_path, package_prefix, working_paths
from .products import package_files
from .provenance import Kind, Provenance
from .statements import Statement
from .versions import project_files

WORKTREE = "WORKTREE"
# A tree of PyTorch takes about 10 MB, and `asv run` may be given thousands of commits.
_KEPT_REVISIONS = 8
_PROSE = (".md", ".rst")


@dataclass(frozen=True)
class Target:
    name: str = field(compare=False)
    id: str
    """The commit's hash. Other kinds get an id of the same form, since asv stores results by it."""
    kind: Kind
    python: Path = Path(sys.executable)
    notices: tuple[Notice, ...] = field(default=(), compare=False)
    """What the user should know about how the target was chosen."""

    @property
    def overlaid(self) -> bool:
        return self.kind in ("commit", "worktree")


class Resolver:
    """Turns names into targets. Without a checkout, a ref means the installed package.

    Such a target can be measured alone, as in the smoke run, but it cannot be compared.
    """

    def __init__(
        self,
        checkout: Checkout | None,
        package: str,
        typed_in: Path = Path(),
        cases: Path | None = None,
    ) -> None:
        self.checkout = checkout
        self.package = package
        self.cases_file = _cases_file(cases, typed_in)
        self.typed_in = typed_in
        self.package_was_found = False
        """Whether the package was found in the checkout, and not named by the user."""
        self.statements: tuple[Statement, ...] = ()
        self.timeout_s = TIMEOUT_S
        """How long a statement's first calls may take."""
        self._worktrees: dict[str, tuple[str, Tree]] = {}
        self._last_worktree: Target | None = None
        self._revisions: dict[str, Revision] = {}

    @cached_property
    def builds(self) -> Finder:
        assert self.checkout is not None
        return Finder(self.checkout, self.package, self._working_revision)

    def allow_building(self, command: str | None = None) -> None:
        """Let a side without binaries be built by ``command``, else by `DISPATCHBENCH_BUILD`."""
        if self.checkout:
            self.builds.command = command or os.environ.get("DISPATCHBENCH_BUILD") or None

    def use_cases_file(self, file: Path) -> None:
        self.cases_file = _cases_file(file, self.typed_in)

    @staticmethod
    def package_name(package: str | None) -> str:
        package = package or os.environ.get("DISPATCHBENCH_PACKAGE") or "torch"
        if not all(map(str.isidentifier, package.split("."))):
            raise InputError(f"{code(package)} is not the import name of a package.")
        return package

    @classmethod
    def open(
        cls,
        repo: Path | None,
        package: str | None,
        around: Path,
        typed_in: Path = Path(),
        cases: Path | None = None,
        find_library: bool = False,
    ) -> Resolver:
        """Open ``repo``, else `DISPATCHBENCH_REPO`, else the package's checkout at ``around``.

        Relative paths are looked up first in ``typed_in``, the folder where the user typed them.
        With ``find_library``, a package that is not named is the one that the checkout holds.
        """
        find_library &= not (package or os.environ.get("DISPATCHBENCH_PACKAGE"))
        package = cls.package_name(package)
        if repo is None and (named := os.environ.get("DISPATCHBENCH_REPO")):
            repo = Path(named)
        folders = (around.resolve(), *around.resolve().parents)
        root = next((folder for folder in folders if (folder / ".git").exists()), None)
        checkout = library = None
        if repo is not None:
            checkout = Checkout.open(_absolute_path(repo, typed_in))
            # A bare repository has no working files to search.
            with contextlib.suppress(InputError):
                library = library_in(checkout) if find_library else None
        elif root and any((root / at / package / "__init__.py").exists() for at in ("", "src")):
            checkout = Checkout.open(root)
        elif root and (find_library or package != "torch"):
            # A repository that git refuses to open may have nothing to do with the command.
            with contextlib.suppress(InputError):
                opened = Checkout.open(root)
                library = library_in(opened) if find_library else None
                if library or package_prefix(working_paths(opened), package):
                    checkout = opened
        resolver = cls(checkout, library or package, typed_in, cases)
        resolver.package_was_found = library is not None
        return resolver

    def installed(self, name: str = "installed") -> Target:
        python = Path(sys.executable)
        return Target(name, _synthetic_id(name, build_id(python, self.package)), "installed")

    def resolve(self, name: str) -> Target:
        if name.startswith(("/", "./", "../", "~")) or name in (".", ".."):
            if python := _interpreter(name, self.typed_in):
                return self._environment(name, python)
            raise InputError(
                f"{code(name)} is neither a Python interpreter nor a folder with `bin/python`."
            )
        if self.checkout and name == WORKTREE:
            return self._worktree(self.checkout)
        # A ref takes precedence over a folder of the same name. A "./" prefix selects the folder.
        is_ref = self.checkout and self.checkout.find_commit(name)
        if not is_ref and (python := _interpreter(name, self.typed_in)):
            return self._environment(name, python)
        if self.checkout is None:
            return self.installed(name)
        return Target(name, self.checkout.commit(name), "commit")

    def resolve_pair(self, first: str, second: str | None) -> tuple[Target, Target]:
        """Return base and head for two names, for ``A...B``, or for one name and its parent."""
        if second is not None:
            base, head = self.resolve(first), self.resolve(second)
            if base.kind == "commit" and (later := self._later_fork(first, head)):
                base = replace(base, notices=(later.not_used(head.name),))
            return base, head
        other, dots, name = first.partition("...")
        if not dots:
            other, name = "HEAD" if first == WORKTREE else f"{first}^", first
        other, head = other or "HEAD", self.resolve(name or "HEAD")
        if head.kind == "environment":
            raise InputError(f"{code(head.name)} is an environment. Name both a base and a head.")
        if self.checkout is None or not dots:
            return self.resolve(other), head
        if later := self._later_fork(other, head):
            return Target(later.commit[:12], later.commit, "commit", notices=(later.used(),)), head
        fork = self.checkout.merge_base(self.checkout.commit(other), self._commit(head))
        if fork is None:
            raise InputError(
                f"{code(other)} and {code(head.name)} have no merge base. "
                "If the clone is shallow, run `git fetch --unshallow`."
            )
        return Target(fork[:12], fork, "commit"), head

    def comparable_pair(self, first: str, second: str | None) -> tuple[Target, Target]:
        """Resolve a pair and check that it is comparable, as every comparing command must."""
        # An error in this is ignored, because it comes again if a side needs the answer.
        locating = in_background(self.locate_packages)
        pair = self.resolve_pair(first, second)
        self.check_comparable(*pair)
        futures.wait([locating])
        return pair

    def locate_packages(self) -> None:
        """Find what is installed of all the checkout's packages, in one process and not several."""
        if self.checkout:
            packages = library_packages(self.checkout.tracked_now("."), self.package)
            locate.all(Path(sys.executable), sorted({"torch", self.package, *packages}))

    def tree(self, target: Target) -> tuple[Tree, str]:
        """Return the files of a commit or `WORKTREE`, and the path of the package's folder."""
        assert self.checkout is not None
        tree = self._worktrees[target.id][1] if target.id in self._worktrees else None
        tree = tree or self.checkout.tree(target.id)
        prefix = package_prefix(tree, self.package)
        if prefix is None:
            raise InputError(
                f"The repository {code(self.checkout.root)} has no package {code(self.package)} at "
                f"{code(target.name)}: {code(package_path(self.package) + '/__init__.py')} is "
                "missing, or is inside another package. Check `--repo` and `--package`, or "
                "`DISPATCHBENCH_REPO` and `DISPATCHBENCH_PACKAGE`."
            )
        return tree, prefix

    def revision(self, target: Target) -> Revision:
        assert self.checkout is not None
        if target.id not in self._revisions:
            if len(self._revisions) > _KEPT_REVISIONS:
                self._revisions.clear()
            tree, prefix = self.tree(target)
            sources = native_sources(tree, self.package, self.checkout)
            self._revisions[target.id] = Revision("", self._commit(target), tree, prefix, sources)
        return replace(self._revisions[target.id], name=target.name)

    def binaries(self, target: Target) -> Found | None:
        """Find or build the binaries of a commit or of `WORKTREE`. Other targets have their own."""
        return self.builds.binaries(self.revision(target)) if target.overlaid else None

    def check_not_rebuilt(self, *sides: Provenance) -> None:
        for side in sides if self.checkout else ():
            self.builds.check_not_rebuilt(side.name, side.binaries)

    def build_missing(self, *targets: Target) -> float:
        """Find or build the targets' binaries, and return the seconds that it took."""
        started = time.monotonic()
        for target in targets:
            self.binaries(target)
        return time.monotonic() - started

    def native_changes(self, base: Target, head: Target) -> list[str]:
        if not (base.overlaid and head.overlaid):
            return []
        return differing(self.revision(base).sources, self.revision(head).sources)

    def check_repository(self, *targets: Target) -> None:
        """Raise an error for a ref without a repository, which would run the installed package."""
        if refs := [code(target.name) for target in targets if target.kind == "installed"]:
            what = "PyTorch or a library that imports it"
            what = what if self.package == "torch" else code(self.package)
            raise InputError(
                f"Cannot compare {' and '.join(refs)}: a ref needs a repository, and no git "
                f"checkout of {what} was found. Run the command in one, or name it with `--repo "
                "DIR` or `DISPATCHBENCH_REPO`. If its package is not found, name that with "
                "`--package NAME` or `DISPATCHBENCH_PACKAGE`."
            )

    def check_comparable(self, base: Target, head: Target) -> None:
        """Raise an error if a measurement would miss the difference between the two targets."""
        self.check_repository(base, head)
        self._fetch([target for target in (base, head) if target.overlaid])
        changed = self.native_changes(base, head)
        # Settings cannot matter to a package that runs without its optional extension.
        if changed and (any(map(is_code, changed)) or not self.builds.nothing_is_built):
            cause = (
                f"{code(base.name)} and {code(head.name)} differ in native code ({some(changed)})"
            )
            cause += f", so each needs its own binaries.{self._why_native(base, head, changed)}"
            other_way = " You can also build each into its own environment, and pass the two paths."
            self.builds.require_own([self.revision(base), self.revision(head)], cause, other_way)
            if not any(map(sets_options, changed)):
                self.builds.check_options(self.revision(base), self.revision(head))
        if base.kind == head.kind == "environment" and base != head:
            old, new = (locate(target.python, self.package).folders for target in (base, head))
            if old and old[:1] == new[:1]:
                raise InputError(
                    f"{code(base.name)} and {code(head.name)} both import {code(self.package)} "
                    f"from {code(old[0])}, so they are the same build. "
                    "Build each from its own checkout, or install each as a wheel."
                )

    def _why_native(self, base: Target, head: Target, changed: list[str]) -> str:
        """Point out native differences that may not be part of the user's change."""
        assert self.checkout is not None
        hints = [str(notice) for notice in base.notices]
        if self.checkout.merge_base(self._commit(base), self._commit(head)) != self._commit(base):
            fork = code(f"{base.name}...{head.name}")
            hints.append(f"If that is not your change, compare against the merge base, {fork}.")
        trees = [self.revision(target).tree for target in (base, head)]
        if SUBMODULE in (tree[path].mode for tree in trees for path in changed if path in tree):
            hints.append("If a submodule is only out of date, run `git submodule update`.")
        return "".join(f" {hint}" for hint in hints)

    def _fetch(self, targets: list[Target]) -> None:
        """Have a partial clone fetch everything that these targets will need, in one batch."""
        if self.checkout is None or not self.checkout.promisor():
            return
        needed: list[Entry] = []
        for tree, _ in map(self.tree, targets):
            for prefix in library_packages(tree, self.package).values():
                needed += package_files(tree, prefix).values()
                needed += project_files(tree, prefix).values()
            needed += settings_files(native_files(tree, self.package)).values()
        self.checkout.fetch_missing(entry.object_id for entry in needed if entry.edited is None)

    def _commit(self, target: Target) -> str:
        return self._worktrees[target.id][0] if target.id in self._worktrees else target.id

    def _later_fork(self, branch: str, head: Target) -> LaterFork | None:
        if self.checkout is None or not head.overlaid:
            return None
        tip = self._commit(head)
        edited = head.kind == "worktree" and self.tree(head)[0] != self.checkout.tree(tip)
        return later_fork(self.checkout, branch, tip, edited)

    def _working_revision(self) -> Revision | None:
        assert self.checkout is not None
        if self.checkout.is_bare() or not self.checkout.find_commit("HEAD"):
            return None
        if not package_prefix(working_paths(self.checkout), self.package):
            return None
        return self.revision(self._last_worktree or self._worktree(self.checkout))

    def _worktree(self, checkout: Checkout) -> Target:
        commit, changed = checkout.commit("HEAD"), sorted(checkout.changed_paths())
        tracked = {*checkout.tracked_now("."), *checkout.tree(commit)}
        # A binary that git does not ignore is still a product of the build.
        changed = [path for path in changed if path in tracked or not is_binary(path)]
        now = [*working_paths(checkout), *changed]
        layouts = (library_packages(paths, self.package) for paths in (tracked, now))
        inside = tuple(folder for packages in layouts for folder in packages.values())
        edited, incidental = [], []
        for path in changed:
            if path.startswith(inside) or is_native(path, self.package):
                edited.append(path)
            elif (checkout.root / path / ".git").exists():
                edited += [path] * (self.package != "torch")
            elif path in tracked and not path.endswith(_PROSE):
                edited.append(path)
            else:
                incidental.append(path)
        # Notes and saved summaries do not change the id, so `report` still finds the results.
        others = small_new_files(checkout, set(incidental) - tracked)
        tree = checkout.with_edits(commit, [*edited, *others, *tracked.intersection(incidental)])
        state = [(path, tree[path].object_id if path in tree else None) for path in edited]
        target = Target(WORKTREE, _synthetic_id(WORKTREE, commit, state), "worktree")
        # A run keeps the files that it saw first, whatever is saved in the checkout meanwhile.
        self._worktrees.setdefault(target.id, (commit, tree))
        self._last_worktree = target
        return target

    def _environment(self, name: str, python: Path) -> Target:
        sources = locate(python, self.package).source_times()
        identity = _synthetic_id(str(python), build_id(python, self.package), sources)
        return Target(name, identity, "environment", python)


def names_environment(name: str, typed_in: Path = Path()) -> bool:
    return _interpreter(name, typed_in) is not None


def _cases_file(flag: Path | None, typed_in: Path) -> Path | None:
    named = flag or os.environ.get("DISPATCHBENCH_CASES")
    if not named:
        return None
    file = _absolute_path(Path(named), typed_in)
    if not file.is_file():
        what = "is not a file" if file.exists() else "does not exist"
        raise InputError(f"The cases file {code(named)} {what}.")
    return file


def _absolute_path(path: Path, typed_in: Path) -> Path:
    path = Path(os.path.expanduser(path))
    # Symlinks are kept, because a virtual environment's interpreter links to one outside it.
    return Path(os.path.abspath(typed_in / path if (typed_in / path).exists() else path))


def _interpreter(name: str, typed_in: Path) -> Path | None:
    path = _absolute_path(Path(name), typed_in)
    candidates = [path / "bin" / "python", path / "bin" / "python3", path]
    if name.startswith("python") and (on_path := shutil.which(name)):
        candidates.append(Path(on_path).absolute())
    return next((file for file in candidates if file.is_file() and os.access(file, os.X_OK)), None)


def _synthetic_id(*parts: object) -> str:
    return hashlib.sha1(ascii(parts).encode()).hexdigest()
