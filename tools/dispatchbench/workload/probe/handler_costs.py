"""Estimating the time that each handler adds, over the same calls on plain tensors.

A handler that another type's handler calls is counted twice.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from . import patterns, replay
from .codes import DISPATCH, FUNCTION
from .patterns import Match
from .samples import Samples
from .sites import Handler, Site

# Each handler takes seconds to time, and the busiest few make nearly all the calls.
_MOST_HANDLERS = 5


def estimate(
    calls: Mapping[Site, int],
    samples: Samples,
    matches: Sequence[Match],
    ran_backward: bool,
    log: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Return each handler's added time in ns, once for each batch, or None if it is unknown."""
    by_handler = patterns.by_handler(calls)
    busiest = sorted(by_handler, key=lambda handler: -by_handler[handler].total())
    # A type's `__torch_function__` leads to its `__torch_dispatch__`, so its time includes both.
    outer = {handler.name for handler in busiest if handler.hook == FUNCTION}
    busiest = [h for h in busiest if h.hook != DISPATCH or h.is_mode or h.name not in outer]
    costs = []
    for rank, handler in enumerate(busiest):
        kind = _kind(handler)
        match = next((m for m in matches if (m.id, m.handler) == (kind, handler)), None)
        if match is None:
            match = Match(kind, handler, patterns.lines_of(by_handler[handler]))
            if rank < _MOST_HANDLERS:
                log(f"Timing the calls of {handler.name}, for {replay.SECONDS:g} s")
                _time(match, samples, ran_backward)
        cost = {"added_ns": match.saved_ns, "stand_in_share": match.stand_in_share}
        costs.append({"handler": handler.name, **cost})
    return costs


def _kind(handler: Handler) -> str:
    if handler.is_mode:
        return patterns.MODE
    return patterns.INHERITED if handler.inherited else patterns.OWN_HANDLER


def _time(match: Match, samples: Samples, ran_backward: bool) -> None:
    assert match.handler
    sample = samples.by_handler[match.handler]
    try:
        if match.id == patterns.OWN_HANDLER:
            usable = {op: call for op, call in sample.specimens.items() if replay.can_replay(call)}
            sample = replace(sample, specimens=usable)
        replay.benchmark(match, sample, ran_backward)
    except Exception:
        match.saved_ns = None
