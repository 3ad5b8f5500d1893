"""Naming the native functions in two builds' counts, and the Python calls that enter them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...profiles.causes import Entries, PythonCall
from ...profiles.native_names import UNKNOWN, common_names, is_runtime
from .counts import Count
from .parsing import frame_name

# valgrind's description of an address in code. A function without a symbol is `???`.
_LOCATION = re.compile(r"Text segment of (.*)\n.*at 0x[0-9A-F]+: (.*) \(")


def entries(outer: str, calls: Sequence[tuple[str, str | None, str]]) -> Entries:
    """Decode each built-in function's name, its Python caller, and valgrind's location of it."""
    found: dict[str, set[PythonCall]] = defaultdict(set)
    for name, caller, location in calls:
        if place := _LOCATION.search(location):
            function = UNKNOWN if place[2] == "???" else place[2]
            if (frame := frame_name(function, place[1])) and not is_runtime(frame):
                found[frame].add(PythonCall(name, caller))
    by_frame = {}
    for frame, used in found.items():
        # All of pybind11's functions share one entry, as do those of a library without symbols.
        if len({call.name for call in used}) == 1:
            call = used.pop()
            by_frame[frame] = PythonCall(call.name) if used else call
    return Entries(outer, by_frame)


def matched(base: Count, head: Count) -> tuple[Count, Count]:
    """Give the functions of two builds the same names."""
    names = common_names(base.profile, head.profile)

    def renamed(count: Count) -> Count:
        by_frame = {names.get(f, f): call for f, call in count.entries.by_frame.items()}
        entered = replace(count.entries, by_frame=by_frame)
        return replace(count, profile=count.profile.renamed(names.__getitem__), entries=entered)

    return renamed(base), renamed(head)
