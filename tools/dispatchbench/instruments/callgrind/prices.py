"""Fixed prices that replace the instruction counts that depend on addresses or on the heap.

They hide the sizes of allocations, changes inside the allocator, and colliding keys in a set. They
also hide the method cache's misses for a name that is computed, or a type that is modified, on
every call. Sets and that cache are recognized only if Python has symbols.
"""

import re
from collections.abc import Mapping, Sequence

# An allocator's work depends on the state of its heap: a folder's name has changed a call's count
# by 8%. Each allocation therefore has a fixed price, about that of glibc's fast paths. The price
# includes the release, because a cache can delay that unpredictably.
ALLOCATION_PRICE = 100
_ALLOCATOR = re.compile(
    r"(__libc_|mi_|je_|tc_)?(malloc(_aligned)?|calloc|realloc|c?free|(posix_)?memalign"
    r"|aligned_alloc)(@.*)?|operator (new|delete)(\[\])?\(.*"
    r"|_Py(Mem|Object)_Mi(Malloc|Calloc|Realloc|Free)"
)
_RELEASE = re.compile("[fF]ree|delete")

# Types and functions hash by address, so the number of probes in a set lookup also varies by
# chance. The price is that of a lookup that succeeds at the first slot.
_PROBES, _PROBE_PRICE = ("set_lookkey", "set_add_entry"), 45

# After a miss, CPython's method cache searches the MRO and releases the name that it evicts.
_LOOKUP, _SEARCH, _EVICTION = "_PyType_Lookup", "find_name_in_mro", "_Py_Dealloc"
# At most this many frames, including stubs, lie between `PyObject_GetAttrString` and the lookup.
_LOOKUP_DEPTH = 8


class Prices:
    """The prices for one dump. ``names`` maps the dump's numbers to function names."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._allocators = {
            number: 0 if _RELEASE.search(name) else ALLOCATION_PRICE
            for number, name in names.items()
            if _ALLOCATOR.fullmatch(name)
        }
        self._lookups = {number for number, name in names.items() if name.startswith(_LOOKUP)}

    def cost(self, chain: Sequence[str], calls: int, executed: int) -> int | None:
        """Return the cost of the last function in a chain of callers, or None to leave it out."""
        if not self._allocators.keys().isdisjoint(chain[:-1]) or self._by_chance(chain):
            return None
        if chain[-1] in self._allocators:
            return calls * self._allocators[chain[-1]]
        return calls * _PROBE_PRICE if self._names[chain[-1]] in _PROBES else executed

    def _by_chance(self, chain: Sequence[str]) -> bool:
        """Check whether the chain is inside a chance miss or an eviction in the method cache.

        A name given as a C string always misses, which is a real cost. Any other name misses only
        if its address happens to collide with another name's.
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
