"""The heap of glibc's allocator."""

import ctypes
from collections.abc import Callable
from functools import cache

# glibc keeps a list of free chunks for each of these sizes, but for the first.
_SIZES = (4096, *range(1016, 8, -16))


class Usage(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena _1 _2 _3 mapped _5 _6 allocated free at_top".split()  # noqa: SIM905
    )


@cache
def reader() -> Callable[[], Usage] | None:
    """Return None unless the C library is glibc 2.33 or later."""
    if mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None):
        mallinfo.restype = Usage
    return mallinfo


def fill_holes() -> None:
    """Use up the free chunks that an import has left all over the heap.

    glibc hands out small chunks oldest first, so calls would walk through all of them. After a
    fork, each call would then pay for copying a page, and on one side alone if its imports differ.
    """
    if not (usage := reader()) or not (now := usage()).arena:
        return
    library = ctypes.CDLL(None)
    malloc, sbrk = library.malloc, library.sbrk
    malloc.restype = sbrk.restype = ctypes.c_size_t
    top, left = sbrk(ctypes.c_long(0)) - now.at_top, now.free - now.at_top
    for size in _SIZES:
        while left > 0 and 0 < malloc(size) < top:
            left -= size
