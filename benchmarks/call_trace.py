"""Which Python functions a case calls, how often, and which of their lines it runs."""

import os
import sys
from collections import Counter, defaultdict
from functools import cache
from types import CodeType, FrameType
from typing import Any

from .loop import Loop

# Work that recurs every N calls is counted in its true proportion if N divides this number.
_TRACED_CALLS = 12


def trace(loop: Loop) -> list[dict[str, Any]]:
    """Describe each function. Those of one name in one file count as one, as in a profile."""
    calls, lines = Counter[CodeType](), defaultdict[CodeType, set[int]](set)
    depth = 0

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal depth
        if not (depth or frame.f_code is loop.function.__code__):
            return None
        depth += 1
        calls[frame.f_code] += 1
        return on_line

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal depth
        depth -= event == "return"
        if event == "line":
            lines[frame.f_code].add(frame.f_lineno)
        return on_line

    times, previous = max(1, loop.at_most(_TRACED_CALLS)), sys.gettrace()
    with loop.around():
        sys.settrace(on_call)
        try:
            loop.elapsed_ns(times)
        finally:
            sys.settrace(previous)

    functions: dict[str, dict[str, Any]] = {}
    for code, number in calls.items():
        name = f"{getattr(code, 'co_qualname', code.co_name)} ({_short(code.co_filename)})"
        new = {"name": name, "file": code.co_filename, "calls": 0, "lines": []}
        function = functions.setdefault(name, new)
        function["calls"] += 1 if code is loop.function.__code__ else number / times
        function["lines"] = sorted({*function["lines"], *lines[code]})
    return list(functions.values())


@cache
def _short(file: str) -> str:
    """Shorten a path as py-spy does, to start at its top-level package."""
    folder = os.path.dirname(file)
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return os.path.relpath(file, folder) if os.path.isabs(file) else file
