"""A finished comparison. ``store/comparison_json.py`` has its stored form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from ..base.json_files import Finite
from ..base.notices import Notice
from ..base.units import Unit
from ..changes.coverage import Change, ChangedFile
from ..explain.case_selection import SharedFrame
from ..targets.provenance import Provenance
from ..verdicts.model import CaseChange, Effect, Metric
from ..verdicts.outcome import Evidence, Outcome, outcome
from ..verdicts.sweeps import SweepChange, sweep_changes
from ..verdicts.verdict import DEFAULT_MARGIN, Margin, Verdict


@dataclass(frozen=True)
class Pairing:
    """How the pairs were timed."""

    seed: int
    pairs: int
    cores: int
    pinned: bool
    seconds: Finite
    """The time from the command's start to the last timing."""
    profiling_seconds: Finite = 0.0
    forks: int = 0
    """The total number of forks, over all pairs."""
    reference_ns: dict[str, Finite] | None = None
    """Each reference workload's time at the calibrated speed, or None if the times are raw."""
    factor: Finite | None = None
    """asv's ``--factor``, if it was given."""
    counting_seconds: Finite = 0.0
    """The time that checking two builds against their instruction counts took afterward."""
    inspection_seconds: Finite = 0.0
    """The part of ``seconds`` that went to coverage, first calls and memory."""
    collector: bool = False
    """Whether the times include the garbage collector's work. Release a37eac1 left it out."""


@dataclass(frozen=True)
class Counting:
    """How instructions were counted. Each case had up to ``blocks`` blocks of ``calls`` calls."""

    valgrind: str
    calls: int
    blocks: int
    threshold: Margin
    allocation_price: int
    seconds: Finite


@dataclass(frozen=True)
class Comparison:
    base: Provenance
    head: Provenance
    machine: str
    times: Literal["normalised", "raw"] | None
    """Raw for unpaired results from two Pythons, and for a run that release a37eac1 saved."""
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
    cases_were_chosen: bool = False
    """Whether the user named the cases or gave statements, in place of the default set."""
    import_time: Metric | None = None
    """The time in ns that the package takes to import, or None if it was not timed."""
    effects: tuple[Effect, ...] = ()
    """The verdicts on the changed functions. Only pairs on one build give them."""
    samples: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The cost's raw samples, as `samples.json` holds them. A stored report has none."""

    def having(self, *verdicts: Verdict) -> list[CaseChange]:
        return [case for case in self.cases if case.verdict in verdicts]

    def interrupted(self) -> Comparison:
        if self.partial:
            return self
        message = "The run was interrupted, so these results are partial."
        notice = Notice("partial", message, "The verdicts that it reached are still valid.")
        return replace(self, partial=True, notices=(notice, *self.notices))

    @property
    def sweeps(self) -> list[SweepChange]:
        return sweep_changes(self.cases)

    @property
    def changes_not_run(self) -> list[Change]:
        """Functions come before code that runs at import."""
        not_run = (change for change in self.changes or () if not change.is_timed)
        return sorted(not_run, key=lambda change: change.at_import)

    @property
    def changes_partly_run(self) -> list[Change]:
        return [change for change in self.changes or () if change.is_timed and change.lines_not_run]

    @property
    def whole_files(self) -> list[ChangedFile]:
        """The changed files whose functions are not known, and so are not among the changes."""
        known = {change.file for change in self.changes or ()}
        return [each for each in self.changed_files if each.file not in known]

    @property
    def files_not_known_to_run(self) -> list[ChangedFile]:
        return [each for each in self.whole_files if not each.cases]

    @cached_property
    def outcome(self) -> Outcome:
        evidence = Evidence(
            self.cases,
            self.changes,
            self.whole_files,
            self.import_time,
            self.notices,
            self.partial,
            self.cases_were_chosen,
            of_commits=bool(self.base.repo and self.head.repo),
            label=self.head.label,
            effects=self.effects,
        )
        return outcome(evidence)
