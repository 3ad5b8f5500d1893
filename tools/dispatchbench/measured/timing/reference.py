"""The reference workloads: torch-free code, timed next to a case to measure the machine's speed.

A busy neighbor shares the CPU's caches, so it slows large code more than compact code. There are
therefore three workloads, and a case's time is divided by that of the most similar one.

They use no torch, so a regression in plain Tensors stays visible. A change that slows the whole
interpreter, such as a busy thread, slows them too, and only process pairs can see it.

Stored results are multiples of these times, so any change here needs a new ``normalised.METHOD``.
"""

from __future__ import annotations

import array
import copy
import datetime
import decimal
import fractions
import inspect
import operator
import re
import struct
from collections.abc import Callable
from typing import Any

_PATTERN = re.compile(r"(\w+)/(\d+)")
_DECIMAL = decimal.Decimal("1.25")
_DATE = datetime.datetime(2020, 1, 2)
_DAYS = datetime.timedelta(3)
_FRACTION = fractions.Fraction(1, 3)
_SIGNATURE = inspect.signature(lambda a, b=1, *, c=2: None)


class _Guard:
    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None


class _Box:
    def __init__(self, value: float) -> None:
        self.value = value

    @classmethod
    def apply(cls, func: Callable[..., float], types: tuple[type, ...], args: Any) -> _Box | None:
        if not all(issubclass(cls, other) for other in types):
            return None
        with _Guard():
            return cls(func(*[arg.value if isinstance(arg, cls) else arg for arg in args]))


_BOXES = (_Box(1.5), _Box(2.5))


def narrow() -> None:
    """Make short calls into C that parse arguments and allocate, as a plain Tensor call does."""
    struct.unpack("<dq", struct.pack("<dq", 1.5, 3))
    _PATTERN.match("abc/12")
    _DECIMAL * _DECIMAL + _DECIMAL
    (_DATE + _DAYS).weekday()
    array.array("d", (1.0, 2.0)).tobytes()
    sorted((3, 1, 2), key=abs)
    bytearray(600)
    memoryview(b"abcdefgh").cast("I").tolist()


def medium() -> None:
    """Run ``narrow``, and then Python code that resembles a hook."""
    narrow()
    _Box.apply(operator.add, (_Box,), _BOXES)


def wide() -> None:
    """Run ``medium``, and then enough library code to overflow the first-level caches."""
    medium()
    _FRACTION + _FRACTION
    copy.copy(_BOXES[0])
    _SIGNATURE.bind(1, c=3)


WORK = {"narrow": narrow, "medium": medium, "wide": wide}
