"""A tiny subclass library, with one function for each thing that a comparison can find."""

import functools

import torch

KEPT = []


class Metres(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(func, types, args, kwargs)


def audit(length):
    for _ in range(200): pass


def link(length):
    node = {}
    node["next"] = None


@functools.cache
def rules():
    return 1


def check(length):
    return True


def in_feet(length):
    return length / 0.3048
