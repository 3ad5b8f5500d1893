"""Finding the binaries that are built now, and the native sources that they came from."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..git.checkout import SUBMODULE, Checkout, Tree
from ..installation import Installation, checkout_around, is_binary, locate
from ..native import Sources, differing, native_files, native_sources, settings_files
from ..packages import package_prefix
from ..products import build_products
from . import snapshots
from .records import Records, latest_ns

_SECOND_NS = 1_000_000_000
# A PyTorch that was built from source has a version such as 2.14.0a0+git1a2b3c4.
_SOURCE_BUILD = re.compile(r"\da0|\+git")
_EXTENSION = re.compile(r"\.(cpython-|abi3\.)")
_SETUPTOOLS_FILES = ("setup.py", "setup.cfg")
_PYTHON_TAG = re.compile(r"\.(cpython-\d+)")


@dataclass(frozen=True)
class Origin:
    """The sources of some binaries. The ``uncertain`` files may have had any other content."""

    sources: Sources
    uncertain: tuple[str, ...] = ()

    def mismatch(self, sources: Sources) -> list[str]:
        return differing(self.sources, sources, also=self.uncertain)


@dataclass(frozen=True)
class CurrentBuild:
    checkout: Checkout
    package: str
    tree: Tree
    """The working tree."""
    prefix: str

    @cached_property
    def installation(self) -> Installation:
        """Return what is installed, unless a library was built in place more recently."""
        installed = locate(Path(sys.executable), self.package)
        folder = self.checkout.root / self.prefix
        if self.package == "torch" or folder in installed.folders:
            return installed
        in_place = Installation(self.package, None, (folder,))
        old, new = (_built_ns(self._binaries_of(each)) for each in (installed, in_place))
        if new > old:
            return in_place
        # A pure Python library may still need what was generated in place, such as its version.
        return installed if old else replace(installed, folders=(*installed.folders, folder))

    @cached_property
    def products(self) -> dict[str, Path]:
        return build_products(self.checkout, self.tree, self.prefix, self.installation)

    @cached_property
    def _binaries(self) -> dict[str, Path]:
        return self._binaries_of(self.installation)

    @cached_property
    def has_binaries(self) -> bool:
        return bool(binaries_among(self._binaries))

    @cached_property
    def is_download(self) -> bool:
        """Check for a release or a nightly, whose commit says all that it was built from."""
        installed = self.installation
        version = installed.version_field("__version__") or ""
        if self.package == "torch" and _SOURCE_BUILD.search(version):
            return False
        # `tools/nightly.py` copies a wheel's files into the checkout, and tells pip nothing.
        return self._home is None or (self.package == "torch" and installed.version != version)

    @property
    def is_local(self) -> bool:
        """Check whether the binaries were built from this checkout."""
        return self.has_binaries and not self.is_download and self._home == self.checkout.root

    @cached_property
    def _home(self) -> Path | None:
        """The checkout that the package is installed from, which may be another worktree."""
        installed, root = self.installation, self.checkout.root
        homes = [*filter(None, map(checkout_around, installed.folders))]
        if installed.built_in and (installed.built_in / ".git").exists():
            homes.append(installed.built_in)
        return root if root in homes else next(iter(homes), None)

    @cached_property
    def commit(self) -> str | None:
        """Return the commit that a downloaded build names, if the repository has it."""
        named = self.installation.version_field("git_version") if self.is_download else None
        return self.checkout.find_commit(named) if named else None

    @cached_property
    def records(self) -> Records:
        return Records(self._home or self.checkout.root, binaries_among(self._binaries))

    @cached_property
    def sources(self) -> Sources:
        """The native sources of the working tree, which may differ from the build's ``origin``."""
        return native_sources(self.tree, self.package, self.checkout)

    @cached_property
    def origin(self) -> Origin | None:
        """Return the sources of the binaries, or None if nothing shows what they were."""
        if not self.has_binaries:
            return None
        stamp = self.first_stamp
        for snapshot in snapshots.stored():
            if snapshot.manifest and snapshot.manifest.stamp == stamp:
                return Origin(snapshot.manifest.sources)
        if self.is_local:
            changed = self._changed_since(_built_ns(self._binaries))
            return Origin(self.sources, tuple(changed or self.records.lacking(self.sources)))
        if self._home and not self.is_download:
            return self._origin_in(Checkout(self._home))
        if self.commit:
            tree = self.checkout.tree(self.commit)
            return Origin(native_sources(tree, self.package, self.checkout))
        return None

    def _origin_in(self, home: Checkout) -> Origin | None:
        if not (commit := home.find_commit("HEAD")):
            return None
        tree = home.with_edits(commit, [p for p in home.changed_paths() if not is_binary(p)])
        prefix = package_prefix(tree, self.package)
        there = CurrentBuild(home, self.package, tree, prefix) if prefix else None
        return there.origin if there and there.is_local else None

    @cached_property
    def first_stamp(self) -> str:
        return self.stamp()

    def stamp(self) -> str:
        """Identify the binaries as they lie on disk at this moment. Any rebuild changes this."""
        files = sorted(binaries_among(self._binaries))
        state = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(ascii([state, self.installation.build_id]).encode()).hexdigest()[:16]

    def _binaries_of(self, installation: Installation) -> dict[str, Path]:
        return build_products(self.checkout, self.tree, self.prefix, installation, is_binary)

    def _changed_since(self, built_ns: int) -> list[str]:
        """List the native sources that were written or deleted after the build."""
        newer = [
            path for path in self.sources if self._changed_ns(path) > self._due_ns(path, built_ns)
        ]
        then = self.checkout.find_commit(f"HEAD@{{{built_ns // _SECOND_NS} +0000}}")
        if then is None:
            return newer
        tree = native_files(self.checkout.tree(then), self.package)
        changed = differing(native_sources(tree, self.package, self.checkout), self.sources)
        # An edit that does not affect the build, such as a new version, explains a file's time.
        # A file that was not edited at all may have been reverted since, and so still counts.
        settings = settings_files({path: self.tree[path] for path in newer})
        edited = {p for p in settings if p in tree and tree[p].object_id != settings[p].object_id}
        gone = (path for path in changed if path not in self.tree)
        deleted = [path for path in gone if self._deleted_ns(path) > built_ns]
        return [path for path in newer if path in changed or path not in edited] + deleted

    def _due_ns(self, path: str, built_ns: int) -> int:
        """Return the time after which a change of this file is not in the binaries."""
        if not (oldest := self.oldest_module):
            return built_ns
        # One new extension says nothing about the others, and setuptools ignores new flags.
        is_recorded = os.path.basename(path) not in _SETUPTOOLS_FILES and self.records.covers(path)
        return built_ns if is_recorded else _built_ns({oldest: self._binaries[oldest]})

    @cached_property
    def oldest_module(self) -> str | None:
        """A library's oldest extension module, if that is not its newest binary too."""
        modules = (name for name in self._binaries if _EXTENSION.search(name))
        times = {name: _built_ns({name: self._binaries[name]}) for name in modules}
        older = [name for name, ns in times.items() if 0 < ns < _built_ns(self._binaries)]
        return None if self.package == "torch" else min(older, key=times.__getitem__, default=None)

    def _deleted_ns(self, path: str) -> int:
        """Return the latest time at which a file can have been deleted: that of its folder."""
        return latest_ns([next(filter(Path.exists, (self.checkout.root / path).parents))])

    def _changed_ns(self, path: str) -> int:
        file = self.checkout.root / path
        if self.tree[path].mode != SUBMODULE:
            return latest_ns([file])
        inside = Checkout(file).tracked_with_submodules() if (file / ".git").exists() else ()
        return latest_ns(file / name for name in inside)


def is_inside(path: Path, root: Path) -> bool:
    """Check whether a path is in a checkout, and not just in an environment that is kept there."""
    if not path.is_relative_to(root):
        return False
    prefix = Path(sys.prefix).resolve()
    in_environment = prefix.is_relative_to(root) and path.is_relative_to(prefix)
    return not in_environment and "site-packages" not in path.relative_to(root).parts


def binaries_among(products: Mapping[str, Path]) -> list[Path]:
    """Return the shared libraries, apart from extension modules for other versions of Python."""
    return [
        file
        for name, file in products.items()
        if is_binary(name) and file.exists()
        if all(tag == sys.implementation.cache_tag for tag in _PYTHON_TAG.findall(name))
    ]


def _built_ns(products: Mapping[str, Path]) -> int:
    """Return the time of the newest binary, because a rebuild relinks only those that it must."""
    latest = 0
    for status in map(os.stat, binaries_among(products)):
        written = status.st_mtime_ns
        if written % _SECOND_NS == 0:
            # setuptools and CMake round the time down when they copy a binary into place.
            written = max(written, min(written + _SECOND_NS, status.st_ctime_ns))
        latest = max(latest, written)
    return latest
