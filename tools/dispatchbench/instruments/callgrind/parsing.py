"""Parsing a callgrind dump that was made with ``OPTIONS`` into a profile of instructions."""

import re
from collections import Counter
from functools import cache
from itertools import groupby

from ...base.text import shared_start
from ...profiles.matching import stable_name
from ...profiles.model import Profile, Stack
from ...profiles.native_names import without_clone_suffix
from .prices import Prices

OPTIONS = (
    # Counting a function separately for each chain of callers gives complete stacks.
    "--separate-callers=1000",
    "--separate-recs=1",
    "--compress-mangled=yes",
)

_FUNCTION_NAME = re.compile(r"fn=(\(\d+\)) (.*)")
_LIBRARY_NAME = re.compile(r"ob=(\(\d+\)) (.*)")
_CALL = re.compile(r"\ncfn=(\(\d+\)).*\ncalls=(\d+)")
_CALL_COST = re.compile(r"\ncalls=.*\n.*")
_SECTION = re.compile(r"\n(ob|fn)=(\(\d+\)).*((?:\n(?!ob=|fn=).*)*)")
# The first number is a source line, which may be relative to the previous one.
_COST = re.compile(r"\n[-+*\d]+ (\d+)")
_CHAIN = re.compile(r"\(\d+\)('\(\d+\))*")
_UNKNOWN_LIBRARY = "???"


def parse(dump: str) -> Profile:
    """Return a profile whose stacks start at the innermost function that ran throughout."""
    # `(7) name` defines a number, and the rest of the dump writes only `(7)`.
    names, libraries = dict(_FUNCTION_NAME.findall(dump)), dict(_LIBRARY_NAME.findall(dump))
    calls, costs = Counter[str](), Counter[str]()
    for callee, number in _CALL.findall(dump):
        calls[callee] += int(number)
    library_of: dict[str, str] = {}
    library = _UNKNOWN_LIBRARY
    # The line after `calls=` is dropped, because it repeats the callee's own costs.
    for kind, number, lines in _SECTION.findall(_CALL_COST.sub("", dump)):
        if kind == "ob":
            library = libraries[number]
        elif cost := sum(map(int, _COST.findall(lines))):
            costs[number] += cost
            library_of[number] = library
    if not costs or not dump.endswith(f"\ntotals: {costs.total()}\n"):
        raise ValueError("the dump is empty, or does not add up to its own total")
    return _profile(names, library_of, costs, calls)


def _profile(
    names: dict[str, str], library_of: dict[str, str], costs: Counter[str], calls: Counter[str]
) -> Profile:
    chains = {
        context: names[context].split("'")[::-1] if _CHAIN.fullmatch(names[context]) else [context]
        for context in costs
    }
    frames = {chain[-1]: frame_name(names[chain[-1]], library_of[c]) for c, chain in chains.items()}
    prices = Prices(names)
    start = max(len(shared_start(min(chains.values()), max(chains.values()))) - 1, 0)

    stacks: list[tuple[Stack, float]] = []
    for context, chain in chains.items():
        if (cost := prices.cost(chain, calls[context], costs[context])) is not None:
            named = filter(None, map(frames.get, chain[start:]))
            stacks.append((tuple(frame for frame, _ in groupby(named)), cost))
    return Profile.of(stacks)


@cache
def frame_name(function: str, library: str) -> str | None:
    """Return a frame's name, or None for a stub between libraries, whose caller gets its cost."""
    if library == _UNKNOWN_LIBRARY:
        return None
    return stable_name(f"{without_clone_suffix(function)} ({library.rpartition('/')[2]})")
