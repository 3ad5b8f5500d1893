"""Telling what kind of code a frame is, and matching native functions between two builds."""

import re
from collections import defaultdict
from functools import cache

from ..base.text import function_and_place
from ..render.names import without_arguments
from .model import Profile

UNKNOWN = "[unknown]"
# Compilers add these suffixes, which differ between two builds of one function.
_CLONE = re.compile(r" \[clone [^]]*\]|\.(part|isra|constprop|lto_priv|llvm|cold)\b[.\d]*")
_RUNTIME = re.compile(
    r"(lib)?python[\d.]*[a-z]?(\.so.*)?|(lib(c|m|dl|pthread|gcc_s|(std)?c\+\+(abi)?)|ld-.*)(-[\d.]+)?\.so.*"
)
# What follows the name in `libgomp-a34b3233.so.1` or in `_C.cpython-x86_64-linux-gnu.so`.
_LIBRARY_TAG = re.compile(r"(-[0-9a-f]{8})?\..*")
_DECORATION = re.compile(r"<\.\.\.>|\(\.\.\.\)|\[abi:\w+\]|#\d+|@.*| const\b| &+$")


def without_clone_suffix(function: str) -> str:
    return _CLONE.sub("", function)


@cache
def is_python(frame: str) -> bool:
    place = function_and_place(frame)[1]
    return place.endswith(".py") or place.startswith("<")


@cache
def is_runtime(frame: str) -> bool:
    """Check whether a frame is in the interpreter, or in the C or C++ standard library."""
    return bool(_RUNTIME.fullmatch(function_and_place(frame)[1].rpartition("/")[2]))


def library_of(frame: str) -> str:
    return _LIBRARY_TAG.sub("", function_and_place(frame)[1].rpartition("/")[2])


def common_names(base: Profile, head: Profile) -> dict[str, str]:
    """Return new names under which the native functions of two builds match.

    Only a function that is on one side alone is renamed, so overloads and templates stay apart
    wherever they can. It matches by its bare name, whatever its arguments or its library.
    """
    names = {frame: without_clone_suffix(frame) for frame in base.frames | head.frames}
    old, new = ({names[frame] for frame in side.frames} for side in (base, head))
    alike: dict[str, list[str]] = defaultdict(list)
    for frame in sorted(old ^ new):
        if not is_python(frame):
            alike[_bare_name(frame)].append(frame)
    merged = {}
    for frames in alike.values():
        if (in_head := [frame for frame in frames if frame in new]) and in_head != frames:
            function, place = function_and_place(in_head[0])
            several = f"{without_arguments(function)} ({place})"
            merged.update(dict.fromkeys(frames, several if len(in_head) > 1 else in_head[0]))
    return {frame: merged.get(name, name) for frame, name in names.items()}


def _bare_name(frame: str) -> str:
    function = function_and_place(frame)[0]
    if function == UNKNOWN:
        return f"{UNKNOWN} {library_of(frame)}"
    bare = _DECORATION.sub("", without_arguments(function))
    # The name of a function template starts with its return type.
    return bare if "operator " in bare else bare.rpartition(" ")[2]
