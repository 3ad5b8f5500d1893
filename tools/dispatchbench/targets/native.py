"""Which files the binaries are made from. An overlay cannot measure a change to one."""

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
# Only headers at the package's top, such as library.h: deeper ones are inductor's templates.
_TORCH_BUILD_FILES = re.compile(r"(torch/)?CMakeLists\.txt|build_variables\.bzl|torch/[^/]+\.h")
# These lie inside the package, where a Python file is only ever imported.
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
    """The sources of the binaries whose content differs between two trees."""

    def content(tree: Tree, path: str) -> str | None:
        return tree[path].object_id if path in tree else None

    paths = first.keys() | second.keys()
    changed = (path for path in paths if content(first, path) != content(second, path))
    return sorted(path for path in changed if is_native(path, package))
