"""Finding the libraries of torch that one process can load for several commits.

Forks of that process have them at the same addresses and in the same physical memory. After a
change to the hooks' C++, only `libtorch_python.so` differs, and that is a small part of the code.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from .builds.elf import Elf
from .installation import same_content
from .resolve import Resolver, Target

# Loading these two, with what they depend on, is a fifth of the import.
_GLOBAL, _OUTERMOST = "lib/libtorch_global_deps.so", "lib/libtorch_python.so"


def common_binaries(resolver: Resolver, targets: Sequence[Target]) -> list[str]:
    """Return the libraries in the order to load them, or none if the commits load them unalike."""
    found = filter(None, map(resolver.binaries, targets))
    builds = [each.installation.binaries for each in found]
    loaders = {
        tree[f"{prefix}__init__.py"].object_id for tree, prefix in map(resolver.tree, targets)
    }
    if len(loaders) > 1 or os.environ.get("TORCH_USE_RTLD_GLOBAL"):
        return []
    if not all({_GLOBAL, _OUTERMOST} <= build.keys() for build in builds):
        return []
    first = builds[0]
    if all(build == first for build in builds):
        return [str(first[_GLOBAL]), str(first[_OUTERMOST])]

    @cache
    def needed(name: str) -> list[str]:
        others = (f"lib/{each}" for each in elf.needed) if (elf := Elf.open(first[name])) else ()
        return [each for each in others if each in first]

    @cache
    def is_common(name: str) -> bool:
        is_equal = all(name in build and same_content(first[name], build[name]) for build in builds)
        return is_equal and all(map(is_common, needed(name)))

    def outermost(name: str) -> Iterator[str]:
        if is_common(name):
            yield name
        else:
            yield from (each for inner in needed(name) for each in outermost(inner))

    def inode(name: str) -> int:
        """A library's several names are links to one file."""
        return first[name].stat().st_ino

    def closure(name: str) -> set[int]:
        return {inode(name)}.union(*map(closure, needed(name)))

    # A shared library would look beside itself for any that it opens later, on both sides.
    linked, outer = closure(_OUTERMOST), inode(_OUTERMOST)
    for name in (n for n in first if n.startswith("lib/") and inode(n) not in linked):
        if not is_common(name) and outer not in closure(name):
            return []
    shared = [*dict.fromkeys(outermost(_OUTERMOST))]
    return (
        [str(first[name]) for name in (_GLOBAL, *shared)] if shared and is_common(_GLOBAL) else []
    )
