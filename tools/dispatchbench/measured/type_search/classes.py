"""Finding a library's tensor-like types, without importing the modules that define none."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from ..pinning import is_within

_HOOKS = ("__torch_function__", "__torch_dispatch__")
_CLASS = re.compile(r"^class +(\w+) *(?:\[.*?\])?(?:\(([^:]*)\))? *:", re.MULTILINE)
_SETS_HOOK = re.compile(r"def +__torch_(function|dispatch)__|__torch_(function|dispatch)__ *=[^=]")
_TORCH_BASES = re.compile(r"\w*Tensor|Parameter|Torch(Function|Dispatch)Mode")
_NOT_THE_LIBRARY = re.compile(
    r"(^|\.)(tests?|test_\w*|conftest|__main__|benchmarks?|examples?)(\.|$)"
)


class Found(NamedTuple):
    module: str
    name: str
    kind: type | None
    error: str = ""
    """Why the module does not import, if ``kind`` is None."""


class _Class(NamedTuple):
    module: str
    name: str
    bases: frozenset[str]
    may_have_hook: bool


def find_types(packages: Sequence[str]) -> list[Found]:
    """Return the Tensor subclasses, and the other classes with a hook, outermost modules first."""
    found = {}
    for each in _candidates([cls for package in packages for cls in _classes(package)]):
        try:
            importlib.import_module(each.module)
        except (Exception, SystemExit) as error:
            found[each.module, each.name] = Found(*each[:2], None, describe_error(error))
    # This also finds a class that a decorator, or a base from another library, gave its hook.
    for module, loaded in list(sys.modules.items()):
        if is_within(module, packages) and not _NOT_THE_LIBRARY.search(module):
            for name, value in list(getattr(loaded, "__dict__", {}).items()):
                if _is_tensor_like(value) and (value.__module__, value.__name__) == (module, name):
                    found[module, name] = Found(module, name, value)
    return sorted(found.values(), key=lambda each: (each.module.count("."), each[:2]))


def describe_error(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"it needs the module {error.name}, which is not installed"
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])


def _is_tensor_like(value: object) -> bool:
    if not issubclass(type(value), type) or inspect.isabstract(value):
        return False
    bases = type.__getattribute__(value, "__mro__")
    return torch.Tensor in bases or any(hook in vars(base) for base in bases for hook in _HOOKS)


def _classes(package: str) -> Iterator[_Class]:
    spec = find_spec(package)
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        for file in folder.rglob("*.py"):
            parts = (*package.split("."), *file.relative_to(folder).with_suffix("").parts)
            module = ".".join(parts).removesuffix(".__init__")
            if not all(map(str.isidentifier, parts)) or _NOT_THE_LIBRARY.search(module):
                continue
            _, *pieces = _CLASS.split(file.read_text(encoding="utf-8", errors="replace"))
            for name, bases, body in zip(*[iter(pieces)] * 3, strict=True):
                names = frozenset(re.findall(r"\w+", bases or ""))
                yield _Class(module, name, names, bool(_SETS_HOOK.search(body)))


def _candidates(classes: list[_Class]) -> list[_Class]:
    """Choose the classes whose source suggests a tensor-like type, and all that derive from one."""
    own = {each.name for each in classes}
    chosen = [
        each
        for each in classes
        if each.may_have_hook
        or any(map(_TORCH_BASES.fullmatch, each.bases - (own - {"Tensor", "Parameter"})))
    ]
    while derived := [
        each for each in classes if each not in chosen and each.bases & {c.name for c in chosen}
    ]:
        chosen += derived
    return chosen
