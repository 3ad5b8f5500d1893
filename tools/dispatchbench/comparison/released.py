"""Functions that release a37eac1 offered, built on the engine. See ``base/moved.py``."""

from ..instruments.callgrind import instrument as callgrind
from ..instruments.callgrind.counts import Counts
from ..instruments.protocol import Watch
from ..instruments.timing.instrument import Settings, Timing
from ..instruments.timing.trials import Trial
from ..targets.side import Side
from .engine import compare_prepared
from .model import Comparison


def compare_paired(
    base: Side, head: Side, ids: list[str], settings: Settings, watch: Watch
) -> tuple[Comparison, list[Trial]]:
    timing = Timing(settings)
    return compare_prepared(base, head, ids, timing, watch), timing.trials


def compare_counted(
    base: Side, head: Side, ids: list[str], settings: callgrind.Settings, watch: Watch
) -> tuple[Comparison, Counts]:
    counting = callgrind.Instructions(settings)
    return compare_prepared(base, head, ids, counting, watch), counting.counts
