"""Which of a library's types and calls are worth trying."""

import enum
import hashlib
import inspect
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch

from ..cases.devices import DEVICES

# A sample has this many types with the same methods, and this many in all. Fewer need no sample.
_MOST_ALIKE, _MOST = 3, 48
# A constant with at most this many values among the types may choose a branch of their methods.
_MOST_SETTINGS = 8
_CONSTANTS = (str, bytes, int, float, torch.dtype, type, enum.Enum)


@dataclass(frozen=True)
class Wanted:
    """``TypeFilter``, in the controlling process, explains the fields."""

    patterns: Sequence[str] = ()
    is_sample: bool = False
    also: Sequence[str] = ()
    prefixes: Sequence[str] = ()

    def call(self, call: str, operand: str) -> bool:
        names = [f"{p}{call}/{operand}/{device}" for p in self.prefixes for device in DEVICES]
        return not self.patterns or any(re.search(p, n) for p in self.patterns for n in names)

    def types(self, by_id: Mapping[str, type], calls: Sequence[str]) -> set[str]:
        ids = [i for i in by_id if any(self.call(c, i) for c in (*calls, f"construct_{i}"))]
        if not self.is_sample or len(ids) <= _MOST:
            return set(ids)
        seen, ranks = Counter[object](), {}
        bases = {i: [b for b in by_id[i].__mro__ if b not in torch.Tensor.__mro__] for i in ids}
        constants = {i: dict(each for b in bases[i][::-1] for each in _constants(b)) for i in ids}
        values = Counter(name for name, _ in {e for own in constants.values() for e in own.items()})
        for each in ids:
            methods = [(n, c.co_code, c.co_names) for b in bases[each] for n, c in _methods(b)]
            switches = [own for own in constants[each].items() if values[own[0]] <= _MOST_SETTINGS]
            kind = (*methods, *switches)
            ranks[each], seen[kind] = seen[kind], seen[kind] + 1
        varied = sorted((each for each in ids if ranks[each] < _MOST_ALIKE), key=ranks.__getitem__)
        return {*varied[:_MOST], *self.also}


def digest(kind: type) -> str:
    parts = [*_constants(kind), *((name, _described(code)) for name, code in _methods(kind))]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def _constants(kind: type) -> list[tuple[str, str]]:
    return [(name, _described(value)) for name, value in vars(kind).items() if name[:2] != "__"]


def _described(value: Any) -> str:
    if isinstance(value, CodeType):
        return ascii([value.co_code, value.co_names, *map(_described, value.co_consts)])
    if isinstance(value, tuple):
        return ascii([*map(_described, value)])
    return ascii(value) if isinstance(value, _CONSTANTS) else type(value).__qualname__


def _methods(kind: type) -> Iterator[tuple[str, CodeType]]:
    for name, value in vars(kind).items():
        if isinstance(value, property | classmethod | staticmethod):
            value = value.fget if isinstance(value, property) else value.__func__
        if inspect.isfunction(value):
            yield name, value.__code__
