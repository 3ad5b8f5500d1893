"""Reading one dump of callgrind's, made with ``OPTIONS``, as a profile in instructions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import groupby

from ..text import shared_start
from .matching import stable_name
from .model import Profile, Stack

OPTIONS = (
    # Each function is counted apart for each chain of callers, which makes whole stacks.
    "--separate-callers=1000",
    "--separate-recs=1",
    "--compress-mangled=yes",
    "--dump-line=no",
)
# What an allocator executes depends on the state of its heap: a folder's name has moved a call's
# count by 8%. So each entry to it has one price, which is about that of glibc's fast paths.
ALLOCATION_PRICE = 50

_ALLOCATOR = re.compile(
    r"(__libc_|mi_|je_|tc_)?(malloc(_aligned)?|calloc|realloc|c?free|(posix_)?memalign"
    r"|aligned_alloc)(@.*)?|operator (new|delete)(\[\])?\(.*"
)
_CHAIN = re.compile(r"\(\d+\)('\(\d+\))*")
# Two builds of one function differ in these.
_CLONE = re.compile(r" \[clone [^]]*\]|\.(part|isra|constprop|lto_priv|llvm|cold)\b[.\d]*")
_NOWHERE = "???"


def parse(lines: Iterable[str]) -> Profile:
    """Its stacks start at the innermost function that was running throughout."""
    names: dict[str, str] = {}
    libraries: dict[str, str] = {}
    library_of: dict[str, str] = {}
    costs, calls = Counter[str](), Counter[str]()
    library = context = callee = ""
    in_call = False
    for line in lines:
        if line[0].isdigit():
            # The line after `calls=` has what the callee cost, which its own lines have too.
            if not in_call:
                costs[context] += int(line.rpartition(" ")[2])
                library_of[context] = library
            in_call = False
            continue
        key, _, value = line.partition("=")
        if key == "fn":
            context = _define(names, value)
        elif key == "cfn":
            callee = _define(names, value)
        elif key == "calls":
            calls[callee] += int(value.partition(" ")[0])
            in_call = True
        elif key == "ob":
            library = libraries[_define(libraries, value)]
        elif key == "cob":
            _define(libraries, value)
        elif key.startswith("totals:"):
            return _profile(names, library_of, +costs, calls)
    raise ValueError("the dump is cut short; is the disk full?")


def _define(names: dict[str, str], value: str) -> str:
    """`(7) name` says what the number stands for, and later `(7)` stands alone."""
    number, _, name = value.rstrip("\n").partition(" ")
    if name:
        names[number] = name
    return number


def _profile(
    names: dict[str, str], library_of: dict[str, str], costs: Counter[str], calls: Counter[str]
) -> Profile:
    chains = {
        context: names[context].split("'")[::-1] if _CHAIN.fullmatch(names[context]) else [context]
        for context in costs
    }
    if not chains:
        raise ValueError("callgrind counted nothing")
    frames = {chain[-1]: _frame(names[chain[-1]], library_of[c]) for c, chain in chains.items()}
    allocators = {number for number, name in names.items() if _ALLOCATOR.fullmatch(name)}
    start = max(len(shared_start(min(chains.values()), max(chains.values()))) - 1, 0)

    stacks: list[tuple[Stack, float]] = []
    for context, chain in chains.items():
        if allocators.isdisjoint(chain[:-1]):
            cost = calls[context] * ALLOCATION_PRICE if chain[-1] in allocators else costs[context]
            named = filter(None, map(frames.get, chain[start:]))
            stacks.append((tuple(frame for frame, _ in groupby(named)), cost))
    return Profile.of(stacks)


@cache
def _frame(function: str, library: str) -> str | None:
    """None for a stub that leads from one library to another, whose cost its caller takes."""
    if library == _NOWHERE:
        return None
    return stable_name(f"{_CLONE.sub('', function)} ({library.rpartition('/')[2]})")
