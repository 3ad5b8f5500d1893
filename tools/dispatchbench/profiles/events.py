"""Turning timed events, which may overlap and come in any order, into stacks."""

import heapq
import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from . import limits
from .losses import Losses
from .model import MOST_WEIGHT, Profile, Stack

_ROOT = 0
_NO_CALL = math.inf
# A node takes as much memory as this many frames of a stack do.
_FRAMES_PER_NODE = 25


class Call(NamedTuple):
    """A function's call, which cannot outlast its caller as a range can. 0 is an unknown number."""

    number: int
    """This is greater than the caller's."""
    caller: int


class Timeline:
    """One thread's intervals. They are kept in arrays, because a trace can have millions."""

    def __init__(self, precision: float = 0) -> None:
        """Times that differ by no more than ``precision`` may be the same."""
        self.precision = precision
        self.starts, self.ends = array("d"), array("d")
        self.names: list[str] = []
        self._calls, self._callers = array("d"), array("d")

    def add(self, name: str, start: float, end: float, call: Call | None = None) -> int:
        """Return the interval's index."""
        self.starts.append(start)
        self.ends.append(start)
        self.names.append(name)
        self._calls.append(call.number if call else _NO_CALL)
        self._callers.append(call.caller if call else 0)
        self.end(index := len(self.names) - 1, end)
        return index

    def end(self, index: int, at: float) -> None:
        if not -MOST_WEIGHT < self.starts[index] <= at < MOST_WEIGHT:
            raise ValueError(f"{self.names[index]} ends before it starts, or at an impossible time")
        self.ends[index] = at

    def nest(self, losses: Losses, all_are_calls: bool) -> None:
        """End each call with its caller. If torch misses a return, it ends that call much later."""
        starts, ends, calls = self.starts, self.ends, self._calls
        order = [i for i, call in enumerate(calls) if all_are_calls or call != _NO_CALL]
        order.sort(key=ends.__getitem__, reverse=True)
        order.sort(key=calls.__getitem__)
        order.sort(key=starts.__getitem__)
        around, end_of = list[float](), dict[float, float]()
        for index in order:
            while around and around[-1] <= starts[index] + self.precision:
                around.pop()
            # Numbers are surer than times, which can tie.
            if 0 < calls[index] < _NO_CALL:
                limit = end_of.get(self._callers[index], math.inf)
            else:
                limit = around[-1] if around else math.inf
            if starts[index] <= limit < ends[index]:
                if ends[index] - limit > self.precision:
                    losses.add("outlasting", self.names[index])
                ends[index] = limit
            around.append(ends[index])
            if calls[index]:
                end_of[calls[index]] = ends[index]

    def in_order(self) -> Iterator[tuple[float, float, str]]:
        """Yield the intervals by start, outermost first."""
        starts, ends = self.starts, self.ends
        order = sorted(range(len(starts)), key=self._calls.__getitem__)
        order.sort(key=ends.__getitem__, reverse=True)
        order.sort(key=starts.__getitem__)
        return ((starts[i], ends[i], self.names[i]) for i in order if ends[i] > starts[i])


class CallTree:
    """Gives each moment to the stack of the intervals that are open then, so no time is lost."""

    def __init__(self, source: str, slack: float = 0) -> None:
        """An interval that outlasts its caller by up to ``slack`` has only been rounded."""
        self._source, self._slack = source, slack
        self.losses = Losses()
        self._nodes: dict[tuple[int, str], int] = {}
        self._paths: list[tuple[int, str]] = [(_ROOT, "")]
        self._weights: dict[int, float] = defaultdict(int)
        self._frames_left = limits.FRAMES

    def add(self, timeline: Timeline) -> None:
        active: list[tuple[float, str]] = []
        nodes, ends, now = [_ROOT], list[float](), 0.0

        def advance(to: float) -> None:
            nonlocal now
            while ends and ends[0] <= to:
                end = heapq.heappop(ends)
                self._weights[nodes[-1]] += end - now
                now = end
                self._close(active, nodes, end)
            if active:
                self._weights[nodes[-1]] += to - now
            now = to

        for start, end, name in timeline.in_order():
            advance(start)
            if active and 0 < end - active[-1][0] <= self._slack:
                if end - active[-1][0] > timeline.precision:
                    self.losses.add("outlasting", name)
                end = active[-1][0]
            if len(active) == limits.DEPTH:
                raise limits.too_deep(self._source, f"at {name}")
            active.append((end, name))
            heapq.heappush(ends, end)
            nodes.append(self._node(nodes[-1], name))
        advance(max(ends, default=now))

    def _close(self, active: list[tuple[float, str]], nodes: list[int], end: float) -> None:
        """A range such as `record_function`'s can end while a later interval is still open."""
        at = len(active) - 1
        while active[at][0] != end:
            at -= 1
        del active[at], nodes[at + 1 :]
        for _, name in active[at:]:
            self._spend(1)
            nodes.append(self._node(nodes[-1], name))

    def _node(self, parent: int, name: str) -> int:
        if (node := self._nodes.get(key := (parent, name))) is None:
            self._spend(_FRAMES_PER_NODE)
            node = self._nodes[key] = len(self._paths)
            self._paths.append(key)
        return node

    def _spend(self, frames: int) -> None:
        self._frames_left -= frames
        if self._frames_left < 0:
            raise limits.exceeded(
                self._source, f"has more than {limits.FRAMES:,} frames in its stacks"
            )

    def profile(self, divisor: float = 1) -> Profile:
        def stack(node: int) -> Stack:
            names = []
            while node != _ROOT:
                node, name = self._paths[node]
                names.append(name)
            self._spend(len(names))
            return tuple(reversed(names))

        return Profile({stack(node): w / divisor for node, w in self._weights.items() if w > 0})
