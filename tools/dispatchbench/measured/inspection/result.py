"""Describing what a call returns, so that the two sides' results can be compared."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch

from ..cases.case import Case
from ..replies import Part

_MOST_VALUES, _MOST_PARTS, _MOST_DEPTH, _MOST_CHARACTERS = 1024, 1024, 6, 1000
_WRITTEN_OUT = (str, bytes, bool, type(None), torch.dtype, torch.device)


def of(case: Case, seed: int) -> list[Part]:
    # In this mode torch fills uninitialized memory, whose content would otherwise be chance.
    was_on = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        result = case.result(seed)
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=warn_only)
    return parts(result)


def parts(value: Any) -> list[Part]:
    with torch._C.DisableTorchFunction():
        return list(islice(_parts(value, "", _MOST_DEPTH), _MOST_PARTS))


def _parts(value: Any, path: str, depth: int) -> Iterator[Part]:
    kind, inner = type(value).__qualname__, iter(list[tuple[str, Any]]())
    numpy = sys.modules.get("numpy")
    if isinstance(value, _WRITTEN_OUT):
        # Each side has a working folder of its own.
        yield Part(path, kind, text=repr(value).replace(f"{os.getcwd()}/", "")[:_MOST_CHARACTERS])
    elif isinstance(value, int):
        yield Part(path, kind, text=f"{value:#x}" if value.bit_length() > 64 else str(value))
    elif isinstance(value, set | frozenset):
        yield Part(path, kind, shape=f"{len(value)} items")
    elif isinstance(value, float):
        yield Part(path, kind, values=(value,))
    elif isinstance(value, list | tuple | Mapping):
        yield Part(path, kind, shape=f"{len(value)} items")
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        named = ((key, item) for key, item in items if isinstance(key, str | int))
        inner = ((f"[{key!r}]".replace(".", "/"), item) for key, item in named)
    elif numpy and isinstance(value, numpy.ndarray | numpy.generic):
        yield Part(path, kind, str(value.dtype), str(value.shape), _values(value))
    elif isinstance(value, torch.Tensor) and not _is_wrapper(value):
        yield Part(path, kind, str(value.dtype), _shape(value), _values(value))
    else:
        is_tensor = isinstance(value, torch.Tensor)
        yield Part(path, kind, *((str(value.dtype), _shape(value)) if is_tensor else ()))
        held = getattr(value, "__dict__", {}).items()
        inner = ((f".{n}", v) for n, v in held if isinstance(v, torch.Tensor | list | tuple | dict))
    yield from _labels(value, path)
    for step, item in inner if depth else ():
        yield from _parts(item, path + step, depth - 1)


def _labels(value: Any, path: str) -> Iterator[Part]:
    """A subclass's public words and flags, such as a unit, are part of what it returns."""
    if not isinstance(value, torch.Tensor):
        return
    kinds = [kind for kind in reversed(type(value).__mro__) if kind not in torch.Tensor.__mro__]
    defaults = {name: each for kind in kinds for name, each in vars(kind).items()}
    for name, each in {**defaults, **vars(value)}.items():
        if isinstance(each, str | bool | None) and not name.startswith("_"):
            text = f"{name}={each!r}"[:_MOST_CHARACTERS]
            yield Part(f"{path}.{name}", "label", text=text, is_default=name not in vars(value))


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def _shape(tensor: torch.Tensor) -> str | None:
    """A nested tensor has no shape, or one with a symbol that is numbered anew in each process."""
    return None if tensor.is_nested else str(tuple(tensor.shape))


def _values(array: Any) -> tuple[float, ...] | None:
    """Return None for an array without plain numbers, such as a sparse or a meta tensor."""
    with contextlib.suppress(RuntimeError, TypeError, ValueError):
        flat = torch.as_tensor(array).detach().reshape(-1).cpu()
        flat = (torch.view_as_real(flat.resolve_conj()) if flat.is_complex() else flat).reshape(-1)
        step = max(1, -(-len(flat) // _MOST_VALUES))
        stretches = flat.split(step) if step > 1 else ()
        means = (each.double().mean().item() for each in stretches)
        return (*flat[::step].double().tolist(), *means)
    return None
