"""Size sweeps: calls that are timed at several sizes, to show how their cost grows."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import torch

from .api import Call, Operand, changed
from .operands import Immediate

# The number of arguments stays the same while the number of their types varies.
_ARGUMENTS_OF_TYPES = 32

Resize = Callable[[Call, Operand, int], tuple[Call, Operand]]


@dataclass(frozen=True)
class Sweep:
    call: Call
    """Its setup can use the name ``size``."""
    sizes: tuple[int, ...]
    """Each is four times the last, so that a quadratic cost per item is too."""
    resize: Resize = lambda call, operand, size: (call, operand)

    def points(self, operands: Mapping[str, Operand]) -> Iterator[tuple[Call, Operand, int]]:
        for name in self.call.operands:
            for size in self.sizes:
                yield *self.resize(self.call, operands[name], size), size


def of_types(types: int, device: torch.device) -> list[torch.Tensor]:
    plain = torch.ones(2, device=device)
    return [plain.as_subclass(_sibling(n % types)) for n in range(_ARGUMENTS_OF_TYPES)]


@cache
def _sibling(number: int) -> type[torch.Tensor]:
    return type(f"Immediate{number}", (Immediate,), {})


def _stacked(call: Call, operand: Operand, size: int) -> tuple[Call, Operand]:
    mode: Any = operand.context

    @contextlib.contextmanager
    def modes() -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for _ in range(size):
                stack.enter_context(mode())
            yield

    hook = mode.__torch_function__ if operand.function_hooks else mode.__torch_dispatch__
    return changed(call, enters=[hook] * size), changed(operand, context=modes)


def _nested(call: Call, operand: Operand, size: int) -> tuple[Call, Operand]:
    def repeated(function: Any, value: Any) -> Any:
        return reduce(lambda inner, _: function(inner), range(size), value)

    wrapper: Any = operand.wrap
    wrap, unwrap = partial(repeated, wrapper), partial(repeated, operand.unwrap)
    call = changed(call, enters=[wrapper.__torch_dispatch__] * size)
    return call, changed(operand, wrap=wrap, unwrap=unwrap)


def _longer(call: Call, operand: Operand, size: int) -> tuple[Call, Operand]:
    return changed(call, shape=(size,)), operand


def _with_many(name: str, expression: str, *operands: str) -> Sweep:
    setup, holds = "many = [a, b] * (size // 2)", "len(many) == size"
    return Sweep(Call(name, expression, setup=setup, holds=holds, operands=operands), (4, 16, 64))


def _with_types(name: str, expression: str) -> Sweep:
    setup, holds = "many = of_types(size, device)", "len(set(map(type, many))) == size"
    call = Call(name, expression, setup=setup, holds=holds, operands=["immediate"])
    return Sweep(call, (2, 8, 32))


# torch collects the overloaded arguments of the first in C++, and those of the second in Python.
_IN_CPP, _IN_PYTHON = "torch.cat(many)", "torch.broadcast_tensors(*many)"

SWEEPS = (
    _with_many("size:arguments", _IN_CPP, "immediate", "wrapper_pytree"),
    _with_many("size:python_arguments", _IN_PYTHON, "immediate"),
    _with_types("size:types", _IN_CPP),
    _with_types("size:python_types", _IN_PYTHON),
    Sweep(
        Call("size:modes", "torch.add(a, b)", operands=["function_mode", "dispatch_mode"]),
        (1, 4, 16),
        _stacked,
    ),
    Sweep(
        Call("size:outputs", "a.unbind()", holds="len(result) == size", operands=["subclass"]),
        (2, 8, 32),
        _longer,
    ),
    Sweep(Call("size:depth", "torch.add(a, b)", operands=["wrapper"]), (1, 4, 16), _nested),
)
