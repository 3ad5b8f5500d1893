"""A finished comparison, and its JSON form."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from .. import notices
from ..errors import Exit
from ..notices import Notice
from ..profiles.diff import FrameChange
from ..targets.provenance import Provenance
from .verdict import DEFAULT_MARGIN, Margin, Verdict


@dataclass(frozen=True)
class CaseChange:
    id: str
    verdict: Verdict
    base_ns: float | None = None
    head_ns: float | None = None
    delta_ns: float | None = None
    low_ns: float | None = None
    high_ns: float | None = None
    base_rounds: int = 0
    head_rounds: int = 0
    reason: str | None = None
    frames: tuple[FrameChange, ...] | None = None

    @property
    def share(self) -> float:
        """The change as a share of the base time. Only a timed case has one."""
        assert self.base_ns is not None
        assert self.delta_ns is not None
        return self.delta_ns / self.base_ns


@dataclass(frozen=True)
class Pairing:
    """How `compare` took its measurements."""

    seed: int
    pairs: int
    cores: int
    pinned: bool
    seconds: float
    """From the command's start to the last timing."""
    profiling_seconds: float = 0.0


@dataclass(frozen=True)
class SharedFrame:
    """A frame that explains the profiled cases' change, and the slower cases that run it."""

    name: str
    profiled: list[str]
    cases: list[str]


@dataclass(frozen=True)
class Comparison:
    base: Provenance
    head: Provenance
    machine: str
    times: Literal["normalised", "raw"]
    confidence: float
    """The chance that a report on identical code has no `slower` or `faster`."""
    commands: tuple[str, ...]
    cases: tuple[CaseChange, ...]
    notices: tuple[Notice, ...]
    margin: Margin = DEFAULT_MARGIN
    partial: bool = False
    pairing: Pairing | None = None
    """None for what asv measured."""
    settle_command: str | None = None
    shared_frames: tuple[SharedFrame, ...] = ()

    def having(self, *verdicts: Verdict) -> list[CaseChange]:
        return [case for case in self.cases if case.verdict in verdicts]

    @property
    def status(self) -> Exit:
        if self.partial:
            return Exit.INTERRUPTED
        if self.having("failed"):
            return Exit.CASE_FAILED
        return Exit.REGRESSION if self.having("slower") else Exit.OK

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["notices"]
        for case in fields["cases"]:
            if case["frames"] is None:
                del case["frames"]
        return {**notices.to_json(self.notices), **fields}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Comparison:
        return cls(
            base=Provenance.from_json(document["base"]),
            head=Provenance.from_json(document["head"]),
            machine=document["machine"],
            times=document["times"],
            confidence=float(document["confidence"]),
            commands=tuple(document["commands"]),
            cases=tuple(map(_case_from_json, document["cases"])),
            notices=notices.from_json(document),
            margin=Margin(**{k: float(v) for k, v in document.get("margin", {}).items()}),
            partial=bool(document.get("partial")),
            pairing=Pairing(**document["pairing"]) if document.get("pairing") else None,
            settle_command=document.get("settle_command"),
            shared_frames=tuple(SharedFrame(**each) for each in document.get("shared_frames", ())),
        )


def _case_from_json(fields: dict[str, Any]) -> CaseChange:
    if fields["verdict"] not in get_args(Verdict):
        raise ValueError(f"unknown verdict {fields['verdict']!r}")
    times = {k: float(v) for k, v in fields.items() if k.endswith("_ns") and v is not None}
    frames = (
        tuple(FrameChange(**frame) for frame in fields["frames"]) if "frames" in fields else None
    )
    return CaseChange(**{**fields, **times, "frames": frames})
