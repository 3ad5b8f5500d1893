"""The name under which a frame is the same in two recordings, as far as it alone can tell."""

from __future__ import annotations

import re

_LINE_NUMBER = re.compile(r":-?\d+(?=\)$)|(?<=\w):\d+$")
# Where a library is loaded changes at every start.
_ADDRESS = re.compile(r"^0x[0-9a-fA-F]+(?= \(|$|_\[\w\]$)")
_INNER_ADDRESS = re.compile(
    r"\+0x[0-9a-fA-F]+(?= \(|$|_\[\w\]$)| <(0x)?[0-9a-f]+>(?=\]$)|( at |/)0x[0-9a-fA-F]{8,}"
)
# py-spy's spellings, then stackcollapse-perf's and async-profiler's.
_PROCESS = re.compile(r'process \d+(?=:"|$)(:"/\S*/)?')
_THREAD = re.compile(r"thread \((0x[0-9a-fA-F]+|\d+)\)")
_OTHER_IDS = re.compile(r"-(\d+|\?)/\d+$| tid=\d+(?=\]$)")
_INSTALLED = re.compile(r".*/(site-packages|dist-packages|lib(64)?/python\d\.\d+t?|Lib)/")


def stable_name(frame: str, lines: bool = False) -> str:
    """With ``lines``, a line number stays."""
    if process := _PROCESS.match(frame):
        return ('process:"' if process[1] else "process") + frame[process.end() :]
    if thread := _THREAD.match(frame):
        return "thread" + frame[thread.end() :]
    # A bare `name:1` may be anything, but with a dot it is a file or a method, and its line.
    if not lines and (frame.endswith(")") or "." in frame):
        frame = _LINE_NUMBER.sub("", frame)
    if "0x" in frame or frame.endswith(">]"):
        frame = _INNER_ADDRESS.sub("", _ADDRESS.sub("[unknown]", frame))
    function, place = function_and_place(frame)
    if not place:
        return _OTHER_IDS.sub("", frame) or frame
    place = place.replace("\\", "/")
    if is_absolute(place) and (installed := _INSTALLED.match(place)):
        place = place[installed.end() :]
    return f"{function} ({place})"


def function_and_place(frame: str) -> tuple[str, str]:
    """The two parts of `function (file:line)`. Either may hold brackets. No place gives ""."""
    if frame.endswith(")"):
        depth, at = 0, len(frame)
        while (opening := frame.rfind("(", 0, at)) > 0:
            depth += frame.count(")", opening, at) - 1
            at = opening
            if depth <= 0:
                return (
                    (frame[: at - 1], frame[at + 1 : -1]) if frame[at - 1] == " " else (frame, "")
                )
    return frame, ""


def is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"


def is_frame_of(frame: str, function: str, file: str) -> bool:
    """Whether a stable name is that of a Python function, given its file's whole path."""
    name, place = function_and_place(frame)
    return name == function and f"/{file}".endswith(f"/{place}")
