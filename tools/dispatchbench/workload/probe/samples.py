"""Keeping a bounded sample of a workload's calls, to replay them afterwards."""

import random
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

from .codes import handler_arguments, positional
from .operations import METADATA
from .outlines import Outliner
from .sites import Handler, Site

# Calls are sampled in consecutive runs, because one call's cache effects change the next's cost.
_RUNS, _RUN_CALLS = 16, 48
_MOST_SPECIMENS = 16
_WRITES = re.compile(r".*([^_]_|=|__(setitem|i\w\w+)__)|aten\.\w+_\..*|.*\.\w*out")


@dataclass(frozen=True)
class Call:
    site: Site
    function: Any
    operands: tuple[Any, Any] | None
    """The outlines of the args and kwargs, or None if they cannot be rebuilt."""
    grad_enabled: bool
    is_pytree: bool = False
    is_complete: bool = True
    """Whether the outlines hold all the state that a type's own handler might read."""
    kept: tuple[Any, Any] | None = None
    """The real args and kwargs. Only a specimen has them."""


@dataclass
class Sample:
    """A reservoir sample of one handler's calls: every run is equally likely to be kept."""

    runs: list[list[Call]] = field(default_factory=list)
    owner: Any = None
    """The class, or the mode itself."""
    inspected: Any = None
    """A real operand whose metadata was read. A rebuilt one might not work with its type's hook."""
    specimens: dict[str, Call] = field(default_factory=dict)
    """For a type with its own handler, a small call of each operation that changes no operand."""
    _calls: int = 0
    _current: list[Call] | None = None

    def wants(self, rng: random.Random) -> list[Call] | None:
        number, position = divmod(self._calls, _RUN_CALLS)
        self._calls += 1
        if position == 0:
            index = number if number < _RUNS else rng.randrange(number + 1)
            self._current = [] if index < _RUNS else None
            if self._current is not None:
                self.runs[index : index + 1] = [self._current]
        return self._current


class Samples:
    def __init__(self, keep_specimens: bool) -> None:
        self._keep_specimens = keep_specimens
        self.by_handler: dict[Handler, Sample] = defaultdict(Sample)
        # A separate generator leaves the workload's random state untouched.
        self._rng = random.Random()

    def handler_call(self, site: Site, frame: FrameType) -> None:
        sample = self.by_handler[site.handler]
        if sample.inspected is None and site.direct and site.operation in METADATA:
            sample.inspected = next(iter(handler_arguments(frame)[2]), None)
        if (run := sample.wants(self._rng)) is not None:
            sample.owner, function, *operands = handler_arguments(frame)
            run.append(call := _call(site, function, Outliner(sample.owner), operands))
            if self._keep_specimens and _is_specimen(call, sample):
                kept = tuple(operands[0]), dict(operands[1] or {})
                sample.specimens[site.operation] = replace(call, kept=kept)

    def pytree_call(self, site: Site, frame: FrameType) -> None:
        if (run := self.by_handler[site.handler].wants(self._rng)) is not None:
            function = frame.f_globals.get(site.operation)
            run.append(_call(site, function, Outliner(None, True), [positional(frame), {}]))


def _is_specimen(call: Call, sample: Sample) -> bool:
    handler, operation = call.site.handler, call.site.operation
    if (
        handler.is_mode
        or handler.inherited
        or call.operands is None
        or operation in sample.specimens
    ):
        return False
    writes = _WRITES.fullmatch(operation) or any(
        map((call.operands[1] or {}).get, ("out", "inplace"))
    )
    return not writes and len(sample.specimens) < _MOST_SPECIMENS


def _call(site: Site, function: Any, outliner: Outliner, operands: list[Any]) -> Call:
    grad_enabled = sys.modules["torch"].is_grad_enabled()
    outlines = outliner.of(operands)
    return Call(site, function, outlines, grad_enabled, outliner.for_pytree, outliner.is_complete)
