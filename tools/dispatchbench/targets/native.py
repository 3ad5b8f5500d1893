"""Recognizing the sources of the binaries. An overlay cannot measure a change to such a file."""

import re

from .git import Tree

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
_TORCH_BUILD_FILES = re.compile(r"(torch/)?CMakeLists\.txt|build_variables\.bzl|torch/[^/]+\.h")
# These folders are inside the package, so their Python files are imported and not built.
_TORCH_PACKAGE_SOURCES = ("torch/csrc/", "torch/headeronly/", "torch/lib/", "torch/nativert/")
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".mm", ".pyx", ".pxd", ".rs")
_PROSE_SUFFIXES = (".md", ".rst")


def is_native(path: str, package: str) -> bool:
    if path.endswith(_PROSE_SUFFIXES):
        return False
    if package != "torch":
        return path.endswith((*_SOURCE_SUFFIXES, ".cmake", "CMakeLists.txt"))
    if path.startswith(_TORCH_PACKAGE_SOURCES):
        return not path.endswith(".py")
    return path.startswith(_TORCH_BUILD_INPUTS) or bool(_TORCH_BUILD_FILES.fullmatch(path))


def native_changes(first: Tree, second: Tree, package: str) -> list[str]:
    """List the native sources that were added, removed or changed between two trees."""
    old, new = ({(path, e.object_id) for path, e in tree.items()} for tree in (first, second))
    changed = {path for path, _ in old ^ new}
    return sorted(path for path in changed if is_native(path, package))
