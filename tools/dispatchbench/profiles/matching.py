"""The name under which a frame is the same in two recordings."""

import re

_LINE_NUMBER = re.compile(r":\d+\)$")
# Where a library is loaded changes at every start.
_ADDRESS = re.compile(r"^0x[0-9a-fA-F]+(?= \(|$)")
_PROCESS_ID = re.compile(r'^process \d+(?=:"|$)')
_THREAD_ID = re.compile(r"^thread \((0x[0-9a-fA-F]+|\d+)\)")


def stable_name(frame: str) -> str:
    frame = _LINE_NUMBER.sub(")", frame)
    frame = _ADDRESS.sub("[unknown]", frame)
    frame = _PROCESS_ID.sub("process", frame)
    return _THREAD_ID.sub("thread", frame)


def is_frame_of(frame: str, function: str, file: str) -> bool:
    """Whether a stable name is that of a Python function, given its file's whole path."""
    name, _, place = frame.removesuffix(")").partition(" (")
    return name == function and file.endswith(f"/{place}")
