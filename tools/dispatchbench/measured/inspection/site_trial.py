"""Trying a program's statement: its time, the changed lines that it runs, and their share."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from types import CodeType, FrameType, MethodType

from ..programs.model import Line, Renewal, SiteTrial
from ..programs.sites import Site
from ..replies import Part
from ..timing.loop import Loop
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
    return SiteTrial(
        call_ns,
        whole_ns - call_ns,
        lines=sorted(later),
        lines_lost=len(first - later),
        shares=_shares(loop, functions),
        changes_inputs=repr(_described(site)) != repr(before),
        inputs=[(p.path, f"{p.type} {p.dtype} {p.shape} {p.text}") for p in before],
    )


def _described(site: Site) -> list[Part]:
    # A benchmark's method keeps its inputs in its instance.
    inputs = site.inputs.items()
    return result.parts({n: v.__self__ if isinstance(v, MethodType) else v for n, v in inputs})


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
