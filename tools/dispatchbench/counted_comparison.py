"""How release a37eac1 counted two prepared sides. New code calls ``comparison.engine``."""

from .comparison.engine import compare_prepared
from .comparison.model import Comparison
from .instruments.callgrind.instrument import Instructions, Settings
from .instruments.protocol import Watch
from .results.counts import Counts
from .targets.side import Side

__all__ = ["Settings", "compare_counted"]


def compare_counted(
    base: Side, head: Side, ids: list[str], settings: Settings, watch: Watch
) -> tuple[Comparison, Counts]:
    counting = Instructions(settings)
    return compare_prepared(base, head, ids, counting, watch), counting.counts
