"""The folded stacks of ``torch.profiler``'s ``export_stacks``, in microseconds.

It records only the callers of each event, so a function's own time is listed under its caller.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TextIO

from ...base.notices import Notice
from ..model import Reading
from ..variants import defined_at
from . import folded

LINE_BY_LINE = True
# torch turns every space of a frame's name into an underscore.
_SIGNATURE = re.compile(
    r"(^|;)([^\s;]+\(\d+\):_|<built-in_(method|function)_|nn\.Module:_)", re.MULTILINE
)
_PYTHON_FUNCTION = re.compile(r"(.+)\((\d+)\):_(.+)")
_SPACES = (
    (
        re.compile(r"<built-in_method_(\w+?)_of_(.+)_object_at_(0x\w+)>"),
        r"<built-in method \1 of \2 object at \3>",
    ),
    (re.compile(r"<built-in_(function|method)_(.+)>"), r"<built-in \1 \2>"),
    (re.compile(r"nn\.Module:_(.+)"), r"nn.Module: \1"),
)


def confidence(start: str) -> float:
    return 0.4 if _SIGNATURE.search(start) else 0


def read(text: TextIO, source: str, rename: Callable[[str], str]) -> Reading:
    def frame(name: str) -> str:
        if function := _PYTHON_FUNCTION.fullmatch(name):
            file = function[1].replace("<frozen_", "<frozen ")
            return defined_at(rename, function[3], file, function[2])
        for pattern, spaced in _SPACES:
            if found := pattern.fullmatch(name):
                return rename(found.expand(spaced))
        return rename(name)

    reading = folded.read(text, source, frame)
    message = (
        "`export_stacks` records only the callers of each event, so a function's own time is "
        "listed under its caller."
    )
    remedy = "`export_chrome_trace` gives each function its own time."
    notices = (*reading.notices, Notice("callers-only", message, remedy, "note"))
    return replace(reading, samples=None, weights_in="microseconds", notices=notices)
