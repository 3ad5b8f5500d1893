"""Trying a program's statement: its time, the changed lines that it runs, and their share."""

import hashlib
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from inspect import ismodule
from types import CodeType, FrameType, MethodType
from unittest import mock

from ..cases.case import seed_generators
from ..errors import UserError
from ..programs.model import Line, Renewal, SiteTrial
from ..programs.sites import Site
from ..replies import Part
from ..timing.loop import Loop, names_in
from ..tracer import trace
from . import result

# The quickest of this many calls is close enough to size a block, unless time runs out first.
_TIMED_CALLS, _TIMING_S = 8, 0.02
# A cache that a call fills is full, and a one-time setup is over, after this many calls.
_SETTLING_CALLS = 2


def try_out(
    site: Site, renewal: Renewal, goals: Mapping[str, Sequence[Line]], longest_ns: float | None
) -> SiteTrial:
    """``goals`` has the lines of each change. A call over ``longest_ns`` is not examined."""
    loop, before = site.loop(renewal), _described(site)
    first, _ = _traced(loop, goals)
    call_ns, whole_ns = _timed(loop)
    if longest_ns and whole_ns > longest_ns:
        return SiteTrial(call_ns, whole_ns - call_ns)
    loop.rough_ns = whole_ns
    loop.elapsed_ns(loop.at_most(_SETTLING_CALLS))
    later, functions = _traced(loop, goals)
    if longest_ns and any(each.co_filename == mock.__file__ for each in loop.functions()):
        raise UserError("it calls a mock, which keeps a record of every call")
    shares, changes_inputs = _shares(loop, functions), repr(_described(site)) != repr(before)
    seed_generators(0, "cpu")
    is_repeatable = renewal == "none" and not (changes_inputs or site.needs_set_up)
    returned = result.parts(site.result()) if is_repeatable else []
    return SiteTrial(
        call_ns,
        whole_ns - call_ns,
        lines=sorted(later),
        lines_lost=len(first - later),
        shares=shares,
        changes_inputs=changes_inputs,
        inputs=[(p.path, f"{p.type} {p.dtype} {p.shape} {p.text}") for p in before],
        elements=max(map(_elements, [*before, *returned]), default=0),
        digest=hashlib.sha256(ascii([before, returned]).encode()).hexdigest(),
    )


def _described(site: Site) -> list[Part]:
    # A benchmark's method keeps its inputs in its instance.
    constants = {n: site.namespace[n] for n in names_in(site.code) & site.namespace.keys()}
    data = {n: v for n, v in sorted(constants.items()) if not callable(v) and not ismodule(v)}
    inputs = {**data, **site.inputs}.items()
    return result.parts({n: v.__self__ if isinstance(v, MethodType) else v for n, v in inputs})


def _elements(part: Part) -> int:
    return math.prod(map(int, re.findall(r"\d+", part.shape or "")))


def _timed(loop: Loop) -> tuple[float, float]:
    """Return the ns of a call, without and with the making of its inputs."""
    times, deadline = list[tuple[float, float]](), time.monotonic() + _TIMING_S
    while len(times) < _TIMED_CALLS and (not times or time.monotonic() < deadline):
        started_ns = time.perf_counter_ns()
        times.append((max(loop.elapsed_ns(1), 1.0), time.perf_counter_ns() - started_ns))
    call_ns, whole_ns = map(min, zip(*times, strict=True))
    return call_ns, whole_ns if loop.renews else call_ns


def _traced(
    loop: Loop, goals: Mapping[str, Sequence[Line]]
) -> tuple[set[Line], dict[CodeType, set[str]]]:
    """Return the lines that a call runs in the goals' files, and each function's goals."""
    owners: dict[Line, list[str]] = defaultdict(list)
    for name, own in goals.items():
        for file, number in own:
            owners[file, number].append(name)
    lines, functions = set[Line](), defaultdict[CodeType, set[str]](set)

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event == "line":
            lines.add(line := (frame.f_code.co_filename, frame.f_lineno))
            if line in owners:
                functions[frame.f_code].update(owners[line])

    trace(partial(loop.elapsed_ns, 1), on_event, "lines", files={file for file, _ in owners})
    return lines, functions


def _shares(loop: Loop, functions: Mapping[CodeType, set[str]]) -> dict[str, float]:
    """Return the share of a call's time that each goal's functions take, with their callees."""
    root, spent_ns, depths = loop.function.__code__, Counter[str](), Counter[str]()
    owners = {**functions, root: {""}}

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event in ("call", "return"):
            step = 1 if event == "call" else -1
            for name in owners.get(frame.f_code, ()):
                depths[name] += step
                if depths[name] == (event == "call"):
                    spent_ns[name] -= step * time.perf_counter_ns()

    if functions:
        trace(partial(loop.elapsed_ns, 1), on_event, "calls", root)
    return {name: ns / spent_ns[""] for name, ns in spent_ns.items() if name}
