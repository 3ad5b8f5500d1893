"""How the user wants a comparison to be measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..verdicts.verdict import Margin
from ..workers.launcher import TIMEOUT_S


@dataclass(frozen=True)
class Options:
    """Each of the first fields is the flag of that name. None stands for the cost's own default."""

    instrument: str = "time"
    margin: Margin | None = None
    quick: bool = False
    timeout_s: float = TIMEOUT_S
    profile: bool = True
    native: bool = False
    max_time_s: float | None = None
    cores: int | None = None
    seed: int | None = None
    count: bool = True
    pairs: int | None = None
    """If set, every case gets exactly this many pairs, regardless of its verdict and the time."""
    factor: float | None = None
    """A ratio of the two times that is smaller than this is never a finding."""
    fork: bool = True
    allowed_cores: Sequence[int] | None = None
    calibration_dir: Path | None = None
    """The folder that holds the calibration. The default is this machine's cached one."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Extra environment variables for both sides."""

    @property
    def common_flags(self) -> list[str]:
        flags = ["--timeout", f"{self.timeout_s:g}"] * (self.timeout_s != TIMEOUT_S)
        return flags + ["--no-profile"] * (not self.profile)
