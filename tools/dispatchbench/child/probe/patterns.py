"""The slow patterns that a census can show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .codes import FUNCTION
from .operations import METADATA, computes
from .sites import Handler, Site

INHERITED, MODE, METADATA_READS, PYTREE_CALLS = (
    "inherited-hook",
    "mode-left-on",
    "repeated-metadata",
    "pytree-in-dispatch",
)
DEVICE_MODE = "torch.utils._device.DeviceContext"

# At 1 to 20 us each, fewer calls than this cost too little to advise on.
_HOT = 100
# One pass through a small model shows that a subclass spreads: this many calls, of several kinds.
_SPREAD_CALLS, _SPREAD_OPERATIONS = 10, 3


@dataclass
class Match:
    id: str
    handler: Handler | None
    """None for one of torch's patterns, which bring their own title and fix."""
    lines: Counter[tuple[str, int]]
    title: str | None = None
    fix: str | None = None
    url: str | None = None
    saved_ns: list[float] | None = None
    """What the fix would save over all the counted calls, by each batch of the benchmark."""
    stand_in_share: float = 0
    failure: str | None = None

    def to_json(self) -> dict[str, Any]:
        lines = [[*line, count] for line, count in self.lines.most_common()]
        return {**vars(self), "handler": self.handler and self.handler.name, "lines": lines}


def match(
    entries: Mapping[Site, int], pytree_calls: Mapping[Site, int], modes_on: Container[str]
) -> Iterator[Match]:
    """``modes_on`` names the modes that were still on when the workload ended."""
    for handler, sites in _by_handler(entries).items():
        if handler.inherited and _spreads(sites):
            yield Match(INHERITED, handler, _lines(sites))
        if handler.is_mode and _is_left_on(handler, sites, modes_on):
            yield Match(MODE, handler, _lines(sites))
        if handler.hook == FUNCTION:
            reads = _lines({s: n for s, n in sites.items() if s.direct and s.operation in METADATA})
            if hot := Counter({line: count for line, count in reads.items() if count >= _HOT}):
                yield Match(METADATA_READS, handler, hot)
    for handler, sites in _by_handler(pytree_calls).items():
        if sites.total() >= _HOT:
            yield Match(PYTREE_CALLS, handler, _lines(sites))


def _spreads(sites: Counter[Site]) -> bool:
    work = Counter({site: n for site, n in sites.items() if site.operation not in METADATA})
    varied = len({site.operation for site in work}) >= _SPREAD_OPERATIONS
    return work.total() >= (_SPREAD_CALLS if varied else _HOT)


def _is_left_on(handler: Handler, sites: Counter[Site], modes_on: Container[str]) -> bool:
    """A mode's `with` block is taken as meant, but a device's is of use only while building."""
    if handler.name in modes_on:
        return sites.total() >= _HOT
    is_device = handler.name == DEVICE_MODE
    return is_device and sum(n for site, n in sites.items() if computes(site.operation)) >= _HOT


def _by_handler(counts: Mapping[Site, int]) -> dict[Handler, Counter[Site]]:
    groups: dict[Handler, Counter[Site]] = defaultdict(Counter)
    for site, count in counts.items():
        groups[site.handler][site] = count
    return groups


def _lines(sites: Mapping[Site, int]) -> Counter[tuple[str, int]]:
    lines = Counter[tuple[str, int]]()
    for site, count in sites.items():
        lines[site.file, site.line] += count
    return lines
