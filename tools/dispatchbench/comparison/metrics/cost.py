"""What an instrument must provide, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.units import Unit
from ...profiles.model import Profile
from ...targets.side import CaseInfo, Side
from ...verdicts.model import CaseChange, Counting, LinesRun, Pairing
from ...verdicts.verdict import Margin
from ...workers.launcher import TIMEOUT_S as TIMEOUT_S

Watch = Callable[[float, str], None]
"""A progress callback, which takes the fraction that is done and a description of the state."""


@dataclass(frozen=True)
class Options:
    """The user's flags for a measurement. None stands for the instrument's own default."""

    margin: Margin | None = None
    quick: bool = False
    timeout_s: float = TIMEOUT_S
    profile: bool = True
    native: bool = False
    max_time_s: float | None = None
    cores: int | None = None
    seed: int | None = None
    case_flags: Sequence[str] = ()
    """The flags that chose the cases."""
    count: bool = True
    """Whether the times of two builds are checked against instruction counts."""

    @property
    def common_flags(self) -> list[str]:
        flags = ["--timeout", f"{self.timeout_s:g}"] * (self.timeout_s != TIMEOUT_S)
        return flags + ["--no-profile"] * (not self.profile)


@dataclass(frozen=True)
class Conditions:
    """How the user wants measured processes to run. Inspecting the cases follows this too."""

    timeout_s: float = TIMEOUT_S
    fork: bool = True
    cores: Collection[int] = ()
    """Empty if any core may be used."""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Focus:
    """What inspecting the diff and the cases found out before the measuring."""

    cases: Collection[str] = ()
    """The cases that run a changed line, which get the time first."""
    native_files: Collection[str] = ()
    """The changed native sources, for an instrument that can see which of their lines run."""
    spent_s: float = 0.0
    """How long that took. It does not count toward a time limit."""
    added: Collection[str] = ()
    """The cases that the diff added to those that the user chose."""


@dataclass(frozen=True)
class Measurement:
    """What an instrument found on two sides."""

    changes: Mapping[str, CaseChange]
    """One for every case that the instrument was given."""
    margin: Margin
    flags: Sequence[str]
    """The flags of `compare` that repeat this measurement."""
    notices: Sequence[Notice] = ()
    interrupted: bool = False
    method: str | None = None
    """A paragraph for the summary on how it measured, unless ``pairing`` or ``counting`` says."""
    times: Literal["normalised"] | None = None
    confidence: float | None = None
    pairing: Pairing | None = None
    counting: Counting | None = None
    settle_flags: Sequence[str] = ()
    """The flags of a `compare` that should give the inconclusive cases a verdict, if any would."""
    native_lines: Mapping[str, tuple[LinesRun, LinesRun]] = field(default_factory=dict)
    """The lines of ``Focus.native_files`` that a case is known to run, on base and head."""


@dataclass(frozen=True)
class Costs:
    """What an instrument found on one side, for `run`."""

    requested_calls: int
    calls: int
    blocks: int
    per_call: Mapping[str, Sequence[float]]
    """For each case, the cost of a call in each of its blocks."""
    failures: Mapping[str, str]
    estimate: Callable[[Sequence[float]], float]
    """Reduces a case's blocks to one cost."""


class Instrument(ABC):
    """A way to measure a call's cost. An instance serves one run, and then holds its samples."""

    unit: ClassVar[Unit]
    announcement: ClassVar[str] = "Measuring both sides"
    """Printed when the measuring starts."""
    profiles: Mapping[str, tuple[Profile, Profile]] = {}
    """The base and head profiles of cases, if measuring yields any. `compare` saves them."""
    profile_unit: ClassVar[Unit | None] = None
    """The unit of those profiles, if it is not ``unit``."""
    conditions = Conditions()
    focus = Focus()
    """The engine sets this before it calls ``measure``."""

    @classmethod
    @abstractmethod
    def from_options(cls, options: Options) -> "Instrument":
        """Raise ``InputError`` if an option does not apply, or the instrument cannot work here."""

    @abstractmethod
    def measure(self, base: Side, head: Side, cases: Sequence[str], watch: Watch) -> Measurement:
        """Compare the two sides. On Ctrl-C, return early with what has been measured."""

    @abstractmethod
    def save_samples(self, path: Path) -> None:
        """Write the raw samples of ``measure`` as JSON."""

    def measure_one(
        self, side: Side, cases: Sequence[str], calls: int | None, blocks: int | None
    ) -> Costs:
        """Measure one side in ``blocks`` blocks of ``calls`` calls, or by its own defaults."""
        raise InputError("This instrument works only with `dispatchbench compare`.")

    def why_unfit(self, case: CaseInfo) -> str | None:
        """Return the reason if this instrument cannot measure the case."""
        return None
