"""How release a37eac1 timed two prepared sides. New code calls ``comparison.engine``."""

from .comparison.engine import compare_prepared
from .comparison.model import Comparison
from .instruments.protocol import Watch
from .instruments.timing.instrument import (
    MOST_SECONDS,
    SECONDS_PER_CASE,
    Settings,
    Timing,
    default_max_time_s,
)
from .results.trials import Trial
from .targets.side import Side

__all__ = ["MOST_SECONDS", "SECONDS_PER_CASE", "Settings", "compare_paired", "default_max_time_s"]


def compare_paired(
    base: Side, head: Side, ids: list[str], settings: Settings, watch: Watch
) -> tuple[Comparison, list[Trial]]:
    timing = Timing(settings)
    return compare_prepared(base, head, ids, timing, watch), timing.trials
