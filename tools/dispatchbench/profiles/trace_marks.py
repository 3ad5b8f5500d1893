"""Pairing the begin and end events of one thread of a Chrome trace, which come in any order."""

from array import array
from collections import Counter, defaultdict
from itertools import groupby

from .events import Timeline
from .losses import Losses

_NONE = -1


class Marks:
    """A begin is added to the timeline at once, and ``pair`` gives it its end."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._times, self._intervals = array("d"), array("q")
        self._names: list[str] = []

    def begin(self, name: str, frame: str, at: float) -> None:
        self._add(name, at, self._timeline.add(frame, at, at))

    def end(self, name: str, at: float) -> None:
        self._add(name, at, _NONE)

    def _add(self, name: str, at: float, interval: int) -> None:
        self._times.append(at)
        self._intervals.append(interval)
        self._names.append(name)

    def pair(self, losses: Losses) -> None:
        if not self._names:
            return
        timeline, times = self._timeline, self._times
        last = max(max(times), max(timeline.ends, default=times[0]))
        order = sorted(range(len(times)), key=times.__getitem__)
        waiting, stray = self._pair_by_name(order, last)
        # The format does not require that an end repeats the name of its begin.
        opened = []
        for mark in order:
            if mark in waiting:
                opened.append(self._intervals[mark])
            elif mark in stray and opened:
                timeline.end(opened.pop(), times[mark])
            elif mark in stray:
                losses.add("unbegun", self._names[mark])
        for interval in opened:
            losses.add("unended", timeline.names[interval])

    def _pair_by_name(self, order: list[int], last: float) -> tuple[set[int], set[int]]:
        """Return the begins and ends that are left. Such a begin ends with its caller, or last."""
        stack, depths = list[int](), Counter[str]()
        passed_over, stray = defaultdict[str, list[int]](list), set[int]()

        def close(name: str, at: float) -> bool:
            if not (depths[name] if name else stack):
                return False
            while True:
                begin = stack.pop()
                depths[self._names[begin]] -= 1
                self._timeline.end(self._intervals[begin], at)
                if name in ("", self._names[begin]):
                    return True
                passed_over[self._names[begin]].append(begin)

        for at, marks in groupby(order, self._times.__getitem__):
            unmatched = []
            for mark in marks:
                if self._intervals[mark] != _NONE:
                    stack.append(mark)
                    depths[self._names[mark]] += 1
                elif not close(self._names[mark], at):
                    unmatched.append(mark)
            # Events of the same time may be listed in any order, even an end before its begin.
            for mark in unmatched:
                if close(name := self._names[mark], at):
                    continue
                if passed_over[name]:
                    self._timeline.end(self._intervals[passed_over[name].pop()], at)
                else:
                    stray.add(mark)
        for begin in stack:
            self._timeline.end(self._intervals[begin], last)
        return set(stack).union(*passed_over.values()), stray
