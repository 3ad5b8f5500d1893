"""Describing this process's interpreter and packages."""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from .pinning import is_within
from .replies import Imported, Location, Versions

_MAPPING = re.compile(rb"(?m)^(\w+)-(\w+) ..x. (\w+) \S+ \d+ +(\S.*)")


def locate(package: str) -> Location:
    for finder in sys.meta_path:
        # With this set, scikit-build-core's import hook builds a package when it is looked up.
        if hook := getattr(finder, "rebuild_flag", False) and getattr(finder, "wrapped", None):
            hook.rebuild_flag = False
    spec = version = origin = None
    with contextlib.suppress(ModuleNotFoundError):  # Its namespace is not installed either.
        spec = importlib.util.find_spec(package)
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        distribution = importlib.metadata.distribution(package)
        version, origin = distribution.version, distribution.read_text("direct_url.json")
    folders = list(spec.submodule_search_locations or []) if spec and spec.origin else []
    if spec and spec.origin and folders:
        folders.insert(0, os.path.dirname(spec.origin))
    folders = list(dict.fromkeys(map(os.path.realpath, folders)))
    on_path = (os.path.realpath(os.path.join(entry, *package.split("."))) for entry in sys.path)
    scheme, _, path = json.loads(origin or "{}").get("url", "").partition("://")
    built_in = os.path.realpath(unquote(path)) if scheme == "file" else None
    shadowed = [folder for folder in on_path if folder not in folders and os.path.isdir(folder)]
    return Location(version, folders, built_in, shadowed)


def imported(packages: Collection[str]) -> Imported:
    import torch

    files = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if is_within(name, packages) and hasattr(module, "__dict__")
    }
    versions = Versions(
        platform.python_version(),
        sys.version,
        platform.platform(),
        str(torch.__version__),
        getattr(torch.version, "git_version", None),
        torch.version.cuda,
    )
    # torch gives some synthetic modules, such as torch.ops, a made-up relative file name.
    real = {name: file for name, file in files.items() if file and os.path.isabs(file)}
    return Imported(versions, real, sorted({file for file, *_ in executable_mappings()}))


def executable_mappings() -> Iterator[tuple[str, int, int, int]]:
    """Yield the file, start, end and file offset of each piece of loaded code. Only Linux says."""
    if sys.platform == "linux":
        with open("/proc/self/maps", "rb") as maps:
            for start, end, offset, file in _MAPPING.findall(maps.read()):
                yield os.fsdecode(file), int(start, 16), int(end, 16), int(offset, 16)


def build_flags() -> dict[str, str]:
    import torch

    shown = torch.__config__.show()
    settings = shown.partition("Build settings: ")[2]
    pairs = re.findall(r"(\w+)= *(.*?)(?:, (?=\w+=)|,? *$)", settings.strip())
    # torch lists these two among its build settings, but they identify the source.
    flags = {name: value for name, value in pairs if name not in ("COMMIT_SHA", "TORCH_VERSION")}
    compilers = re.findall(r"^ *- ((?:GCC|clang|MSVC) .*)", shown, re.MULTILINE)
    return {**flags, "compiler": ", ".join(compilers)}
