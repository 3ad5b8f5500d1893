"""The autograd functions and the custom operators that the catalog calls.

Each does the least work that shows in its result. An operator is registered at its first use,
because registering one can import torch._dynamo.
"""

import typing
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.autograd.function import once_differentiable

Operator = Callable[..., Any]


class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return x.neg()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return gradient.neg()


class Product(torch.autograd.Function):
    """Saves a tensor, and has a second output that takes no gradient."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        extra = y.detach()
        ctx.save_for_backward(y)
        ctx.mark_non_differentiable(extra)
        ctx.set_materialize_grads(False)
        return x.mul(y), extra

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Any, _: None) -> Any:
        return gradient.mul(ctx.saved_tensors[0]), None


class ProductWithSetup(torch.autograd.Function):
    """Written in the form that ``torch.func`` requires."""

    @staticmethod
    def forward(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x.mul(y)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return gradient.mul(ctx.saved_tensors[0]), None


def multiply(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a.mul(b)


def save_factor(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(inputs[1])


def store(a: torch.Tensor, b: torch.Tensor) -> None:
    a.copy_(b)


# torch 2.6 infers no schema from `list`.
def subtract(tensors: typing.Sequence[torch.Tensor]) -> torch.Tensor:
    return tensors[0].sub(tensors[1])


@cache
def op_with_autograd() -> Operator:
    op = torch.library.custom_op("dispatchbench::multiply", multiply, mutates_args=())
    op.register_autograd(
        lambda ctx, gradient: (gradient.mul(ctx.saved_tensors[0]), None), setup_context=save_factor
    )
    return op


@cache
def op_with_mutation() -> Operator:
    return torch.library.custom_op("dispatchbench::store", store, mutates_args={"a"})


@cache
def op_with_list() -> Operator:
    op = torch.library.custom_op("dispatchbench::subtract", subtract, mutates_args=())
    op.register_autograd(lambda ctx, gradient: [gradient, None])
    return op


def op_from_library() -> Operator:
    _library()
    operator: Operator = torch.ops.dispatchbench.product
    return operator


@cache
def _library() -> torch.library.Library:
    """The cache keeps the library alive, and with it the registration."""
    library = torch.library.Library("dispatchbench", "FRAGMENT")
    library.define("product(Tensor a, Tensor b) -> Tensor")
    library.impl("product", multiply, "CompositeExplicitAutograd")
    return library
