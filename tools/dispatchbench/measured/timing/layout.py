"""Randomizing the memory layout, so that the bias of one layout cannot decide a verdict.

An object's address depends on everything that the process allocated before it, and so on every
module that differs between the sides. The address decides which CPU cache sets the object uses, and
which slots a name takes in CPython's method cache. That changes a call's time by a few percent.
"""

import ctypes
import random
import sys
from collections.abc import Callable
from typing import TypeVar

# Python's own allocator serves up to 512 bytes, and the C library's serves the rest.
_SMALL_BYTES, _LARGE_BYTES = 480, 4000
_MAX_OBJECTS = 2000
# A frame of just over 512 KB gets a chunk of 1 MB.
_PADDING_SLOTS = 2**16

T = TypeVar("T")

_kept: list[object] = []


def shuffle_heap(seed: int) -> None:
    """Leave random holes in the heap, which later objects of every size will fill."""
    rng = random.Random(seed)
    objects: list[object] = []
    for limit, largest in ((_MAX_OBJECTS, _SMALL_BYTES), (_MAX_OBJECTS // 20, _LARGE_BYTES)):
        objects += map(bytes, rng.choices(range(1, largest), k=rng.randrange(limit)))
    # Names are short strings, and their addresses decide their slots in the method cache.
    objects += ("x" * size for size in rng.choices(range(2, 48), k=rng.randrange(_MAX_OBJECTS)))
    rng.shuffle(objects)
    _kept.append(objects[: len(objects) // 2])
    while objects:
        objects.pop()


def with_room_for_frames(work: Callable[[], T]) -> T:
    """Do the work at the start of a large, new chunk of Python's stack of frames.

    CPython keeps frames in chunks of 16 KB. A call that crosses the end of one maps a new chunk and
    unmaps it again, which takes microseconds. Under a test's deep stack, that could befall one
    side alone, in every pair.
    """

    def padded() -> T:
        return work()

    padded.__code__ = padded.__code__.replace(co_stacksize=_PADDING_SLOTS)
    return padded()


def reset_method_cache() -> None:
    """Give every type a new version tag, and with it new slots in CPython's method cache."""
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(object))
    # The cache keeps short-lived names alive. If it were full, calls would free some by chance.
    clear_method_cache()


def clear_method_cache() -> None:
    """Python 3.13 gave this function a new name, and 3.14 warns of the old one."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
