"""Recognizing the native sources: the files that the binaries are built from.

They are known by their paths, so a helper module that a library's `setup.py` imports is missed.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath
from posixpath import basename, dirname

from . import build_settings
from .git.checkout import SUBMODULE, Checkout, Tree

Sources = dict[str, str]
"""Maps each native source's path to a hash of the content that can affect the binaries."""

_TORCH_BUILD_INPUTS = (
    "aten/",
    "c10/",
    "caffe2/",
    "cmake/",
    "functorch/csrc/",
    "third_party/",
    "tools/autograd/",
    "tools/setup_helpers/",
    "torchgen/",
)
# Only top-level headers such as torch/library.h count, since deeper ones are Inductor's templates.
_TORCH_BUILD_FILES = re.compile(
    r"((func)?torch/)?CMakeLists\.txt|build_variables\.bzl|torch/[^/]+\.h|setup\.py|pyproject\.toml"
    r"|tools/build_pytorch_libs\.py"
)
# These folders are inside the package, so their Python files are imported and not built.
_TORCH_PACKAGE_SOURCES = ("torch/csrc/", "torch/headeronly/", "torch/lib/", "torch/nativert/")
_PROSE_SUFFIXES = (".md", ".rst")
# Code in these folders of a library is not part of the package's binaries.
_NOT_BUILT = ("doc/", "docs/", "example/", "examples/", "test/", "tests/", "tutorials/")
_CODE = re.compile(
    r"(\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tcc|tpp|cu|cuh|hip|mm|metal|S"
    r"|pyx|pxd|pxi|rs|cmake)|(^|/)CMakeLists\.txt)(\.in|\.tp)?$"
)
# A Makefile at the top of a repository usually runs only its linters and tests.
_SETTINGS = re.compile(
    r"(^|/)(setup\.py|setup\.cfg|pyproject\.toml|Cargo\.(toml|lock)|rust-toolchain(\.toml)?"
    r"|CMakePresets\.json|meson\.(build|options)|meson_options\.txt)$|/Makefile$"
)
_BUILD_SCRIPTS = re.compile(r"CMakeLists\.txt|\.cmake|^tools/(setup_helpers/|build_pytorch_libs)")


def is_native(path: str, package: str) -> bool:
    """Check whether a file can be a native source. ``native_sources`` also reads its content."""
    if package != "torch":
        return is_code(path) or bool(_SETTINGS.search(path))
    if path.endswith(_PROSE_SUFFIXES):
        return False
    if path.startswith(_TORCH_PACKAGE_SOURCES):
        return not path.endswith(".py")
    return path.startswith(_TORCH_BUILD_INPUTS) or bool(_TORCH_BUILD_FILES.fullmatch(path))


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def sets_options(path: str) -> bool:
    """Check whether a native source may change how the other sources are compiled."""
    return bool(_SETTINGS.search(path) or _BUILD_SCRIPTS.search(path))


def native_files(tree: Tree, package: str) -> Tree:
    if package == "torch":
        return {path: entry for path, entry in tree.items() if is_native(path, package)}
    code = {path for path in tree if is_code(path) and not path.startswith(_NOT_BUILT)}
    folders = {str(parent) for path in code for parent in PurePosixPath(path).parents}
    return {
        path: entry
        for path, entry in tree.items()
        if path in code
        or (code and entry.mode == SUBMODULE)
        # Settings matter only if there is code to build in or below their folder.
        or (_SETTINGS.search(path) and (dirname(path) or ".") in folders)
    }


def settings_files(files: Tree) -> Tree:
    """Return the native files of which only a part matters, and which must therefore be read."""
    return {path: e for path, e in files.items() if basename(path) in build_settings.REDUCERS}


def native_sources(tree: Tree, package: str, checkout: Checkout) -> Sources:
    files = native_files(tree, package)
    sources = {path: entry.object_id for path, entry in files.items()}
    for path, content in checkout.contents(settings_files(files)):
        kept = build_settings.significant(basename(path), content)
        sources[path] = hashlib.sha1(kept).hexdigest()
        if kept == build_settings.NOTHING:
            del sources[path]
    return sources


def differing(first: Sources, second: Sources, also: Iterable[str] = ()) -> list[str]:
    return sorted({*also, *(path for path, _ in first.items() ^ second.items())})


def native_changes(first: Tree, second: Tree, package: str, checkout: Checkout) -> list[str]:
    """List the native sources that were added, removed or changed between two trees."""
    return differing(*(native_sources(tree, package, checkout) for tree in (first, second)))


def native_id(sources: Sources) -> str:
    return _id_of(tuple(sources.items()))


# A run asks for the id of PyTorch's thousands of sources dozens of times.
@lru_cache(maxsize=4)
def _id_of(sources: tuple[tuple[str, str], ...]) -> str:
    return hashlib.sha256(ascii(sorted(sources)).encode()).hexdigest()[:16]
