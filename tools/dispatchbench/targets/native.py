"""Which files the binaries are made from. An overlay cannot measure a change to one."""

from .git import Tree

_TORCH_BUILD_INPUTS = (
    "aten/",
    "c10/",
    "caffe2/",
    "cmake/",
    "third_party/",
    "tools/autograd/",
    "torchgen/",
)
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
    return path.startswith(_TORCH_BUILD_INPUTS) or path in (
        "CMakeLists.txt",
        "torch/CMakeLists.txt",
    )


def native_changes(first: Tree, second: Tree, package: str) -> list[str]:
    """The sources of the binaries whose content differs between two trees."""

    def content(tree: Tree, path: str) -> str | None:
        return tree[path].object_id if path in tree else None

    paths = first.keys() | second.keys()
    changed = (path for path in paths if content(first, path) != content(second, path))
    return sorted(path for path in changed if is_native(path, package))
