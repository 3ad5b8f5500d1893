"""Runs a small recurrent network whose state is a wrapper subclass.

dispatchbench scan --benchmark examples/workloads/wrapped_state.py [--fixed]
"""

import sys

import torch
from torch import nn
from torch.utils import _pytree as pytree


class Wrapped(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, strides=inner.stride(), dtype=inner.dtype
        )

    def __init__(self, inner):
        self.inner = inner

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = pytree.tree_map_only(cls, lambda each: each.inner, (args, kwargs or {}))
        return pytree.tree_map_only(torch.Tensor, cls, func(*args, **kwargs))


class WrappedByHand(Wrapped):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        result = func(*[a.inner if isinstance(a, cls) else a for a in args], **(kwargs or {}))
        return [cls(each) for each in result] if isinstance(result, list) else cls(result)


def work(fixed: bool = False, steps: int = 1000) -> float:
    torch.manual_seed(0)
    cell, inputs = nn.GRUCell(32, 64), torch.randn(4, 32)
    state = (WrappedByHand if fixed else Wrapped)(torch.zeros(4, 64))
    with torch.no_grad():
        for _ in range(steps):
            state = cell(inputs, state)
    return state.inner.sum().item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("sum", work("--fixed" in sys.argv))
