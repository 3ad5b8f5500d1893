"""Comparing statements with each other on one side, in the same pairs that compare two sides."""

from collections.abc import Sequence
from dataclasses import replace

from ..base.case_id import CaseId
from ..render.progress import Watch
from ..targets.side import Side, sized_alike
from .job import Job
from .metrics.cost import Cost
from .model import Comparison


def measure(side: Side, ids: Sequence[str], cost: Cost, watch: Watch) -> Comparison:
    """Compare each later statement with the first, which the base runs under the later one's id."""
    first, *others = ids
    given = {each["name"]: each for each in side.launcher.own_cases["statements"]}
    baseline, infos = given[CaseId.parse(first).call], side.cases
    renamed = [{**baseline, "name": c.call, "device": c.device} for c in map(CaseId.parse, others)]
    base = replace(
        side,
        launcher=replace(side.launcher, own_cases={"statements": renamed}),
        cases={**infos, **{i: replace(infos[i], call_ns=infos[first].call_ns) for i in others}},
    )
    return cost.measure(Job(*sized_alike(base, side), others), watch)
