"""A tiny subclass library, with one function for each thing that a comparison can find."""

import functools

import torch

KEPT = []


class Metres(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func is torch.add:
            for _ in range(200): pass
        return super().__torch_function__(func, types, args, kwargs)


def audit(length):
    KEPT.append([length])


def link(length):
    node = {}
    node["next"] = node


@functools.cache
def rules():
    return min(sum(range(3_000_000)), 1)


def check(length):
    raise ValueError("no unit")


def in_feet(length):
    return length * 3.2808
