"""Accounting for the timed events that a reader leaves out or shortens."""

from collections import Counter, defaultdict
from typing import Literal

from ..base.notices import Notice
from ..base.text import code, count, cut

Loss = Literal["device", "own", "unread", "no-duration", "unbegun", "unended", "outlasting"]
# Each has its notice's code, what was done to the events, and what follows from that.
_NOTES: dict[Loss, tuple[str, str, str]] = {
    "device": ("gpu-events", "left out {} that ran on a device", "The times are the host's."),
    "own": ("profiler-events", "left out {} of the profiler itself", "That is no work of yours."),
    "unread": (
        "unread-events",
        "left out {} with asynchronous spans or samples",
        "The times are those of the calls on each thread.",
    ),
    "no-duration": (
        "events-without-duration",
        "left out {} without a duration",
        "Stop the recording after the work has ended.",
    ),
    "unbegun": (
        "events-without-begin",
        "left out {} with an end but no begin",
        "Start the recording before the work begins.",
    ),
    "unended": (
        "events-without-end",
        "found {} with a begin but no end",
        "Each ends with its caller, or else with the last event of its thread.",
    ),
    "outlasting": (
        "shortened-events",
        "shortened {} that outlasted a caller",
        "Each ends with its caller, because the profiler missed its end or rounded the time.",
    ),
}
_LONGEST_SHOWN = 80


class Losses:
    def __init__(self) -> None:
        self._names = defaultdict[Loss, Counter[str]](Counter)

    def add(self, loss: Loss, name: str) -> None:
        self._names[loss][name] += 1

    def __contains__(self, loss: Loss) -> bool:
        return loss in self._names

    def notices(self, source: str) -> list[Notice]:
        """Give one note for each kind of loss, with its most frequent name as an example."""
        notices = []
        for loss, (notice_code, done, remedy) in _NOTES.items():
            if names := self._names.get(loss):
                name = cut(min(names, key=lambda name: (-names[name], name)), _LONGEST_SHOWN)
                example = f", such as {code(name)}" if name else ""
                message = f"{code(source)}: {done.format(count(names.total(), 'event'))}{example}."
                notices.append(Notice(notice_code, message, remedy, "note"))
        return notices
