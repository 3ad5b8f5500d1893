"""A finished comparison, and its JSON form."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import msgspec

from ..base import notices
from ..base.errors import Exit
from ..base.json_files import Finite
from ..base.notices import Notice
from ..base.units import Unit, with_unit, without_unit
from ..changes.coverage import Change, ChangedFile
from ..targets.provenance import Provenance
from ..targets.statements import statement_of
from ..verdicts.memory_rule import NOT_INSPECTED
from ..verdicts.model import CaseChange, Counting, Pairing
from ..verdicts.sweeps import SweepChange, sweep_changes
from ..verdicts.verdict import DEFAULT_MARGIN, Margin, Verdict

__all__ = ["CaseChange", "Comparison", "Counting", "Pairing", "SharedFrame"]

_COSTS = {name: f"{name}_{{}}" for name in ("base", "head", "delta", "low", "high")}
_OPTIONAL = ("frames", "bytecodes", "instructions", "explanation", "expression", "functions")
_INSPECTED = ("first_call", "retained_bytes", "cycle_objects")
_MARGIN = {"amount": "{}", "share": "share"}


@dataclass(frozen=True)
class SharedFrame:
    """A frame that explains the profiled cases' change, and all the cases that it explains."""

    name: str
    profiled: list[str]
    cases: list[str]


