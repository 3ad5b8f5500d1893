"""A tiny subclass library: lengths that can be added only to lengths."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


class Meters(torch.Tensor):
    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.add and not all(isinstance(arg, cls) for arg in args):
            raise TypeError("a length can be added only to a length")
        return super().__torch_function__(func, types, args, kwargs)


def in_feet(length: Meters) -> torch.Tensor:
    return length.as_subclass(torch.Tensor) / 0.3048
