"""Sampling and judging the metrics that every case gets beside its cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from ...instruments.inspector import Inspector, S, Samples
from ...verdicts.model import Metric
from ...workers.pair import Errors

# A finding must show in this many samples of each side, taken at different moments.
_SAMPLES_FOR_A_FINDING = 3


@dataclass(frozen=True)
class Inspected(Generic[S]):
    """A metric, as an instrument and a rule. Metrics with the same instrument share its samples."""

    instrument: Callable[[Inspector, Mapping[str, Samples[S]]], Mapping[str, Samples[S]]]
    """Given each case's samples so far, returns its new ones."""
    rule: Callable[[Sequence[S], Sequence[S]], Metric | None]
    """Judges the samples of the base and the head. None means that they lack this metric."""


@dataclass(frozen=True)
class Inspection:
    metrics: dict[str, Metric] = field(default_factory=dict)
    errors: list[Errors] = field(default_factory=list)


def inspect(
    inspector: Inspector, cases: Sequence[str], kinds: Mapping[str, Inspected[Any]]
) -> dict[str, Inspection]:
    """Sample each case once, and again for as long as one of its metrics seems to have changed."""
    found = {case: Inspection() for case in cases}
    for instrument in dict.fromkeys(kind.instrument for kind in kinds.values()):
        rules = {name: kind.rule for name, kind in kinds.items() if kind.instrument is instrument}
        wanted = dict.fromkeys(cases, Samples[Any]())
        for _ in range(_SAMPLES_FOR_A_FINDING):
            earlier, wanted = wanted, {}
            for case, new in instrument(inspector, earlier).items() if earlier else ():
                both = Samples([*earlier[case].base, *new.base], [*earlier[case].head, *new.head])
                metrics = _judged(both, rules)
                found[case].metrics.update(metrics)
                found[case].errors.append(new.errors)
                if any(metric.verdict != "unchanged" for metric in metrics.values()):
                    wanted[case] = both
    return found


def _judged(
    samples: Samples[S], rules: Mapping[str, Callable[[Sequence[S], Sequence[S]], Metric | None]]
) -> dict[str, Metric]:
    sides = samples.base, samples.head
    judged = {name: rule(*sides) for name, rule in rules.items() if all(sides)}
    return {name: replace(metric, samples=sides) for name, metric in judged.items() if metric}