@dataclass(frozen=True)
class Comparison:
    base: Provenance
    head: Provenance
    machine: str
    times: Literal["normalised", "raw"] | None
    confidence: Finite | None
    """The chance that identical code gets no `slower` or `faster` verdict when timed."""
    commands: tuple[str, ...]
    cases: tuple[CaseChange, ...]
    notices: tuple[Notice, ...]
    margin: Margin = DEFAULT_MARGIN
    partial: bool = False
    pairing: Pairing | None = None
    """How the sides were timed, or None if they were not timed in process pairs."""
    settle_command: str | None = None
    shared_frames: tuple[SharedFrame, ...] = ()
    counting: Counting | None = None
    """How instructions were counted, or None if they were not."""
    unit: Annotated[Unit, msgspec.Meta(pattern=r"\A[a-z_]+\Z")] = "ns"
    method: str | None = None
    """How the sides were measured, if neither ``pairing`` nor ``counting`` applies."""
    changes: tuple[Change, ...] | None = None
    """Each function that the diff touches, or None if no diff was traced."""
    changed_files: tuple[ChangedFile, ...] = ()
    added_cases: tuple[str, ...] = ()
    """The cases outside the default set that were measured because the change affects them."""

    def __post_init__(self) -> None:
        if self.counting:
            object.__setattr__(self, "unit", "instructions")

    def label(self, case_id: str) -> str:
        """Return a statement's own text, and any other case's id."""
        statement = statement_of(case_id, self.head.statements) if self.head.statements else None
        return statement.code if statement else case_id

    def having(self, *verdicts: Verdict) -> list[CaseChange]:
        return [case for case in self.cases if case.verdict in verdicts]

    @property
    def sweeps(self) -> list[SweepChange]:
        return sweep_changes(self.cases)

    @property
    def changes_not_run(self) -> list[Change]:
        """Functions come before code that runs at import."""
        not_run = (change for change in self.changes or () if not change.cases)
        return sorted(not_run, key=lambda change: change.at_import)

    @property
    def files_not_known_to_run(self) -> list[ChangedFile]:
        return [each for each in self.changed_files if not each.cases]

    @property
    def nothing_measured(self) -> bool:
        return len(self.having("skipped")) == len(self.cases)

    @property
    def regressed(self) -> bool:
        return any(case.regressed for case in self.cases)

    @property
    def changes_partly_run(self) -> list[Change]:
        return [change for change in self.changes or () if change.cases and change.lines_not_run]

    @property
    def doubts(self) -> list[str]:
        """Say how the run could have missed a slowdown. `--strict` allows none of these."""
        first_calls = any(case.first_call_is("inconclusive") for case in self.cases)
        doubts = {
            "a case is inconclusive": self.having("inconclusive") or first_calls,
            "changed code was not run": self.changes_not_run or self.changes_partly_run,
            "it is unknown which changed code ran": self.changes is None
            or self.files_not_known_to_run,
            "a case's memory was not measured": NOT_INSPECTED in (n.code for n in self.notices),
        }
        return [doubt for doubt, applies in doubts.items() if applies]

    @property
    def strict_status(self) -> Exit:
        return self.status or (Exit.UNPROVEN if self.doubts else Exit.OK)

    @property
    def status(self) -> Exit:
        if self.partial:
            return Exit.INTERRUPTED
        if self.having("failed"):
            return Exit.CASE_FAILED
        if self.nothing_measured:
            return Exit.BAD_INPUT
        return Exit.REGRESSION if self.regressed else Exit.OK

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["notices"]
        for case, own in zip(fields["cases"], self.cases, strict=True):
            for frame, typed in zip(case["frames"] or (), own.frames or (), strict=True):
                frame["status"] = typed.status
            for optional in [name for name in (*_OPTIONAL, *_INSPECTED) if case[name] is None]:
                del case[optional]
            if (label := self.label(case["id"])) != case["id"]:
                case["statement"] = label
        fields["cases"] = [with_unit(case, _COSTS, self.unit) for case in fields["cases"]]
        fields["margin"] = with_unit(fields["margin"], _MARGIN, self.unit)
        if counting := fields["counting"]:
            counting["threshold"] = with_unit(counting["threshold"], _MARGIN, self.unit)
        fields["sweeps"] = list(map(asdict, self.sweeps))
        return {**notices.to_json(self.notices), "unit": self.unit, **fields}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Comparison:
        """Decode the output of ``to_json``. If it is damaged, the error names the field."""
        stored = msgspec.convert(document, _Stored)
        unit = "instructions" if stored.counting else stored.unit
        fields = {**document, "notices": notices.from_json(document)}
        fields["cases"] = [without_unit(case, _COSTS, unit) for case in stored.cases]
        if stored.margin is not None:
            fields["margin"] = without_unit(stored.margin, _MARGIN, unit)
        if stored.counting and isinstance(threshold := stored.counting.get("threshold"), dict):
            threshold = without_unit(threshold, _MARGIN, unit)
            fields["counting"] = {**stored.counting, "threshold": threshold}
        try:
            comparison = msgspec.convert(fields, cls)
            comparison._check_complete()
        except (msgspec.ValidationError, ValueError) as error:
            # Name the field as the file does, with its unit.
            cause = re.sub(rf"(cases\[\d+\]\.({'|'.join(_COSTS)}))`", rf"\1_{unit}`", str(error))
            cause = re.sub(r"\bamount`", f"{unit}`", cause)
            raise ValueError(f"{cause} (its unit is {unit})") from error
        return comparison

    def _check_complete(self) -> None:
        """Check the fields that may be null only when others are."""
        if self.confidence is None and self.unit == "ns":
            raise ValueError("Expected a number - at `$.confidence`")
        for index, case in enumerate(self.cases):
            needed = ["low", "high"] * ((case.low, case.high) != (None, None))
            timed = (case.base, case.head, case.delta) != (None, None, None)
            if needed or timed or case.verdict in ("slower", "faster", "unchanged"):
                needed += ["base", "head", "delta"]
            for name in needed:
                if getattr(case, name) is None or (name == "base" and case.base == 0):
                    raise ValueError(f"Expected a cost - at `$.cases[{index}].{name}`")


class _Stored(msgspec.Struct):
    """The fields whose form in JSON differs from their form in a ``Comparison``."""

    cases: list[dict[str, Any]]
    unit: Unit = "ns"
    margin: dict[str, Any] | None = None
    counting: dict[str, Any] | None = None
