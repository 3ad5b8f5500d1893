"""The files that ``cProfile`` and ``pstats`` save, which have callers but no stacks.

They are in ``marshal``'s format. That module can crash on a damaged file, and builds code objects,
so this one decodes just the few types that a profile has.
"""

import re
import struct
from collections.abc import Callable
from typing import Any, TextIO

from ...base.errors import InputError
from ...base.text import code
from ..model import MOST_WEIGHT, Reading, without_stacks
from ..variants import defined_at

LINE_BY_LINE = False
# A dictionary whose first key is a tuple of three. Either byte may have its high bit set.
_START = re.compile(r"(\{|\\xfb)(\)|\\xa9)\x03")
_REFERENCED, _DEEPEST = 0x80, 6
_END = object()


def confidence(start: str) -> float:
    return 1 if _START.match(start) else 0


def read(text: TextIO, source: str, rename: Callable[[str], str]) -> Reading:
    costs = []
    try:
        for (file, line, function), (_, _, own_s, all_s, _) in (
            _Decoder(text.buffer.read()).value(0).items()
        ):
            if not (isinstance(file, str) and isinstance(function, str) and isinstance(line, int)):
                raise ValueError("a function has no name")
            if not (-1 < own_s < MOST_WEIGHT and -1 < all_s < MOST_WEIGHT):
                raise ValueError(f"{function} has an impossible time")
            name = rename(function) if file == "~" else defined_at(rename, function, file, line)
            # A calibrated profiler can make a short time slightly negative.
            costs.append((name, max(own_s, 0), max(all_s, own_s, 0)))
    except (ValueError, TypeError, IndexError, AttributeError, struct.error) as error:
        raise InputError(f"{code(source)} is a damaged cProfile file: {code(error)}.") from error
    return without_stacks(source, costs, "seconds").readable()


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self._data, self._at, self._references = data, 0, list[Any]()

    def value(self, depth: int) -> Any:
        if depth > _DEEPEST:
            raise ValueError("it is nested too deeply")
        kind, index = self._number("B"), len(self._references)
        if kind & _REFERENCED:
            self._references.append(None)
        value = self._of_kind(chr(kind & ~_REFERENCED), depth)
        if kind & _REFERENCED:
            self._references[index] = value
        return value

    def _of_kind(self, kind: str, depth: int) -> Any:
        if kind == "0":
            return _END
        if kind in "ig":
            return self._number("<i" if kind == "i" else "<d")
        if kind == "l":
            digits = struct.iter_unpack("<H", self._bytes(2 * min(abs(self._number("<i")), 8)))
            return sum(digit << 15 * place for place, (digit,) in enumerate(digits))
        if kind == "r":
            return self._references[self._number("<I")]
        if kind in "zZaAut":
            size = self._number("B" if kind in "zZ" else "<I")
            return self._bytes(size).decode("utf-8", "backslashreplace")
        if kind == ")":
            return tuple(self.value(depth + 1) for _ in range(self._number("B")))
        if kind == "{":
            entries = {}
            while (key := self.value(depth + 1)) is not _END:
                if not (
                    isinstance(key, tuple) and all(isinstance(part, str | int) for part in key)
                ):
                    raise ValueError("a key does not name a function")
                entries[key] = self.value(depth + 1)
            return entries
        raise ValueError(f"it holds a value of type {kind!r}, which no profile has")

    def _number(self, form: str) -> Any:
        return struct.unpack(form, self._bytes(struct.calcsize(form)))[0]

    def _bytes(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise ValueError("it ends too soon")
        return self._data[self._at - size : self._at]
