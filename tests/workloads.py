"""Types and modes to scan."""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree

from dispatchbench import scan


class Inherits(torch.Tensor):
    pass


class Passing(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class Logged(Passing):
    def __init__(self):
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return super().__torch_function__(func, types, args, kwargs)


class ByHand(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return cls(func(*[a.inner if isinstance(a, cls) else a for a in args]))


class ByPytree(ByHand):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return cls(func(*_pytree.tree_map_only(cls, lambda each: each.inner, args)))


def scanned(work, **options):
    with scan(format=None, **options) as done:
        work()
    return done.to_json()


def sites(report):
    counts = Counter()
    for site in report["sites"]:
        counts[site["handler"].rpartition(".")[2], site["operation"]] += site["count"]
    return counts
