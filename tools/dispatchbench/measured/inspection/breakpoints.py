"""Seeing which of some native functions a call enters, on Linux on x86-64.

Each function's first byte is replaced by an invalid instruction. The handler of the signal that
follows notes the function and puts the byte back, and the processor then tries it again.
"""

import contextlib
import ctypes
import os
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..environment import executable_mappings
from ..timing import collector

_INVALID = b"\x06"
_SA_SIGINFO = 4
# A `siginfo_t` has the faulting address in its third word.
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_size_t), ctypes.c_void_p)


class Watched(NamedTuple):
    library: str
    offset: int
    """Where the function starts in the library's file."""
    file: str
    line: int
    """The changed line that its call stands for."""


class _Action(ctypes.Structure):
    """glibc's and musl's `struct sigaction`."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


@contextlib.contextmanager
def watching(functions: Sequence[Watched]) -> Iterator[list[Watched]]:
    """Yield a list, which gains each function when it is first entered."""
    entered: list[Watched] = []
    if not (by_address := _located(functions)):
        yield entered
        return
    sigaction, earlier = ctypes.CDLL(None).sigaction, _Action()
    # Writing through this file needs no change of the pages' protection.
    memory = os.open("/proc/self/mem", os.O_RDWR)
    originals = {address: os.pread(memory, 1, address) for address in by_address}

    def on_signal(number: int, information: Any, context: object) -> None:
        if (address := information[2]) in originals:
            os.pwrite(memory, originals[address], address)
            entered.extend(by_address[address])
        else:
            sigaction(signal.SIGILL, ctypes.byref(earlier), None)

    handler = _Handler(on_signal)
    action = _Action(ctypes.cast(handler, ctypes.c_void_p), flags=_SA_SIGINFO)
    sigaction(signal.SIGILL, ctypes.byref(action), ctypes.byref(earlier))
    try:
        # A collection in the handler would run finalizers in the middle of a native function.
        with collector.paused():
            for address in originals:
                os.pwrite(memory, _INVALID, address)
            yield entered
    finally:
        for address, original in originals.items():
            os.pwrite(memory, original, address)
        sigaction(signal.SIGILL, ctypes.byref(earlier), None)
        os.close(memory)


def _located(functions: Sequence[Watched]) -> dict[int, list[Watched]]:
    """A function in a library that is not loaded has no address."""
    parts, found, identity = defaultdict(list), defaultdict(list), cache(_identity)
    for library, start, end, offset in executable_mappings() if functions else ():
        parts[identity(library)].append((start, end, offset))
    for function in functions:
        for start, end, offset in parts.get(identity(function.library), ()):
            if 0 <= function.offset - offset < end - start:
                found[start + function.offset - offset].append(function)
    return found


def _identity(path: str) -> object:
    """In a snapshot, a library's several names are hard links to one file."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return path
