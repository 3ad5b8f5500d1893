"""The statements that were found in the user's tests, benchmarks and scripts."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from ...suite.api import Call, Operand
from ..cases.case import Case, seed_generators
from ..programs import running
from ..programs.model import Spot
from ..programs.sites import Site
from ..timing.loop import Loop
from .source import Offer, Settings

T = TypeVar("T")


def offer(settings: Settings) -> Offer | None:
    return Offer(partial(_cases, file)) if (file := settings.get("spots_file")) else None


def _cases(file: str) -> Iterator[Case]:
    for case_id, (spot, renewal_ns) in json.loads(Path(file).read_bytes()).items():
        call, operand, device = case_id.split("/")
        parts = Call(call, spot["statement"], result="None"), Operand(operand), device
        yield ProgramCase(*parts, default=True, spot=Spot.of(spot), renewal_ns=renewal_ns)


@dataclass(frozen=True, kw_only=True)
class ProgramCase(Case):
    is_in_program = True
    spot: Spot
    renewal_ns: float
    _sites: list[Site] = field(default_factory=list)
    """The site, while the program is paused there."""

    @property
    def process(self) -> str:
        return f"own {self.id}"

    def load(self) -> None:
        with contextlib.suppress(Exception):  # Running the case will report the cause.
            running.with_entries(self.spot.program, self.spot.entry, len)

    def within(self, work: Callable[[], T]) -> T:
        def paused(site: Site) -> T:
            self._sites[:] = [site]
            torch.set_num_threads(1)
            try:
                return work()
            finally:
                self._sites.clear()

        arrive = partial(running.at_site, spot=self.spot, work=paused)
        return running.with_entries(self.spot.program, self.spot.entry, arrive)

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
