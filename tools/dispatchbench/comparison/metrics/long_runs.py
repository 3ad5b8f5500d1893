"""Finding the cases that must be timed in long slices, because short blocks would miss a cost."""

from collections.abc import Mapping, Sequence

from ...changes.coverage import Change
from ...instruments.inspector import Inspector, Samples
from ...measured import requests
from ...measured.replies import LongRun
from ...verdicts.long_run_rule import other_threads, rare_work
from .inspection import Inspected, inspect

# A long run takes a quarter of a second, so a few cases stand for the others that run a change.
_FOR_EACH_CHANGE, _MOST = 2, 8


def needing_long_slices(
    inspector: Inspector, cases: Sequence[str], changes: Sequence[Change] | None
) -> set[str]:
    """``changes`` is None if it is not known what the sides differ in."""
    infos = inspector.sides["head"].cases
    cases = [c for c in cases if (infos[c].device, infos[c].executor) == ("cpu", "eager")]
    groups = [[case for case in change.cases if case in cases] for change in changes or ()]
    firsts = (group[at] for at in range(_FOR_EACH_CHANGE) for group in groups if group[at:])
    # A thread that the import starts slows every case, although none runs its code.
    tried = list(dict.fromkeys(firsts))[:_MOST] or cases[:_FOR_EACH_CHANGE]
    kinds = {"rare": Inspected(_sample, rare_work), "threads": Inspected(_sample, other_threads)}
    found = {
        (name, case)
        for case, own in inspect(inspector, tried, kinds).items()
        for name, metric in own.metrics.items()
        if metric.verdict != "unchanged"
    }
    uneven = {case for _, case in found}
    if any(name == "threads" for name, _ in found) or (uneven and not any(groups)):
        return set(cases)
    return uneven.union(*(group for group in groups if uneven.intersection(group)))


def _sample(
    inspector: Inspector, earlier: Mapping[str, Samples[LongRun]]
) -> dict[str, Samples[LongRun]]:
    return inspector.sample(earlier, requests.long_runs, lambda inspected: inspected.long_run)
