"""A finished comparison, and its JSON form."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from .. import notices
from ..errors import Exit
from ..instruments.findings import CaseChange, Counting, Pairing
from ..notices import Notice
from ..profiles.diff import FrameChange
from ..stats.units import Unit, with_unit, without_unit
from ..stats.verdict import DEFAULT_MARGIN, Margin, Verdict
from ..targets.provenance import Provenance

__all__ = ["CaseChange", "Comparison", "Counting", "Pairing", "SharedFrame"]

_COSTS = {name: f"{name}_{{}}" for name in ("base", "head", "delta", "low", "high")}
_MARGIN = {"amount": "{}", "share": "share"}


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
    times: Literal["normalised", "raw"] | None
    confidence: float | None
    """The chance that a timing of identical code has no `slower` or `faster`."""
    commands: tuple[str, ...]
    cases: tuple[CaseChange, ...]
    notices: tuple[Notice, ...]
    margin: Margin = DEFAULT_MARGIN
    partial: bool = False
    pairing: Pairing | None = None
    """None for instructions, and for sides that were not timed in pairs."""
    settle_command: str | None = None
    shared_frames: tuple[SharedFrame, ...] = ()
    counting: Counting | None = None
    """None for times."""

    @property
    def unit(self) -> Unit:
        return "instructions" if self.counting else "ns"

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
            for optional in [name for name in ("frames", "bytecodes") if case[name] is None]:
                del case[optional]
        fields["cases"] = [with_unit(case, _COSTS, self.unit) for case in fields["cases"]]
        fields["margin"] = with_unit(fields["margin"], _MARGIN, self.unit)
        if counting := fields["counting"]:
            counting["threshold"] = with_unit(counting["threshold"], _MARGIN, self.unit)
        return {**notices.to_json(self.notices), "unit": self.unit, **fields}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Comparison:
        counting, margin = document.get("counting"), document.get("margin")
        unit: Unit = "instructions" if counting else "ns"
        if counting:
            threshold = _margin_from_json(counting["threshold"], unit)
            counting = Counting(**{**counting, "threshold": threshold})
        return cls(
            base=Provenance.from_json(document["base"]),
            head=Provenance.from_json(document["head"]),
            machine=document["machine"],
            times=document["times"],
            confidence=None if counting else float(document["confidence"]),
            commands=tuple(document["commands"]),
            cases=tuple(_case_from_json(case, unit) for case in document["cases"]),
            notices=notices.from_json(document),
            margin=_margin_from_json(margin, unit) if margin else DEFAULT_MARGIN,
            partial=bool(document.get("partial")),
            pairing=Pairing(**document["pairing"]) if document.get("pairing") else None,
            settle_command=document.get("settle_command"),
            shared_frames=tuple(SharedFrame(**each) for each in document.get("shared_frames", ())),
            counting=counting,
        )


def _margin_from_json(fields: dict[str, Any], unit: Unit) -> Margin:
    return Margin(**without_unit(fields, _MARGIN, unit))


def _case_from_json(fields: dict[str, Any], unit: Unit) -> CaseChange:
    if fields["verdict"] not in get_args(Verdict):
        raise ValueError(f"unknown verdict {fields['verdict']!r}")
    frames: dict[str, Any] = {
        name: tuple(FrameChange(**frame) for frame in fields[name])
        for name in ("frames", "bytecodes")
        if name in fields
    }
    return CaseChange(**{**without_unit(fields, _COSTS, unit), **frames})
