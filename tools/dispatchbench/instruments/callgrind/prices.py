"""What counts in place of the instructions that depend on addresses or on the heap's state."""

import re
from collections.abc import Mapping, Sequence

# What an allocator executes depends on the state of its heap: a folder's name has moved a call's
# count by 8%. So an allocation has one price, about that of glibc's fast paths. That includes its
# release, whose moment can be a cache's chance.
ALLOCATION_PRICE = 100
_ALLOCATOR = re.compile(
    r"(__libc_|mi_|je_|tc_)?(malloc(_aligned)?|calloc|realloc|c?free|(posix_)?memalign"
    r"|aligned_alloc)(@.*)?|operator (new|delete)(\[\])?\(.*"
)
_RELEASE = re.compile("free|delete")

# Types and functions hash by address, so how far a set is probed for one is chance too. The price
# is that of finding the first slot right.
_PROBES, _PROBE_PRICE = ("set_lookkey", "set_add_entry"), 45

# CPython's method cache. After a miss it searches, and lets go of the name that had the place.
_LOOKUP, _SEARCH, _EVICTION = "_PyType_Lookup", "find_name_in_mro", "_Py_Dealloc"
# The most frames, stubs included, from `PyObject_GetAttrString` down to the lookup.
_LOOKUP_DEPTH = 8


class Prices:
    """For one dump, in which ``names`` says what function each number stands for."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._allocators = {
            number: 0 if _RELEASE.search(name) else ALLOCATION_PRICE
            for number, name in names.items()
            if _ALLOCATOR.fullmatch(name)
        }
        self._lookups = {number for number, name in names.items() if name.startswith(_LOOKUP)}

    def cost(self, chain: Sequence[str], calls: int, executed: int) -> int | None:
        """Of the last function in a chain of callers. None if it is left out."""
        if not self._allocators.keys().isdisjoint(chain[:-1]) or self._by_chance(chain):
            return None
        if chain[-1] in self._allocators:
            return calls * self._allocators[chain[-1]]
        return calls * _PROBE_PRICE if self._names[chain[-1]] in _PROBES else executed

    def _by_chance(self, chain: Sequence[str]) -> bool:
        """A name that is given as a C string misses the cache every time, which is a true cost.

        Any other misses only if its address happens to collide with another name's.
        """
        if self._lookups.isdisjoint(chain):
            return False
        stack = [self._names[number] for number in chain]
        for at, callee in enumerate(stack[1:]):
            if chain[at] not in self._lookups:
                continue
            certain = any("AttrString" in name for name in stack[max(at - _LOOKUP_DEPTH, 0) : at])
            if callee.startswith(_EVICTION) or (callee.startswith(_SEARCH) and not certain):
                return True
        return False
