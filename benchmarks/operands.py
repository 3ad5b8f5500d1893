"""The tensor-like types and the modes whose dispatch is measured."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _python_dispatch, _pytree

Args = tuple[Any, ...]
Kwargs = dict[str, Any] | None

# `Immediate` returns this. It is an integer so that `len` and `dim` can return it too.
ANSWER = 7


class Subclass(torch.Tensor):
    """Inherits ``Tensor.__torch_function__``."""


class SubSubclass(Subclass):
    """Gets the call before its parent class does, even when it is the later argument."""


class Copyable(torch.Tensor):
    """Has the method that ``copy.deepcopy`` requires of a subclass."""

    def new_empty(self, *arguments: Any, **options: Any) -> Any:
        return super().new_empty(*arguments, **options).as_subclass(Copyable)


class SuperSubclass(torch.Tensor):
    """Overrides the hook and defers to the inherited one, as PyTorch's docs recommend."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]


class Immediate(torch.Tensor):
    """Computes nothing, so a call costs only the trip to the hook and back."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        return ANSWER


class Disabled(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


class Declining(torch.Tensor):
    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        return NotImplemented


class Accepting(torch.Tensor):
    """Accepts a call whatever the other argument types are, unlike the inherited hook."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class Duck:
    """A class that holds a Tensor without being one, and takes part only through its hook."""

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


class PytreeWrapper(torch.Tensor):
    """A wrapper subclass for any operation, written in the style of PyTorch's and torchao's."""

    plain: torch.Tensor

    @staticmethod
    def __new__(cls: type[PytreeWrapper], plain: torch.Tensor) -> PytreeWrapper:
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            plain.shape,
            strides=plain.stride(),
            storage_offset=plain.storage_offset(),
            dtype=plain.dtype,
            device=plain.device,
        )
        self.plain = plain
        return self

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        kwargs = kwargs or {}
        plain_args, plain_kwargs = _pytree.tree_map_only(cls, lambda t: t.plain, (args, kwargs))
        result = _pytree.tree_map_only(torch.Tensor, cls, func(*plain_args, **plain_kwargs))
        return _python_dispatch.return_and_correct_aliasing(func, args, kwargs, result)


class FunctionMode(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        return func(*args, **(kwargs or {}))


class DispatchMode(_python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Args, args: Args = (), kwargs: Kwargs = None
    ) -> Any:
        return func(*args, **(kwargs or {}))
