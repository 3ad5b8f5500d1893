"""The statements that were found in the user's tests, benchmarks and scripts."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ...suite.api import Call, Operand
from ..cases.case import Case, seed_generators
from ..programs import running
from ..programs.entries import Entries
from ..programs.model import Program, Spot
from ..programs.sites import Site
from ..timing.loop import Loop
from .source import Offer, Settings

T = TypeVar("T")

_open: dict[Program, Entries] = {}


def offer(settings: Settings) -> Offer | None:
    return Offer(partial(_cases, file)) if (file := settings.get("spots_file")) else None


def _cases(file: str) -> Iterator[Case]:
    rows = json.loads(Path(file).read_bytes())
    spots = {case_id: Spot.of(spot) for case_id, (spot, _) in rows.items()}
    for case_id, spot in spots.items():
        call, operand, device = case_id.split("/")
        parts = Call(call, "None"), Operand(operand), device
        entries = [each.entry for each in spots.values() if each.program == spot.program]
        yield ProgramCase(*parts, spot=spot, entries=entries, renewal_ns=rows[case_id][1])


@dataclass(frozen=True, kw_only=True)
class ProgramCase(Case):
    is_in_program = True
    spot: Spot
    entries: Sequence[str]
    """The entries of its program that have cases."""
    renewal_ns: float
    _sites: list[Site] = field(default_factory=list)
    """The site, while the program is paused there."""

    @property
    def process(self) -> str:
        return f"own {self.id}"

    @property
    def group(self) -> Hashable:
        return self.spot.program

    def in_group(self, work: Callable[[], T]) -> T:
        def opened(entries: Entries) -> T:
            _open[self.spot.program] = entries
            try:
                return work()
            finally:
                _open.clear()

        return (
            work()
            if self.spot.program in _open
            else running.with_entries(self.spot.program, self.entries, opened)
        )

    def within(self, work: Callable[[], T]) -> T:
        def paused(site: Site) -> T:
            self._sites[:] = [site]
            try:
                return work()
            finally:
                self._sites.clear()

        return self.in_group(lambda: running.at_site(_open[self.spot.program], self.spot, paused))

    def cold_loop(self) -> Loop:
        return self._sites[0].loop(self.spot.renewal, (self.call_ns or 0) + self.renewal_ns)

    def warm_loop(self) -> Loop:
        (loop := self.cold_loop()).warm_up()
        return loop

    def renew(self, loop: Loop) -> None:
        """Do nothing, because the operands are the program's."""

    def result(self, seed: int) -> Any:
        seed_generators(seed, self.device)
        return self._sites[0].result()

    def locating_errors(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
