"""Every case. To add some, add a row to ``CALLS`` or to ``OPERANDS``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .operands import Duck, Subclass, SuperSubclass, Wrapper


@dataclass(frozen=True)
class Call:
    name: str
    expression: str
    """What is timed. It may use the operands ``a`` and ``b``, ``torch`` and ``F``."""
    needs_tensor_receiver: bool = False
    """``a`` must be a Tensor. A duck type then takes part as ``b``, beside a plain ``a``."""
    reaches_dispatcher: bool = True
    """False for metadata, which never gets to ``__torch_dispatch__`` and is not wrapped."""

    @property
    def uses_b(self) -> bool:
        return "b" in compile(self.expression, "<call>", "eval").co_names


@dataclass(frozen=True)
class Operand:
    name: str
    type: type
    wrap: Callable[[torch.Tensor], Any]
    unwrap: Callable[[Any], torch.Tensor]
    function_hooks: tuple[Any, ...] = ()
    """The classes whose ``__torch_function__`` a call must enter, in order."""
    dispatch_hooks: tuple[Any, ...] = ()
    """The same for ``__torch_dispatch__``."""

    @property
    def is_tensor(self) -> bool:
        return issubclass(self.type, torch.Tensor)


@dataclass(frozen=True)
class Case:
    call: Call
    operand: Operand
    device: str

    @property
    def id(self) -> str:
        return f"{self.call.name}/{self.operand.name}/{self.device}"

    @property
    def plain_id(self) -> str:
        """The same call on a plain Tensor, which overhead is counted from."""
        return f"{self.call.name}/tensor/{self.device}"

    @property
    def hooks(self) -> list[Any]:
        """The hooks that one call must enter, in order."""
        hooks = [cls.__torch_function__ for cls in self.operand.function_hooks]
        if self.call.reaches_dispatcher:
            hooks += [cls.__torch_dispatch__ for cls in self.operand.dispatch_hooks]
        return hooks

    @property
    def skip_reason(self) -> str | None:
        """Why this machine cannot run the case. Asking may initialise CUDA."""
        if self.device != "cuda" or torch.cuda.is_available():
            return None
        if not torch.backends.cuda.is_built():
            return "this torch was built without CUDA"
        return "torch finds no CUDA device"


def _subclass(name: str, cls: type[torch.Tensor], *hooks: type) -> Operand:
    return Operand(
        name, cls, lambda t: t.as_subclass(cls), lambda t: t.as_subclass(torch.Tensor), hooks
    )


CALLS = (
    Call("add", "torch.add(a, b)"),
    Call("add_method", "a.add(b)", needs_tensor_receiver=True),
    Call("add_operator", "a + b", needs_tensor_receiver=True),
    Call("shape", "a.shape", needs_tensor_receiver=True, reaches_dispatcher=False),
    Call("relu", "F.relu(a)"),
)

OPERANDS = (
    Operand("tensor", torch.Tensor, lambda t: t, lambda t: t),
    _subclass("subclass", Subclass, torch.Tensor),
    _subclass("subclass_super", SuperSubclass, SuperSubclass, torch.Tensor),
    Operand("duck", Duck, Duck, lambda t: t.plain, function_hooks=(Duck,)),
    Operand("wrapper", Wrapper, Wrapper, lambda t: t.plain, dispatch_hooks=(Wrapper,)),
)

DEVICES = ("cpu", "cuda")

CASES = {
    case.id: case
    for case in (
        Case(call, operand, device)
        for device in DEVICES
        for call in CALLS
        for operand in OPERANDS
        # A duck type has no properties that torch could dispatch.
        if operand.is_tensor or not call.needs_tensor_receiver or call.uses_b
    )
}
