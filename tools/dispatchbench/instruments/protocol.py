"""What the engine needs of an instrument."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from ..notices import Notice
from ..stats.verdict import Margin
from ..targets.side import CaseInfo, Side
from .findings import CaseChange, Counting, Pairing

Watch = Callable[[float, str], None]
"""Is told the share that is done, and the state in words."""


@dataclass(frozen=True)
class Measurement:
    changes: Mapping[str, CaseChange]
    """For every case that the instrument was given."""
    margin: Margin
    flags: Sequence[str]
    """Those of `compare` that repeat it."""
    notices: Sequence[Notice]
    interrupted: bool
    times: Literal["normalised"] | None = None
    confidence: float | None = None
    pairing: Pairing | None = None
    counting: Counting | None = None
    settle_flags: Sequence[str] = ()
    """Those of a run of `compare` that should settle the inconclusive cases, if one would."""


class Instrument(Protocol):
    """Serves one comparison, and keeps its samples afterwards."""

    @property
    def announcement(self) -> str:
        """What it is about to do, for the user to read."""

    def why_unfit(self, case: CaseInfo) -> str | None:
        """The reason, if it cannot measure this case."""

    def measure(self, base: Side, head: Side, cases: Sequence[str], watch: Watch) -> Measurement:
        """Ctrl-C ends it early, with what has been measured."""

    def save_samples(self, path: Path) -> None: ...
