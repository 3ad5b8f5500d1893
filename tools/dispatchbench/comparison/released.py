"""Functions that release a37eac1 offered, built on the engine. See ``base/moved.py``."""

from pathlib import Path

from ..instruments.callgrind import instrument as callgrind
from ..instruments.callgrind.counts import Counts
from ..instruments.protocol import Watch
from ..instruments.timing.instrument import Settings, Timing
from ..instruments.timing.trials import Trial
from ..targets.resolve import Resolver
from ..targets.side import Side
from .engine import compare_prepared
from .model import Comparison
from .saved_profiles import with_profiles_saved
from .stored import last_measured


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


def with_counts_kept(comparison: Comparison, counts: Counts, out: Path) -> Comparison:
    cases = (case.id for case in comparison.cases if case.frames is not None)
    profiles = {c: (counts["base"][c].profile, counts["head"][c].profile) for c in cases}
    return with_profiles_saved(comparison, profiles, out)


def resolver_for(
    results: Path,
    head_name: str,
    repo: Path | None,
    package: str | None,
    around: Path,
    cases: Path | None = None,
) -> Resolver:
    resolver = Resolver.open(repo, package, around, cases=cases)
    if not resolver.checkout and (last := last_measured(results, head_name)) and last.repo:
        return Resolver.open(Path(last.repo), package or last.package, around, cases=cases)
    return resolver
