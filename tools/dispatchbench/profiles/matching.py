"""The name under which a frame is the same in two recordings, as far as it alone can tell."""

import re

from ..base.text import function_and_place

_LINE_NUMBER = re.compile(r":-?\d+(?=\)$)")
# perf's `file.c:12` and async-profiler's `Class.method:12`. Any other `name:1` may be anything.
_BARE_LINE_NUMBER = re.compile(r"(\.[A-Za-z_<$][\w$>]{0,200}):\d+$")
# Where a library is loaded changes at every start, and a Rust symbol's hash at every build.
_ADDRESS = re.compile(r"^0x[0-9a-fA-F]+(?= \(|$|_\[\w\]$)")
_INNER_ADDRESS = re.compile(
    r"(\+0x[0-9a-fA-F]+|::h[0-9a-f]{16})(?= \(|$|_\[\w\]$)"
    r"| <(0x)?[0-9a-f]+>(?=\]$)|( at |[/.])0x[0-9a-fA-F]{8,}"
)
# py-spy's spellings, then stackcollapse-perf's and async-profiler's.
_PROCESS = re.compile(r'process \d+(?=:"|$)')
_IN_COMMAND = re.compile(r'(?<=\s)/\S*/|(?<=^:")/\S*/|(?<=tracker_fd=)\d+|(?<=pipe_handle=)\d+')
_THREAD = re.compile(r"thread \((0x[0-9a-fA-F]+|\d+)\)")
_OTHER_IDS = re.compile(r"-(\d+|\?)/\d+$| tid=\d+(?=\]$)")
_INSTALLED = re.compile(
    r".*/(site-packages|dist-packages|lib(64)?/python\d\.\d+t?)/|\w:.*/[Pp]ython[^/]*/[Ll]ib/"
)
_PYTHON_VERSION = re.compile(r"(?<=libpython)\d\.\d+t?(?=\.)|(?<=\.cpython)-\d+t?(?=-)")


def stable_name(frame: str, lines: bool = False) -> str:
    """With ``lines``, a line number stays."""
    if process := _PROCESS.match(frame):
        return "process" + _IN_COMMAND.sub("", frame[process.end() :])
    if thread := _THREAD.match(frame):
        return "thread" + frame[thread.end() :]
    if not lines:
        bare = frame[-1:].isdigit()
        frame = _BARE_LINE_NUMBER.sub(r"\1", frame) if bare else _LINE_NUMBER.sub("", frame)
    if "0x" in frame or "::h" in frame or frame.endswith(">]"):
        frame = _INNER_ADDRESS.sub("", _ADDRESS.sub("[unknown]", frame)) or frame
    function, place = function_and_place(frame)
    if not place:
        return _OTHER_IDS.sub("", frame) or frame
    place = _PYTHON_VERSION.sub("", place.replace("\\", "/"))
    if is_absolute(place) and (installed := _INSTALLED.match(place)):
        place = place[installed.end() :]
    return f"{function} ({place})"


def is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"


def is_frame_of(frame: str, function: str, file: str) -> bool:
    """Whether a stable name is that of a Python function, given its file's whole path."""
    name, place = function_and_place(frame)
    return name == function and f"/{file}".endswith(f"/{place}")
