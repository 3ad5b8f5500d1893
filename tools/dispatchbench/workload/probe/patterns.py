"""Detecting slow patterns in the counts of handler calls."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .codes import FUNCTION
from .operations import METADATA, computes
from .sites import Handler, Site

INHERITED = "inherited-hook"
MODE = "mode-left-on"
METADATA_READS = "repeated-metadata"
PYTREE_CALLS = "pytree-in-dispatch"
OWN_HANDLER = "own-handler"
"""This is no pattern. It stands for timing a type that defines its own handler."""
DEVICE_MODE = "torch.utils._device.DeviceContext"

# At 1 to 20 us each, fewer calls than this cost too little to report.
_HOT = 100
# A subclass that spreads through a small model makes this many calls and operations in one pass.
_SPREAD_CALLS, _SPREAD_OPERATIONS = 10, 3


@dataclass
class Match:
    id: str
    handler: Handler | None
    """None for torch's own patterns, which supply their own title and fix."""
    lines: Counter[tuple[str, int]]
    title: str | None = None
    fix: str | None = None
    url: str | None = None
    saved_ns: list[float] | None = None
    """The fix's total saving over all counted calls, with one estimate per benchmark batch."""
    stand_in_share: float = 0
    failure: str | None = None

    def to_json(self) -> dict[str, Any]:
        lines = [[*line, count] for line, count in self.lines.most_common()]
        return {**vars(self), "handler": self.handler and self.handler.name, "lines": lines}


def match(
    calls: Mapping[Site, int], pytree_calls: Mapping[Site, int], modes_on: Container[str]
) -> Iterator[Match]:
    """Yield the patterns found. ``modes_on`` names the modes still on when the workload ended."""
    for handler, sites in by_handler(calls).items():
        if handler.inherited and _spreads(sites):
            yield Match(INHERITED, handler, lines_of(sites))
        if handler.is_mode and _is_left_on(handler, sites, modes_on):
            yield Match(MODE, handler, lines_of(sites))
        if handler.hook == FUNCTION:
            reads = lines_of(
                {s: n for s, n in sites.items() if s.direct and s.operation in METADATA}
            )
            if hot := Counter({line: count for line, count in reads.items() if count >= _HOT}):
                yield Match(METADATA_READS, handler, hot)
    for handler, sites in by_handler(pytree_calls).items():
        if sites.total() >= _HOT:
            yield Match(PYTREE_CALLS, handler, lines_of(sites))


def _spreads(sites: Counter[Site]) -> bool:
    work = Counter({site: n for site, n in sites.items() if site.operation not in METADATA})
    varied = len({site.operation for site in work}) >= _SPREAD_OPERATIONS
    return work.total() >= (_SPREAD_CALLS if varied else _HOT)


def _is_left_on(handler: Handler, sites: Counter[Site], modes_on: Container[str]) -> bool:
    # A mode's `with` block counts as intended, but a device's helps only while building a model.
    if handler.name in modes_on:
        return sites.total() >= _HOT
    is_device = handler.name == DEVICE_MODE
    return is_device and sum(n for site, n in sites.items() if computes(site.operation)) >= _HOT


def by_handler(counts: Mapping[Site, int]) -> dict[Handler, Counter[Site]]:
    groups: dict[Handler, Counter[Site]] = defaultdict(Counter)
    for site, count in counts.items():
        groups[site.handler][site] = count
    return groups


def lines_of(sites: Mapping[Site, int]) -> Counter[tuple[str, int]]:
    lines = Counter[tuple[str, int]]()
    for site, count in sites.items():
        lines[site.file, site.line] += count
    return lines
