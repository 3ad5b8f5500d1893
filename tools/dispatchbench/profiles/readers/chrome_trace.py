"""Chrome's trace events, as ``torch.profiler`` and ``py-spy record -f chrometrace`` write."""

import math
import re
import sys
from collections.abc import Callable
from functools import cache
from io import TextIOWrapper

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code, count
from .. import json_profiles, trace_events
from ..events import Call, CallTree, Timeline
from ..losses import Losses
from ..model import Reading
from ..trace_events import Arguments, Trace
from ..trace_marks import Marks
from ..trace_processes import on_device
from ..variants import defined_at

LINE_BY_LINE = False
_KEYS = re.compile(r'\s*[{[].*"(traceEvents|schemaVersion|ph)"\s*:', re.DOTALL)
_PYTHON_FUNCTION = re.compile(r"(.+)\((\d+)\): (.+)")
# These are the profiler's own spans, and no work.
_OWN = ("Trace", "overhead")
# These phases begin a span that belongs to no thread, or hold a sampling profiler's data.
_UNREAD = ("b", "S", "P")
_NO_ARGUMENTS = Arguments()
# Times are in microseconds, with up to three decimals. Older versions of torch write none.
_NS_PER_US = 1000


def confidence(start: str) -> float:
    return 0.9 if _KEYS.match(start) else 0


def read(text: TextIOWrapper, source: str, rename: Callable[[str], str]) -> Reading:
    return parse(json_profiles.content(text, source), source, rename)


def parse(data: bytes, source: str, rename: Callable[[str], str]) -> Reading:
    """Add up the threads of the host. A device's timeline runs beside them, and is left out."""
    tree = CallTree(source, slack=_NS_PER_US)
    losses, notices = tree.losses, []
    with json_profiles.decoding(source, "Chrome trace"):
        trace = trace_events.decode(data, source)
        threads = _threads(trace, rename, losses)
    if not trace.is_closed:
        message = f"{code(source)} ends without its `]`, and was read up to its last event."
        notices.append(Notice("open-trace", message, "Check that the recording finished.", "note"))
    if len(threads) > 1:
        message = (
            f"{code(source)}: added up {len(threads)} threads, including the time that they wait."
        )
        notices.append(
            Notice("several-threads", message, "Use `--focus` to choose the work.", "note")
        )
    samples = trace.samples
    del trace
    while threads:
        tree.add(threads.pop())
    if not (profile := tree.profile(_NS_PER_US)).stacks:
        raise _no_time(source, losses, samples)
    if samples:
        message = f"{code(source)}: left out the {count(samples, 'sample')} beside its events."
        notices.append(Notice("unread-samples", message, "The times are the events'.", "note"))
    return Reading(source, profile, None, "microseconds", (*notices, *losses.notices(source)))


def _threads(trace: Trace, rename: Callable[[str], str], losses: Losses) -> list[Timeline]:
    @cache
    def frame(name: str, file: str | None, line: int | None) -> str:
        if file:
            return sys.intern(rename(f"{name} ({file}:{line})" if line else f"{name} ({file})"))
        if function := _PYTHON_FUNCTION.fullmatch(name):
            return defined_at(rename, function[3], function[1], function[2])
        return sys.intern(rename(name) or "[unnamed]")

    is_on_device, origin = on_device(trace), None
    threads: dict[tuple[str, str], Timeline] = {}
    marks: dict[tuple[str, str], Marks] = {}
    for event in trace:
        if event.ph in _UNREAD:
            losses.add("unread", event.name)
        if event.ph not in ("X", "B", "E"):
            continue
        if event.cat in _OWN or is_on_device(event):
            if event.ph != "E":
                losses.add("own" if event.cat in _OWN else "device", event.name)
            continue
        origin = event.ts if origin is None else origin
        # Some versions of torch write one id both as a number and as a string.
        key, at = (str(event.pid), str(event.tid)), round(float(event.ts - origin) * _NS_PER_US)
        if key not in threads:
            # The producer may have held its times as floats.
            threads[key] = Timeline(precision=1 + 2 * math.ulp(origin) * _NS_PER_US)
        thread, args = threads[key], event.args or _NO_ARGUMENTS
        if event.ph != "X" and key not in marks:
            marks[key] = Marks(thread)
        if event.ph == "E":
            marks[key].end(sys.intern(event.name), at)
            continue
        name = frame(
            event.name,
            args.filename if isinstance(args.filename, str) else None,
            args.line if isinstance(args.line, int) else None,
        )
        if event.ph == "B":
            marks[key].begin(sys.intern(event.name), name, at)
        elif event.dur < 0:
            losses.add("no-duration", name)
        else:
            call = _call(args) if event.cat == "python_function" else None
            thread.add(name, at, at + round(event.dur * _NS_PER_US), call)
    for key, thread in threads.items():
        if key in marks:
            marks[key].pair(losses)
        thread.nest(losses, all_are_calls=key in marks)
    return list(threads.values())


def _call(args: Arguments) -> Call:
    number, caller = args.python_id, args.python_parent_id
    return Call(number if isinstance(number, int) else 0, caller if isinstance(caller, int) else 0)


def _no_time(source: str, losses: Losses, samples: int) -> InputError:
    causes = [notice.message for notice in losses.notices(source)]
    if samples or "unread" in losses:
        causes.append(
            "Samples in a Chrome trace are not read. Open it in speedscope, and export it there."
        )
    else:
        causes.append("In `torch.profiler.profile`, include `ProfilerActivity.CPU`.")
    return InputError(
        f"{code(source)} is a Chrome trace with no timed event on the host. {' '.join(causes)}"
    )
