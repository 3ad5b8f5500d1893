"""Following a program as it runs, to list its sites or to pause at one."""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from types import CodeType, FrameType
from typing import Any

from .model import Key, Line, Stop
from .sites import Site, Variables
from .units import Unit, units_of

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# A helper that is called in a loop seldom does anything new after this many calls.
_MOST_OCCURRENCES = 20


class Leave(BaseException):
    """Ends a program early. Its own `except Exception` does not stop this."""


@dataclass
class _Frame:
    units: Mapping[int, Unit]
    arguments: Variables
    unit: Unit | None = None
    loop: Unit | None = None
    keys: dict[Unit, tuple[Key, ...]] = field(default_factory=dict)


class Visitor:
    def __init__(self, is_test: Callable[[str], bool]) -> None:
        self._is_test, self._units = cache(is_test), cache(_units_to_follow)
        self._seen = Counter[str]()
        self._frames: list[_Frame] = []

    def offer(self, site: Site) -> None:
        """A benchmark calls this in place of its own timer."""
        self._offered(self._key(site.statement), site)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Follow the statements of the tests that run in the block."""
        # Python calls this for each module that is not loaded yet. Tracing would slow it fivefold.
        machinery: Any = sys.modules["importlib._bootstrap"]
        load = machinery._find_and_load
        machinery._find_and_load = partial(_untraced, load)
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            machinery._find_and_load = load

    def _key(self, statement: str) -> Key:
        self._seen[statement] += 1
        return statement, self._seen[statement] - 1

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        # This runs at every call. Hashing code is slow, so its file is looked at first.
        if not (self._is_test(frame.f_code.co_filename) and (units := self._units(frame.f_code))):
            return self._other_call(frame)
        self._frames.append(_Frame(units, dict(frame.f_locals)))
        return self._in_test

    def _in_test(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            self._frames.pop()
        elif event == "line" and self._frames:
            own = self._frames[-1]
            unit = own.units.get(frame.f_lineno)
            loop = unit and (unit.loop or (unit if unit.is_loop else None))
            entered = [
                u for u in dict.fromkeys([loop, unit]) if u and u not in (own.loop, own.unit)
            ]
            own.unit, own.loop = unit, loop
            for each in entered:
                own.keys[each] = tuple(map(self._key, each.pieces))
                self._entered(frame, own, each)
        return self._in_test

    def _offered(self, key: Key, site: Site) -> None:
        raise NotImplementedError

    def _entered(self, frame: FrameType, own: _Frame, unit: Unit) -> None:
        raise NotImplementedError

    def _other_call(self, frame: FrameType) -> Any:
        return None


def _untraced(function: Callable[..., Any], *arguments: Any) -> Any:
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return function(*arguments)
    finally:
        sys.settrace(tracer)


def _units_to_follow(code: CodeType) -> Mapping[int, Unit]:
    is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & _SUSPENDS
    return units_of(code) if is_function else {}


class Finder(Visitor):
    """Lists the places where a program could be paused, with the wanted lines that each runs."""

    def __init__(
        self,
        is_test: Callable[[str], bool],
        wanted: Mapping[str, frozenset[int]],
        packages: tuple[str, ...],
        enough_s: float | None = None,
    ) -> None:
        """``wanted`` has lines by the path of their file, and ``packages`` has folders.

        A test that has run a wanted line is left after ``enough_s``.
        """
        super().__init__(is_test)
        self._wanted, self._packages = wanted, packages
        self._deadline, self.has_left = time.monotonic() + (enough_s or math.inf), False
        self._has_wanted = cache(self._has_wanted_lines)
        self._stops: dict[tuple[Key, ...], Stop] = {}
        self._lines: dict[tuple[Key, ...], set[Line]] = defaultdict(set)
        self._entering: set[tuple[Key, ...]] = set()

    @property
    def stops(self) -> list[Stop]:
        return [
            Stop(keys, s.kind, keys in self._entering, sorted(self._lines[keys]))
            for keys, s in self._stops.items()
        ]

    def _offered(self, key: Key, site: Site) -> None:
        self._stops[key,] = Stop((key,), "benchmark")

    def _entered(self, frame: FrameType, own: _Frame, unit: Unit) -> None:
        if self._lines and time.monotonic() > self._deadline:
            self.has_left = True
            raise Leave
        if (keys := own.keys[unit]) and keys[0][1] < _MOST_OCCURRENCES:
            self._stops[keys] = Stop(keys, "loop" if unit.is_loop else "statement")

    def _running(self) -> Iterator[tuple[Key, ...]]:
        """Yield the innermost statement that is running, and every loop around it."""
        units = [(own, own.loop) for own in self._frames] + [(f, f.unit) for f in self._frames[-1:]]
        return (own.keys[unit] for own, unit in units if unit and own.keys[unit] in self._stops)

    def _has_wanted_lines(self, code: CodeType) -> bool:
        return not self._wanted[code.co_filename].isdisjoint(line for *_, line in code.co_lines())

    def _other_call(self, frame: FrameType) -> Any:
        if (file := frame.f_code.co_filename).startswith(self._packages):
            caller = frame.f_back
            if not (caller and caller.f_code.co_filename.startswith(self._packages)):
                self._entering.update(self._running())
        return self._in_change if file in self._wanted and self._has_wanted(frame.f_code) else None

    def _in_change(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and frame.f_lineno in self._wanted[file := frame.f_code.co_filename]:
            for keys in self._running():
                self._lines[keys].add((file, frame.f_lineno))
        return self._in_change


class Pauser(Visitor):
    """Calls ``work`` when the program comes to one site, and then leaves the program."""

    def __init__(self, is_test: Callable[[str], bool], key: Key, work: Callable[[Site], None]):
        super().__init__(is_test)
        self._wanted, self._work, self.arrived = key, work, False

    def _offered(self, key: Key, site: Site) -> None:
        if key == self._wanted:
            self._pause(site)

    def _entered(self, frame: FrameType, own: _Frame, unit: Unit) -> None:
        if self._wanted not in own.keys[unit]:
            return
        statement, names, setup = self._wanted[0], frame.f_globals, cache(unit.setup)

        def set_up() -> Variables:
            exec(setup(), made := {**names, **own.arguments})
            return made

        site = Site(statement, statement, dict(frame.f_locals), names, set_up)
        # Python does not trace what a trace function calls, unless it is called in this way.
        sys.call_tracing(self._pause, (site,))

    def _pause(self, site: Site) -> None:
        sys.settrace(None)
        if not self.arrived:
            self.arrived = True
            self._work(site)
        raise Leave
