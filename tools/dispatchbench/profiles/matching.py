"""Removing the parts of a frame's name that vary between recordings of the same code."""

import re

from ..base.text import function_and_place

_LINE_NUMBER = re.compile(r":-?\d+(?=\)$)")
# perf's `file.c:12` and async-profiler's `Class.method:12`. Any other `name:1` is left alone.
_BARE_LINE_NUMBER = re.compile(r"(\.[A-Za-z_<$][\w$>]{0,200}):\d+$")
# A library's address changes with every process, and a Rust symbol's hash with every build.
_ADDRESS = re.compile(r"^0x[0-9a-fA-F]+(?= \(|$|_\[\w\]$)")
_INNER_ADDRESS = re.compile(
    r"(\+0x[0-9a-fA-F]+|::h[0-9a-f]{16})(?= \(|$|_\[\w\]$)"
    r"| <(0x)?[0-9a-f]+>(?=\]$)|( at |[/.])0x[0-9a-fA-F]{8,}"
)
# Process and thread ids, as written by py-spy, and then by stackcollapse-perf and async-profiler.
_PROCESS = re.compile(r'process \d+(?=:"|$)')
_IN_COMMAND = re.compile(r'(?<=\s)/\S*/|(?<=^:")/\S*/|(?<=tracker_fd=)\d+|(?<=pipe_handle=)\d+')
_THREAD = re.compile(r"thread \((0x[0-9a-fA-F]+|\d+)\)")
_OTHER_IDS = re.compile(r"-(\d+|\?)/\d+$| tid=\d+(?=\]$)")
_INSTALLED = re.compile(
    r".*/(site-packages|dist-packages|lib(64)?/python\d\.\d+t?)/|\w:.*/[Pp]ython[^/]*/[Ll]ib/"
)
# Other profilers' ways to write a Python frame, and py-spy's way for each.
_SPELLINGS = (
    (re.compile(r"py::([^:]+):(.+?)(_\[\w\])?"), r"\1 (\2)"),
    (re.compile(r"(.+\.py|<[^<>]+>[.\d]*):([\w.<>]*[A-Za-z_>]\w*):(-?\d+)"), r"\2 (\1:\3)"),
    (re.compile(r"(.+\.py|<[^<>]+>[.\d]*):(\d+):([A-Za-z_<][\w.<>]*)"), r"\3 (\1:\2)"),
    (re.compile(r"(.+\.py|<[^<>]+>[.\d]*):(\d+)\(([\w.<>]+)\)"), r"\3 (\1:\2)"),
    (re.compile(r"(.+\.py|<[^<>]+>[.\d]*)\((\d+)\): ([\w.<>]+)"), r"\3 (\1:\2)"),
    (re.compile(r"([\w.<>]+)[: ]([^\s:(]+\.py):(\d+)"), r"\1 (\2:\3)"),
    (re.compile(r"(.+ \(.+\.py:\d+):\d+\)"), r"\1)"),
    (re.compile(r"(tid|pid):\d+"), r"\1"),
    (re.compile(r"(ProfilerStep)#\d+"), r"\1"),
)
_USUAL = re.compile(r" \([^:()]*(:\d+)?\)$")
_LONGEST_RESPELLED = 500
_PYTHON_VERSION = re.compile(r"(?<=libpython)\d\.\d+t?(?=\.)|(?<=\.cpython)-\d+t?(?=-)")


def stable_name(frame: str, lines: bool = False) -> str:
    """Return the name to match a frame by. It keeps its line number only if ``lines`` is set.

    Without that number, two lambdas in one file become one frame.
    """
    if process := _PROCESS.match(frame):
        return "process" + _IN_COMMAND.sub("", frame[process.end() :])
    if thread := _THREAD.match(frame):
        return "thread" + frame[thread.end() :]
    if len(frame) <= _LONGEST_RESPELLED:
        frame = _in_py_spys_spelling(frame)
    if not lines:
        bare = frame[-1:].isdigit()
        frame = _BARE_LINE_NUMBER.sub(r"\1", frame) if bare else _LINE_NUMBER.sub("", frame)
    if "0x" in frame or "::h" in frame or frame.endswith(">]"):
        frame = _INNER_ADDRESS.sub("", _ADDRESS.sub("[unknown]", frame)) or frame
    function, location = function_and_place(frame)
    if not location:
        return _OTHER_IDS.sub("", frame) or frame
    location = _PYTHON_VERSION.sub("", location.replace("\\", "/"))
    if is_absolute(location) and (installed := _INSTALLED.match(location)):
        location = location[installed.end() :]
    return f"{function} ({location})"


def _in_py_spys_spelling(frame: str) -> str:
    for pattern, spelling in () if _USUAL.search(frame) else _SPELLINGS:
        if found := pattern.fullmatch(frame):
            return found.expand(spelling)
    return frame


def is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"
