"""callgrind's format, which has callers but no stacks.

valgrind's callgrind and cachegrind write it, and so do pyprof2calltree, yappi and others.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code, count, some
from ..call_graph import inclusive_costs
from ..callgrind_costs import UNKNOWN, Costs, Function, parse
from ..model import Reading, without_stacks
from ..variants import defined_at

LINE_BY_LINE = True
_SIGNATURE = re.compile(r"\A# callgrind format|^events: \w.*\n(?:.*\n)*?f[ln]=", re.MULTILINE)
# callgrind adds `'2` to a recursive call, and `'caller` with --separate-callers. Rust has `&'a`.
_CONTEXT = re.compile(r"(?<![&<, ])'")
# In any other producer's names, a quote is part of the name unless only a depth follows it.
_DEPTH = re.compile(r"'(?=\d+$)")
_WITH_LINE = re.compile(r"(.*[^:]):(\d{1,9})")
# cProfile gives a built-in function this file.
_BUILT_IN = "~"
_UNITS = {"Ir": "instructions", "ns": "nanoseconds", "": "events"}


def confidence(start: str) -> float:
    return 1 if _SIGNATURE.search(start) else 0


def read(text: Iterable[str], source: str, rename: Callable[[str], str]) -> Reading:
    costs = parse(text, source)
    producer = _producer(costs)
    notices = tuple(_check_whole(costs, producer, source))
    separator = _CONTEXT if producer == "callgrind" else _DEPTH
    parts = {
        function: list(map(costs.expanded, separator.split(function.name)))
        for function in chain(costs.own, chain.from_iterable(costs.calls))
    }
    named = {f: _name_and_line(f, parts[f][0], costs, producer) for f in parts}
    frames = {f: _frame(f, *named[f], rename) for f in parts}

    own, calls = Counter[str](), Counter[tuple[str, str]]()
    for function, cost in costs.own.items():
        own[frames[function]] += cost
    for (caller, callee), cost in costs.calls.items():
        calls[frames[caller], frames[callee]] += cost
    inclusive, bounded = inclusive_costs(own, calls)
    for frame, cost, is_exact in _outermost_calls(costs, parts, frames):
        inclusive[frame] = cost if is_exact else min(cost, inclusive.get(frame, 0))
        bounded -= {frame} if is_exact else set()

    unit = "microseconds" if producer == "yappi" else _UNITS.get(costs.event, costs.event)
    rows = ((frame, own[frame], cost) for frame, cost in inclusive.items())
    at_most = {named[function][0] for function, frame in frames.items() if frame in bounded}
    reading = without_stacks(source, rows, unit, at_most)
    return replace(reading, notices=(*notices, *reading.notices))


def _producer(costs: Costs) -> str:
    """Two producers do not name themselves, and are known by their headers."""
    settings = costs.settings
    if "creator" in settings:
        return re.split(r"[- ]", settings["creator"])[0]
    if settings.get("event") == "ns : Nanoseconds":
        return "pyprof2calltree"
    is_cachegrind = "cmd" in settings and costs.event == "Ir" and not costs.calls
    return "cachegrind" if is_cachegrind and not {"version", "positions"} & set(settings) else ""


def _check_whole(costs: Costs, producer: str, source: str) -> Iterator[Notice]:
    """A file that was cut short would pass for a faster program."""
    remedy = "Check that the program ran to its end, and that the whole file was copied."
    last_line = "summary" if producer == "cachegrind" else "totals"
    if last_line in costs.sums:
        if costs.sums[last_line] != costs.own.total():
            raise InputError(
                f"{code(source)} is a damaged callgrind file: it does not add up to its total."
            )
        return
    if producer in ("callgrind", "cachegrind"):
        raise InputError(
            f"{code(source)} was cut short: {producer} always ends a file with a `{last_line}:` "
            f"line, and it has none. {remedy}"
        )
    recorded = {f.name for f in chain(costs.own, (caller for caller, _ in costs.calls))}
    called = {callee.name for (_, callee), cost in costs.calls.items() if cost}
    if missing := sorted(called - recorded):
        calls = f"it has calls of {count(len(missing), 'function')} whose costs it lacks"
        if producer == "pyprof2calltree":
            raise InputError(f"{code(source)} was cut short: {calls}: {some(missing)}. {remedy}")
        message = f"{code(source)} may be cut short or filtered: {calls}: {some(missing)}."
        yield Notice("missing-functions", message, remedy)


def _name_and_line(function: Function, name: str, costs: Costs, producer: str) -> tuple[str, int]:
    """Take the line of a function's definition out of its name. The line is 0 if it is unknown."""
    if producer in ("callgrind", "cachegrind"):
        return name, 0
    # yappi writes `name file:line`. pyprof2calltree writes `name:line`, but only for namesakes.
    if found := _WITH_LINE.fullmatch(name):
        return found[1].removesuffix(f" {function.file}"), int(found[2])
    line = costs.first_positions.get(function, "") if producer == "pyprof2calltree" else ""
    return name, int(line) if re.fullmatch(r"\d{1,9}", line) else 0


def _frame(function: Function, name: str, line: int, rename: Callable[[str], str]) -> str:
    place = function.file if function.file != UNKNOWN else function.library.rpartition("/")[2]
    if place in (UNKNOWN, _BUILT_IN):
        return sys.intern(rename(name + f":{line}" * bool(line)))
    return (
        defined_at(rename, name, place, line) if line else sys.intern(rename(f"{name} ({place})"))
    )


def _outermost_calls(
    costs: Costs, parts: dict[Function, list[str]], frames: dict[Function, str]
) -> Iterator[tuple[str, int, bool]]:
    """If the file marks recursive calls, yield each frame's cost in the calls that are not marked.

    That is its exact inclusive cost, unless the frame stands for several functions.
    """
    inner = {f for f, (_, *context) in parts.items() if any(map(str.isdigit, context))}
    if not inner:
        return
    outermost, functions = Counter[str](), defaultdict[str, set[Function]](set)
    in_calls = ((caller, cost) for (caller, _), cost in costs.calls.items())
    for function, cost in chain(costs.own.items(), in_calls):
        name, *context = parts[function]
        functions[frames[function]].add(function._replace(name=name))
        if function not in inner and name not in context:
            outermost[frames[function]] += cost
    for frame, cost in outermost.items():
        yield frame, cost, len(functions[frame]) == 1
