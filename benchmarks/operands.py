"""The tensor-like types whose dispatch is measured."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

Args = tuple[Any, ...]
Kwargs = dict[str, Any] | None


class Subclass(torch.Tensor):
    """Inherits ``Tensor.__torch_function__``."""


class SuperSubclass(torch.Tensor):
    """Overrides the hook and defers to the inherited one, as PyTorch's docs recommend."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]


class Duck:
    """No Tensor at all: holds one, and takes part through the hook alone."""

    def __init__(self, plain: torch.Tensor) -> None:
        self.plain = plain

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        unwrapped = [arg.plain if isinstance(arg, cls) else arg for arg in args]
        return cls(func(*unwrapped, **(kwargs or {})))


class Wrapper(torch.Tensor):
    """A ``__torch_dispatch__`` wrapper subclass that unwraps by hand, without pytree."""

    plain: torch.Tensor

    @staticmethod
    def __new__(cls: type[Wrapper], plain: torch.Tensor) -> Wrapper:
        self = torch.Tensor._make_wrapper_subclass(
            cls, plain.shape, dtype=plain.dtype, device=plain.device
        )
        self.plain = plain
        return self

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        unwrapped = [arg.plain if isinstance(arg, cls) else arg for arg in args]
        return cls(func(*unwrapped, **(kwargs or {})))
