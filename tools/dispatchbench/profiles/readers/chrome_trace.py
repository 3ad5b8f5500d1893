"""Chrome's trace events, as ``torch.profiler`` and ``py-spy record -f chrometrace`` write."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from io import TextIOWrapper

import msgspec

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code, count
from .. import json_profiles
from ..events import CallTree, Timeline
from ..model import Reading
from ..variants import defined_at

LINE_BY_LINE = False
_KEYS = re.compile(r'\s*[{[].*"(traceEvents|schemaVersion|ph)"\s*:', re.DOTALL)
_PYTHON_FUNCTION = re.compile(r"(.+)\((\d+)\): (.+)")
# These are the profiler's own spans, and no work.
_OWN = ("Trace", "overhead")
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset", "gpu_user_annotation", "cuda_sync")
# Times are in microseconds, with up to three decimals. Older versions of torch write none.
_NS_PER_US = 1000


class _Place(msgspec.Struct):
    filename: object = None
    line: object = None


class _Event(msgspec.Struct):
    ph: str = ""
    name: str = ""
    cat: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: float = 0
    dur: float = 0
    args: _Place | None = None


class _Trace(msgspec.Struct):
    traceEvents: list[msgspec.Raw] | None = None


def confidence(start: str) -> float:
    return 0.9 if _KEYS.match(start) else 0


def read(text: TextIOWrapper, source: str, rename: Callable[[str], str]) -> Reading:
    return parse(json_profiles.content(text, source), source, rename)


def parse(data: bytes, source: str, rename: Callable[[str], str]) -> Reading:
    """Add up the threads of the host. A GPU's timeline runs beside them, and is left out."""

    @cache
    def frame(name: str, file: str | None, line: int | None) -> str:
        if file:
            return sys.intern(rename(f"{name} ({file}:{line})" if line else f"{name} ({file})"))
        if function := _PYTHON_FUNCTION.fullmatch(name):
            return defined_at(rename, function[3], function[1], function[2])
        return sys.intern(rename(name) or "[unnamed]")

    threads, on_device = defaultdict[tuple[object, object], Timeline](Timeline), 0
    tree, origin = CallTree(source, slack=_NS_PER_US), None
    with json_profiles.decoding(source, "Chrome trace"):
        for event in _events(data, source):
            if event.ph not in ("X", "B", "E") or event.cat in _OWN:
                continue
            if event.cat in _ON_DEVICE:
                on_device += 1
                continue
            origin = event.ts if origin is None else origin
            thread, at = threads[event.pid, event.tid], round((event.ts - origin) * _NS_PER_US)
            if event.ph == "E":
                thread.end(at)
                continue
            file, line = (event.args.filename, event.args.line) if event.args else (None, None)
            name = frame(
                event.name,
                *(p if isinstance(p, t) else None for p, t in ((file, str), (line, int))),
            )
            if event.ph == "B":
                thread.begin(name, at)
            # torch gives a duration of -1 to an event that had not ended.
            elif event.dur > 0:
                thread.add(name, at, at + round(event.dur * _NS_PER_US))
    notices = []
    if len(threads) > 1:
        message = (
            f"{code(source)}: added up {len(threads)} threads, including the time that they wait."
        )
        notices.append(
            Notice("several-threads", message, "Use `--focus` to choose the work.", "note")
        )
    while threads:
        tree.add(threads.popitem()[1])
    if not (profile := tree.profile(_NS_PER_US)).stacks:
        raise InputError(
            f"{code(source)} is a Chrome trace with no timed event on the host. In "
            "`torch.profiler.profile`, include `ProfilerActivity.CPU`."
        )
    if on_device:
        message = f"{code(source)}: left out {count(on_device, 'event')} that ran on a GPU."
        notices.append(Notice("gpu-events", message, "The times are the host's.", "note"))
    return Reading(source, profile, None, "microseconds", tuple(notices))


def _events(data: bytes, source: str) -> Iterator[_Event]:
    document = msgspec.json.decode(data, type=_Trace | list[msgspec.Raw])
    events = document if isinstance(document, list) else document.traceEvents
    if events is None:
        raise InputError(
            f"{code(source)} is JSON, but not speedscope's, and not a Chrome trace. Record with "
            "`py-spy record -f raw`, or call `export_chrome_trace` on torch's profiler."
        )
    return map(msgspec.json.Decoder(_Event, strict=False).decode, events)
