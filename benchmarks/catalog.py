"""The built-in cases: the calls, the operands, and the combinations of them that are measured."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._device import DeviceContext

from . import grouped_calls, makers
from . import operands as types
from .api import Call, Operand
from .sweeps import SWEEPS

_WEIGHT = (16, 16)
_INPUT = "x = torch.ones(1, a.shape[1], device=device)"
_with_grad = torch.Tensor.requires_grad_

_CALLS = (
    Call("add", "torch.add(a, b)"),
    Call("add_method", "a.add(b)", needs_tensor_receiver=True),
    Call("add_operator", "a + b", needs_tensor_receiver=True),
    Call("rsub", "1 - a"),
    Call("eq", "a == b"),
    Call("shape", "a.shape", reaches="torch_function"),
    Call("dim", "a.dim()", reaches="torch_function"),
    Call("getitem", "a[0]"),
    Call("setitem", "a[0] = 4.0", result="a", synchronizes=True),
    Call("cat", "torch.cat((a, b))"),
    Call("cat_long", "torch.cat(many)", setup="many = [a, b] * 16"),
    Call("view", "a.view([1, 1, 1, 1, 1, 2])"),
    Call("add_keywords", "torch.add(input=a, other=b, alpha=2)"),
    Call("add_out", "torch.add(a, b, out=c)", setup="c = wrap(torch.zeros(2, device=device))"),
    Call("add_inplace", "a.add_(b)"),
    Call("split", "torch.split(a, 1)"),
    Call("max", "torch.max(a, 0)"),
    Call("relu", "F.relu(a)"),
    Call("gelu", "F.gelu(a)"),
    Call("ops_packet", "torch.ops.aten.add(a, b)"),
    Call("ops_overload", "torch.ops.aten.add.Tensor(a, b)"),
    Call("custom_op", "custom_add(a, b)", setup="custom_add = makers.custom_add()"),
    Call("foreach", "torch._foreach_add([a, b], [b, a])"),
    Call("detach", "a.detach()"),
    Call(
        "construct",
        "cls(plain)",
        setup="cls, plain = type(a), torch.ones(2, device=device)",
        reaches="nothing",
    ),
    Call("zeros", "torch.zeros(2, device=device)"),
    Call("enter", "with context(): c = torch.add(a, b)", result="c"),
    Call(
        "backward",
        "c.backward(b, retain_graph=True)",
        setup="c = a.requires_grad_() + b",
        result="a.grad",
    ),
    Call("linear", "layer(x)", setup=f"{_INPUT}; layer = makers.linear_layer(a)", shape=_WEIGHT),
    Call("linear_relu", "F.relu(F.linear(x, a))", setup=_INPUT, shape=_WEIGHT),
)


def _as(cls: type[torch.Tensor]) -> Any:
    return partial(torch.Tensor.as_subclass, cls=cls)


def _subclass(name: str, cls: type[torch.Tensor], *hooks: type, **more: Any) -> Operand:
    return Operand(name, _as(cls), **{"function_hooks": hooks, "returns": cls, **more})


def _holder(name: str, cls: type, **hooks: Any) -> Operand:
    return Operand(name, cls, lambda result: result.plain, returns=cls, **hooks)


def _plain(name: str, **more: Any) -> Operand:
    return Operand(name, **{"function_hooks": (), "returns": torch.Tensor, **more})


def _autograd(name: str, state: Any, **more: Any) -> Operand:
    """Define a plain operand. ``state`` checks that a result came from the right autograd mode."""
    return _plain(name, is_right=lambda got, plain: state(got) and torch.equal(got, plain), **more)


def _is_fake_of(got: Any, plain: Any) -> bool:
    return hasattr(got, "fake_mode") and (got.shape, got.dtype) == (plain.shape, plain.dtype)


def _is_near(got: Any, plain: Any) -> bool:
    # Eight bits store weights of up to 3 to within 3/255, and an output sums 16 such errors.
    return bool((got - plain).abs().max() <= 16 * 3 / 255)


_OPERANDS = (
    _plain("tensor"),
    _plain("parameter", wrap=partial(torch.nn.Parameter, requires_grad=False)),
    _subclass("subclass", types.Subclass, torch.Tensor),
    _subclass("subclass_super", types.SuperSubclass, types.SuperSubclass, torch.Tensor),
    _subclass(
        "immediate", types.Immediate, types.Immediate, is_right=lambda got, _: got is types.ANSWER
    ),
    _subclass("disabled", types.Disabled, returns=torch.Tensor),
    _holder("duck", types.Duck, function_hooks=(types.Duck,)),
    _subclass(
        "mixed",
        types.Subclass,
        torch.Tensor,
        wrap_b=_as(types.SubSubclass),
        returns=types.SubSubclass,
    ),
    _plain(
        "not_implemented",
        wrap=_as(types.Declining),
        wrap_b=_as(types.Accepting),
        function_hooks=(types.Declining, types.Accepting),
    ),
    _holder("wrapper", types.Wrapper, dispatch_hooks=(types.Wrapper,)),
    _holder("wrapper_pytree", types.PytreeWrapper, dispatch_hooks=(types.PytreeWrapper,)),
    _plain("function_mode", context=types.FunctionMode, function_hooks=(types.FunctionMode,)),
    _plain("dispatch_mode", context=types.DispatchMode, dispatch_hooks=(types.DispatchMode,)),
    # Every call passes its own device, so it does not matter which default device is set.
    _plain("device_context", context=partial(torch.device, "cpu"), function_hooks=(DeviceContext,)),
    _autograd("grad", lambda got: got.grad_fn is not None, wrap=_with_grad),
    _autograd("no_grad", lambda got: got.grad_fn is None, wrap=_with_grad, context=torch.no_grad),
    _autograd("inference_mode", torch.is_inference, context=torch.inference_mode),
    # The hooks that these enter vary by torch version: a warm DTensor call stays in C++.
    Operand("dtensor", makers.dtensor, lambda result: result.to_local()),
    Operand("fake", makers.fake, is_right=_is_fake_of),
    Operand("jagged", makers.jagged, lambda result: result.values()),
    Operand("masked", makers.masked, lambda result: result.get_data()),
    Operand("quantised", makers.quantized, is_right=_is_near),
    _subclass("subclass:copyable", types.Copyable, torch.Tensor),
)

GENERAL_CALLS = [call.name for call in _CALLS]
"""The calls that suit any tensor-like type."""
CALLS = {call.name: call for call in (*_CALLS, *grouped_calls.CALLS)}
OPERANDS = {operand.name: operand for operand in _OPERANDS}


def _all_but(names: str) -> str:
    return " ".join(name for name in GENERAL_CALLS if name not in names.split())


_ADDS = "add add_method add_operator"
_BASIC = f"{_ADDS} shape relu"

# Each operand maps to its calls in the default set, and to all its calls.
_EAGER_CALLS = {
    "tensor": (_all_but("max linear linear_relu"), _all_but("")),
    "parameter": ("add", f"{_BASIC} construct"),
    "subclass": (
        "add rsub shape dim getitem setitem cat_long split relu ops_overload construct backward",
        _all_but("zeros enter"),
    ),
    "subclass_super": ("add", _BASIC),
    "immediate": ("add", _all_but("setitem construct zeros enter backward linear linear_relu")),
    "disabled": ("add", _BASIC),
    "duck": ("add", f"{_ADDS} relu"),
    "mixed": ("add", f"{_ADDS} eq cat cat_long"),
    "not_implemented": ("add", f"{_ADDS} eq cat"),
    "wrapper": ("add", f"{_BASIC} construct"),
    "wrapper_pytree": ("add_inplace split", _all_but("zeros enter backward linear linear_relu")),
    "function_mode": ("relu enter", _all_but("construct linear linear_relu")),
    "dispatch_mode": ("add enter", _all_but("construct backward linear linear_relu")),
    "device_context": ("zeros enter", f"{_BASIC} zeros enter"),
    "grad": ("add", f"{_ADDS} relu"),
    "no_grad": ("add", f"{_ADDS} relu"),
    "inference_mode": ("add", f"{_ADDS} relu"),
    "dtensor": ("add detach", f"{_BASIC} detach add_inplace"),
    "fake": ("add", f"{_ADDS} relu"),
    "jagged": ("add", f"{_ADDS} relu"),
    "masked": ("add", _ADDS),
    "quantised": ("", "add relu linear linear_relu"),
}
_COMPILED_CALLS = {
    **dict.fromkeys(("tensor", "subclass", "quantised"), "add relu linear linear_relu"),
    **dict.fromkeys(("duck", "wrapper"), "add"),
}
# A diff adds the cases that run its changed Python. These take routes whose C++ no other default
# case runs.
_ALSO_DEFAULT = {
    ("function:forward", "tensor"),
    ("function:backward", "tensor"),
    ("context:no_grad", "tensor"),
    ("size:arguments", "immediate"),
    ("size:types", "immediate"),
}
LIBRARIES = {"quantised": "torchao"}
"""The optional package that provides each of these operands."""


def unsupported(call: str, operand: str, device: str, executor: str) -> str | None:
    """Return the reason, if a case cannot run on any machine."""
    if operand == "quantised" and call in ("add", "relu"):
        return "torchao's Int8Tensor does not implement this operation"
    if (operand, executor) == ("wrapper", "compile"):
        return "torch.compile cannot trace a wrapper subclass that has no __tensor_flatten__"
    if (operand, executor) == ("duck", "thunder"):
        return "Thunder accepts only Tensor operands"
    if operand == "dtensor" and not torch.distributed.is_available():
        return "this torch was built without torch.distributed"
    if (operand, device) == ("masked", "cuda"):
        return "MaskedTensor compares its masks on the host, so each call waits for the GPU"
    if (call, device) == ("py:numpy", "cuda"):
        return "NumPy cannot view a CUDA tensor"
    return None


class Combination(NamedTuple):
    """What becomes one case on each device."""

    call: Call
    operand: Operand
    default: bool = False
    size: int | None = None
    executor: str = "eager"


def combinations() -> Iterator[Combination]:
    for operand, (default, every) in _EAGER_CALLS.items():
        for call in sorted({*default.split(), *every.split()}, key=list(CALLS).index):
            yield Combination(CALLS[call], OPERANDS[operand], call in default.split())
    grouped = [
        (c, OPERANDS[o], None) for c in grouped_calls.CALLS for o in c.operands or ["tensor"]
    ]
    for row, kind, size in (*grouped, *(p for sweep in SWEEPS for p in sweep.points(OPERANDS))):
        yield Combination(row, kind, (row.name, kind.name) in _ALSO_DEFAULT, size)
    for executor in ("compile", "thunder"):
        for operand, calls in _COMPILED_CALLS.items():
            for call in calls.split():
                yield Combination(CALLS[call], OPERANDS[operand], executor=executor)
