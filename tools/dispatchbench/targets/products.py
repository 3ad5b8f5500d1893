"""Telling a build's products, which every commit needs, from the sources of another commit."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path

from ..base.errors import InputError
from ..base.text import some
from .git.checkout import SUBMODULE, SYMLINK, Checkout, Tree
from .installation import Installation, checkout_around, is_binary
from .native import is_native
from .versions import GENERATED

# The few sources that PyTorch tracks here are omitted, so that one symlink can cover the folder.
_LIBRARIES = "torch/lib/"
_NINJA = "/build.ninja"
_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from[ \t]+(\S+)[ \t]+)?import[ \t]+(\([^)]*\)|.*)")


def package_files(tree: Tree, prefix: str) -> Tree:
    """Return the files that an overlay takes from git, by their paths inside the package."""
    return {
        path.removeprefix(prefix): entry
        for path, entry in tree.items()
        if path.startswith(prefix) and entry.mode != SUBMODULE and not path.startswith(_LIBRARIES)
    }


def build_products(
    checkout: Checkout,
    tree: Tree,
    prefix: str,
    installed: Installation,
    wanted: Callable[[str], bool] = bool,
) -> dict[str, Path]:
    """Return the installed files that an overlay links to, by their paths inside the package."""
    providers = providers_of(checkout, package_files(tree, prefix), prefix, installed)
    return {name: folder / name for name, folder in providers.items() if folder and wanted(name)}


def providers_of(
    checkout: Checkout, files: Tree, prefix: str, installed: Installation
) -> dict[str, Path | None]:
    """Map each file to the installed folder that provides it, or to None if it is not linked.

    Only build products are linked. Any other installed file is a source from another commit,
    and must not replace a file that this commit lacks.
    """
    tracked = {path.removeprefix(prefix) for path in checkout.tracked_now(prefix)}
    # torch builds such a folder when it is first needed, and would rebuild it through the links.
    on_demand = tuple(n.removesuffix(_NINJA) + "/" for n in installed.files if n.endswith(_NINJA))
    # What lies behind one of the commit's own symlinks is for that link to provide.
    left_out = (*on_demand, *(f"{name}/" for name, entry in files.items() if entry.mode == SYMLINK))
    absent = {
        n for n in installed.files.keys() - files.keys() - tracked if not n.startswith(left_out)
    }
    sources = (name for name in files if not is_native(prefix + name, installed.package))
    suffixes = tuple({os.path.splitext(name)[1] for name in sources} - {""})
    # Version files are needed even if the repository does not ignore them.
    source_like = {n for n in absent if n.endswith(suffixes) and not is_binary(n)} - {*GENERATED}
    ignored = checkout.ignored([prefix + name for name in source_like])
    foreign = {name for name in source_like if prefix + name not in ignored}
    linked = (absent - foreign) | _generated(checkout, files, prefix, installed, foreign)
    return {
        name: installed.files[name] if name in linked else None
        for name in files.keys() | installed.files.keys()
        if name in linked or not (prefix + name).startswith(_LIBRARIES)
    }


def _generated(
    checkout: Checkout, files: Tree, prefix: str, installed: Installation, names: Collection[str]
) -> set[str]:
    """Return the modules that the commit imports although no commit has them: a build made those.

    PyTorch ignores all that it generates, and its history takes seconds to search.
    """
    modules = {n: _module(n) for n in names if n.endswith(".py") and installed.package != "torch"}
    own = {name: entry for name, entry in files.items() if name.endswith(".py")} if modules else {}
    imported = {
        module
        for name, source in checkout.contents(own)
        for module in _imports(name, source, installed.package)
    } - {*map(_module, own)}
    wanted = [
        prefix + name
        for name, module in modules.items()
        if any(f"{module}.".startswith(f"{each}.") for each in imported & {*modules.values()})
    ]
    found = (
        {p.removeprefix(prefix) for p in {*wanted} - checkout.ever_tracked(wanted)}
        if wanted
        else set()
    )
    if unclear := sorted(prefix + name for name in found if checkout_around(installed.files[name])):
        raise InputError(
            f"The committed code imports {some(unclear)}, which git neither tracks nor ignores. "
            "If your build generates that, add it to `.gitignore` or `.git/info/exclude`. If it "
            "is part of your change, run `git add` on it."
        )
    return found


def _module(name: str) -> str:
    """Return a file's dotted name inside its package."""
    return name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _imports(name: str, source: bytes, package: str) -> Iterator[str]:
    """Yield what a file may import from its package, with each folder on the way to that."""
    parent = ".".join([package, *name.split("/")[:-1]])
    for origin, names in _IMPORT.findall(source):
        for each in re.findall(r"[\w.]+|\*", os.fsdecode(names)):
            with contextlib.suppress(ImportError):
                start = resolve_name(os.fsdecode(origin), parent) + "." if origin else ""
                if (start + each).startswith(f"{package}."):
                    parts = (start + each).removeprefix(f"{package}.").split(".")
                    yield from accumulate(parts, "{}.{}".format)
