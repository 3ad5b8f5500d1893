"""Which of a library's types and calls are worth trying."""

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

# A sample has this many types with the same methods, and this many in all.
_MOST_ALIKE, _MOST = 3, 48
_CONSTANTS = (str, bytes, int, float, tuple, type(None))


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
        if not self.is_sample:
            return set(ids)
        seen, ranks = Counter[object](), {}
        for each in ids:
            bases = [base for base in by_id[each].__mro__ if base not in torch.Tensor.__mro__]
            kind = tuple((n, c.co_code, c.co_names) for b in bases for n, c in _methods(b))
            ranks[each], seen[kind] = seen[kind], seen[kind] + 1
        varied = sorted((each for each in ids if ranks[each] < _MOST_ALIKE), key=ranks.__getitem__)
        return {*varied[:_MOST], *self.also}


def digest(kind: type) -> str:
    def described(value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, [*map(described, value.co_consts)]
        if isinstance(value, tuple):
            return [*map(described, value)]
        return value if isinstance(value, _CONSTANTS) else None

    own = {name: value for name, value in vars(kind).items() if not name.startswith("__")}
    parts = [(name, described(value)) for name, value in (*own.items(), *_methods(kind))]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def _methods(kind: type) -> Iterator[tuple[str, CodeType]]:
    for name, value in vars(kind).items():
        if isinstance(value, property | classmethod | staticmethod):
            value = value.fget if isinstance(value, property) else value.__func__
        if inspect.isfunction(value):
            yield name, value.__code__
