"""Resolving a name on the command line to a target: a commit, `WORKTREE` or an environment."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import InputError
from ..base.text import code, some
from .git import SUBMODULE, Checkout, Tree
from .installation import build_id, locate
from .native import is_native, native_changes
from .overlay import package_prefix, possible_prefixes
from .provenance import Kind

WORKTREE = "WORKTREE"


@dataclass(frozen=True)
class Target:
    name: str = field(compare=False)
    id: str
    """The commit's hash. Other kinds get an id of the same form, since asv stores results by it."""
    kind: Kind
    python: Path = Path(sys.executable)

    @property
    def overlaid(self) -> bool:
        return self.kind in ("commit", "worktree")


class Resolver:
    """Turns names into targets. Without a checkout, every ref means the installed package."""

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
        self._typed_in = typed_in
        self._worktrees: dict[str, Tree] = {}

    def use_cases_file(self, file: Path) -> None:
        self.cases_file = _cases_file(file, self._typed_in)

    @staticmethod
    def package_name(package: str | None) -> str:
        package = package or os.environ.get("DISPATCHBENCH_PACKAGE") or "torch"
        if not package.isidentifier():
            raise InputError(f"{code(package)} is not the import name of a top-level package.")
        return package

    @classmethod
    def open(
        cls,
        repo: Path | None,
        package: str | None,
        around: Path,
        typed_in: Path = Path(),
        cases: Path | None = None,
    ) -> Resolver:
        """Open ``repo``, else `DISPATCHBENCH_REPO`, else the package's checkout at ``around``.

        Relative paths are looked up first in ``typed_in``, the folder where the user typed them.
        """
        package = cls.package_name(package)
        if repo is None and (named := os.environ.get("DISPATCHBENCH_REPO")):
            repo = Path(named)
        if repo is not None:
            return cls(Checkout.open(_absolute_path(repo, typed_in)), package, typed_in, cases)
        for folder in (around.resolve(), *around.resolve().parents):
            if (folder / ".git").exists():
                inits = (folder / prefix / "__init__.py" for prefix in possible_prefixes(package))
                checkout = Checkout.open(folder) if any(map(Path.exists, inits)) else None
                return cls(checkout, package, typed_in, cases)
        return cls(None, package, typed_in, cases)

    def installed(self, name: str = "installed") -> Target:
        python = Path(sys.executable)
        return Target(name, _synthetic_id(name, build_id(python, self.package)), "installed")

    def resolve(self, name: str) -> Target:
        if name.startswith(("/", "./", "../", "~")) or name in (".", ".."):
            if python := _interpreter(name, self._typed_in):
                return self._environment(name, python)
            raise InputError(
                f"{code(name)} is neither a Python interpreter nor a folder with `bin/python`."
            )
        if self.checkout and name == WORKTREE:
            return self._worktree(self.checkout)
        # A ref takes precedence over a folder of the same name. A "./" prefix selects the folder.
        is_ref = self.checkout and self.checkout.find_commit(name)
        if not is_ref and (python := _interpreter(name, self._typed_in)):
            return self._environment(name, python)
        if self.checkout is None:
            return self.installed(name)
        return Target(name, self.checkout.commit(name), "commit")

    def resolve_pair(self, first: str, second: str | None) -> tuple[Target, Target]:
        """Return base and head for two names, for ``A...B``, or for one name and its parent."""
        if second is not None:
            return self.resolve(first), self.resolve(second)
        other, dots, name = first.partition("...")
        if not dots:
            other, name = "HEAD" if first == WORKTREE else f"{first}^", first
        other, head = other or "HEAD", self.resolve(name or "HEAD")
        if head.kind == "environment":
            raise InputError(f"{code(head.name)} is an environment. Name both a base and a head.")
        if self.checkout is None or not dots:
            return self.resolve(other), head
        tip = self.checkout.commit("HEAD") if head.kind == "worktree" else head.id
        fork = self.checkout.merge_base(self.checkout.commit(other), tip)
        if fork is None:
            raise InputError(
                f"{code(other)} and {code(head.name)} have no merge base. "
                "If the clone is shallow, run `git fetch --unshallow`."
            )
        return Target(fork[:12], fork, "commit"), head

    def comparable_pair(self, first: str, second: str | None) -> tuple[Target, Target]:
        """Resolve a pair and check that it is comparable, as every comparing command must."""
        pair = self.resolve_pair(first, second)
        self.check_comparable(*pair)
        return pair

    def tree(self, target: Target) -> tuple[Tree, str]:
        """Return the files of a commit or `WORKTREE`, and the path of the package's folder."""
        assert self.checkout is not None
        tree = self._worktrees.get(target.id) or self.checkout.tree(target.id)
        prefix = package_prefix(tree, self.package)
        if prefix is None:
            raise InputError(
                f"The repository {code(self.checkout.root)} has no package {code(self.package)} at "
                f"{code(target.name)}: there is no {code(self.package + '/__init__.py')} in its "
                "root or in `src/`. Check `DISPATCHBENCH_REPO` and `DISPATCHBENCH_PACKAGE`."
            )
        return tree, prefix

    def check_comparable(self, base: Target, head: Target) -> None:
        """Raise an error if a measurement would miss the difference between the two targets."""
        trees = [self.tree(target)[0] for target in (base, head) if target.overlaid]
        if len(trees) == 2 and (changed := native_changes(trees[0], trees[1], self.package)):
            assert self.checkout is not None
            tip = "HEAD" if head.kind == "worktree" else head.id
            build = "build each into its own environment and pass the two paths"
            if self.checkout.merge_base(base.id, tip) == base.id:
                remedy = f"The base is already their merge base, so {build}"
            else:
                fork = code(f"{base.name}...{head.name}")
                remedy = f"Compare against the merge base, {fork}, or {build}"
            if SUBMODULE in (tree[path].mode for tree in trees for path in changed if path in tree):
                remedy += ". If a submodule is only out of date, run `git submodule update`"
            raise InputError(
                f"{code(base.name)} and {code(head.name)} differ in native code ({some(changed)}), "
                f"but both would run on the installed binaries. {remedy}."
            )
        if base.kind == head.kind == "environment" and base != head:
            old, new = (locate(target.python, self.package).folders for target in (base, head))
            if old and old[:1] == new[:1]:
                raise InputError(
                    f"{code(base.name)} and {code(head.name)} both import {code(self.package)} "
                    f"from {code(old[0])}, so they are the same build. "
                    "Build each from its own checkout, or install each as a wheel."
                )

    def _worktree(self, checkout: Checkout) -> Target:
        commit = checkout.commit("HEAD")
        tree = checkout.tree(commit)
        inside = possible_prefixes(self.package)
        edits = {
            path: checkout.working_entry(path, like=commit)
            for path in sorted(checkout.changed_paths())
            if path.startswith(inside) or is_native(path, self.package)
        }
        for path, entry in edits.items():
            if entry is None:
                tree.pop(path, None)
            else:
                tree[path] = entry
        state = [(path, entry and entry.object_id) for path, entry in edits.items()]
        target = Target(WORKTREE, _synthetic_id(WORKTREE, commit, state), "worktree")
        self._worktrees[target.id] = tree
        return target

    def _environment(self, name: str, python: Path) -> Target:
        sources = locate(python, self.package).source_times()
        identity = _synthetic_id(str(python), build_id(python, self.package), sources)
        return Target(name, identity, "environment", python)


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
