"""A cost: the metric that `--instrument` chooses, and that gives each case its main verdict."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...base.errors import InputError
from ...base.units import Unit
from ...instruments.inspector import Conditions
from ...render.progress import Watch
from ...targets.side import CaseInfo, Side
from ..job import Job
from ..model import Comparison
from ..options import Options


@dataclass(frozen=True)
class Blocks:
    """What an instrument found on one side, for `run`."""

    requested_calls: int
    calls: int
    blocks: int
    per_call: Mapping[str, Sequence[float]]
    """For each case, the cost of a call in each of its blocks."""
    failures: Mapping[str, str]
    estimate: Callable[[Sequence[float]], float]
    """Reduces a case's blocks to one cost."""


class Cost(ABC):
    """An instance keeps nothing of a run, so it can serve several."""

    unit: ClassVar[Unit]
    announcement: ClassVar[str] = "Measuring both sides"
    """Printed when the measuring starts."""
    uses_short_blocks: ClassVar[bool] = False
    """Whether it needs to be told which cases are ``Job.uneven``."""

    def __init__(self, options: Options) -> None:
        """Raise ``InputError`` if an option does not apply, or the instrument cannot work here."""
        self.options = options
        self.conditions = Conditions(options.timeout_s)

    @abstractmethod
    def measure(self, job: Job, watch: Watch) -> Comparison:
        """Sample and judge the job's cases. On Ctrl-C, return a ``partial`` comparison."""

    def measure_one(
        self, side: Side, cases: Sequence[str], calls: int | None, blocks: int | None
    ) -> Blocks:
        """Measure one side in ``blocks`` blocks of ``calls`` calls, or by its own defaults."""
        raise InputError("This instrument works only with `dispatchbench compare`.")

    def check_time(self, cases: Sequence[CaseInfo], inspected: int, spent_s: float) -> None:
        """Raise ``InputError`` if the user's time limit cannot be kept."""
        return

    def why_unfit(self, case: CaseInfo) -> str | None:
        """Return the reason if this cost cannot be measured for the case."""
        return None
