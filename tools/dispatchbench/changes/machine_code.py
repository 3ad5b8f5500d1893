"""Finding the functions whose machine code differs between two builds of a library, on x86-64.

An edit moves the code after it, which changes the addresses in nearly every function, and the line
numbers in their error messages. Neither counts as a difference.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..targets.builds.elf import Elf, Function

Symbol = tuple[bytes, int]
_Numbers = NDArray[np.int64]

# The arrays for this much code take about 100 MB.
_BATCH_BYTES = 4_000_000
_PADDING = bytes(8)
# An address that is relative to the next instruction follows a call, a jump, a conditional jump,
# or an operand byte that says so.
_BEFORE_AN_ADDRESS = [0xE8, 0xE9, *range(0x80, 0x90), *range(0x05, 0x40, 8)]


def differing_functions(base: Elf, head: Elf, moves: Collection[tuple[int, int]]) -> set[Symbol]:
    """``moves`` has the old and the new number of each source line that has only moved."""
    old, new = base.functions, head.functions
    alike = [name for name in old if name in new and old[name].size == new[name].size]
    unequal = [name for name in alike if base.code_of(old[name]) != head.code_of(new[name])]
    found = (old.keys() | new.keys()) - {*alike}
    # Two symbols at one address are one function, whose name must be chosen alike on both sides.
    numbers = {name: n for n, name in enumerate(sorted(old.keys() | new.keys()))}
    places = _Places.of(base, numbers), _Places.of(head, numbers)
    moved = np.array([before << 32 | after for before, after in moves], np.int64)
    for names in _batches(unequal, [old[name].size for name in unequal]):
        sides = [_Code.of(elf, [elf.functions[n] for n in names]) for elf in (base, head)]
        found.update(names[at] for at in _unexplained(sides, places, moved))
    return found


@dataclass(frozen=True)
class _Code:
    """Some functions' code, end to end."""

    content: NDArray[np.uint8]
    starts: _Numbers
    addresses: _Numbers

    @classmethod
    def of(cls, elf: Elf, functions: Sequence[Function]) -> "_Code":
        joined = b"".join([_PADDING, *map(elf.code_of, functions), _PADDING])
        addresses, sizes = np.array(functions, np.int64).T
        return cls(
            np.frombuffer(joined, np.uint8), sizes.cumsum() - sizes + len(_PADDING), addresses
        )

    def function_at(self, at: _Numbers) -> _Numbers:
        return np.searchsorted(self.starts, at, "right") - 1

    def number_at(self, at: _Numbers) -> _Numbers:
        return np.asarray(self.content[at[:, None] + np.arange(4)].view("<i4")[:, 0], np.int64)

    def target_at(self, at: _Numbers) -> _Numbers:
        function = self.function_at(at)
        following: _Numbers = self.addresses[function] + at - self.starts[function] + 4
        return following + self.number_at(at)


@dataclass(frozen=True)
class _Places:
    """Names for a library's addresses that do not depend on its layout."""

    functions: _Numbers
    sections: _Numbers
    """Each column has a start, a size, and a number that stands for a name."""

    @classmethod
    def of(cls, elf: Elf, numbers: dict[Symbol, int]) -> "_Places":
        functions = sorted((*function, numbers[name]) for name, function in elf.functions.items())
        others = (each for each in elf.sections.values() if each.address and each.name != ".text")
        sections = sorted((each.address, each.size, hash(each.name) >> 8) for each in others)
        return cls(np.array(functions, np.int64).T, np.array(sections, np.int64).T)

    def named(self, addresses: _Numbers) -> _Numbers:
        """Code has its function and offset, data has only its section, and any other has 0."""
        (in_code, offset, function), (in_data, _, section) = (
            self._within(table, addresses) for table in (self.functions, self.sections)
        )
        return np.where(in_code, (function + 1 << 32) + offset, section * in_data)

    @staticmethod
    def _within(table: _Numbers, addresses: _Numbers) -> tuple[_Numbers, _Numbers, _Numbers]:
        start, size, name = table[:, np.searchsorted(table[0], addresses, "right") - 1]
        return (start <= addresses) & (addresses <= start + size), addresses - start, name


def _unexplained(sides: Sequence[_Code], places: Sequence[_Places], moved: _Numbers) -> set[int]:
    """Return the functions with a differing byte that is in no address and no line number."""
    base, head = sides
    left = np.flatnonzero(base.content != head.content)
    for back in range(4):
        at = left - back
        old, new = (own.named(code.target_at(at)) for own, code in zip(places, sides, strict=True))
        is_address = np.isin(base.content[at - 1], _BEFORE_AN_ADDRESS) & (old == new) & (old != 0)
        is_line = np.isin(base.number_at(at) << 32 | head.number_at(at), moved)
        left = left[~(is_address | is_line)]
    return set(base.function_at(left).tolist())


def _batches(names: Sequence[Symbol], sizes: Sequence[int]) -> Iterator[list[Symbol]]:
    batch, total = [], 0
    for name, size in zip(names, sizes, strict=True):
        batch.append(name)
        if (total := total + size) > _BATCH_BYTES:
            yield batch
            batch, total = [], 0
    yield from filter(None, [batch])
