"""Drawing a new memory layout, so that no one layout's bias becomes a verdict.

Where an object lies follows from all that the process allocated before it, and so from every
module that differs between the sides. It decides which of the CPU's cache sets the object uses,
and which places a name takes in CPython's method cache. That moves a call by a few percent.
"""

from __future__ import annotations

import ctypes
import os
import random
import sys

# Python's own allocator serves up to 512 bytes, and the C library's serves the rest.
_SMALL_BYTES, _LARGE_BYTES = 480, 4000
_MOST_OBJECTS = 2000

_kept: list[object] = []


def shuffle_heap(seed: int) -> None:
    """Leave a random pattern of holes, into which the next objects of every size then go."""
    rng = random.Random(seed)
    objects: list[object] = []
    for most, largest in ((_MOST_OBJECTS, _SMALL_BYTES), (_MOST_OBJECTS // 20, _LARGE_BYTES)):
        objects += map(bytes, rng.choices(range(1, largest), k=rng.randrange(most)))
    # Names are short strings, and the method cache places them by their addresses.
    objects += ("x" * size for size in rng.choices(range(2, 48), k=rng.randrange(_MOST_OBJECTS)))
    rng.shuffle(objects)
    _kept.append(objects[: len(objects) // 2])
    while objects:
        objects.pop()


def reset_method_cache() -> None:
    """Give every type a new version tag, and so new places in CPython's method cache."""
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(object))
    # The cache keeps short-lived names alive. If it were full, calls would free some by chance.
    sys._clear_type_cache()


def can_fork() -> bool:
    """A fork loses every other thread, and CUDA has some. Only Linux lists them all."""
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
