"""The risks that a verdict states, checked by feeding made-up pairs to the real schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dispatchbench.instruments.findings import CaseChange
from dispatchbench.instruments.timing.rule import EQUIVALENCE_RISK, TOTALS_MARGINS, Rule
from dispatchbench.instruments.timing.schedule import Limits, Schedule
from dispatchbench.results.trials import Estimate
from dispatchbench.stats.statistics import middle_mean, variance_of_middle_mean

from .figures import Figure

# At this time the margin is 2% and the floor is 1%.
BASE_NS = 8000.0
# About what the default time limit allows on 2 cores.
MOST_PAIRS = 30
_REPORTS, _CASES, _REPEATS = 1000, 63, 5
_TOTALS_NOISE = 0.035


@dataclass(frozen=True)
class Noise:
    """As shares of the base time. Each case has its own multiple of both levels."""

    between_pairs: float
    between_forks: float
    degrees: float = 3
    """Of Student's t, from which both levels are drawn. Fewer give heavier tails."""
    wild: float = 0.02
    """The share of pairs that are off by about 20%."""


NOISES = {
    "one build": Noise(0.004, 0.012),
    "two builds": Noise(0.025, 0.012),
    # The t tests are exact here, and so at their least cautious.
    "normal, all between pairs": Noise(0.02, 0.0, degrees=1000, wild=0),
}


def pair(
    rng: np.random.Generator, noise: Noise, scale: float, typical: float, by_totals: float
) -> Estimate:
    """No case is marked as running the same code, so nothing but the statistics guards it."""
    own = scale * noise.between_pairs * rng.standard_t(noise.degrees)
    own += rng.normal(0, 0.2) * (rng.random() < noise.wild)
    forks = own + scale * noise.between_forks * rng.standard_t(noise.degrees, _REPEATS)
    totals = forks + _TOTALS_NOISE * rng.standard_t(max(noise.degrees, 5), _REPEATS)
    return Estimate(
        BASE_NS,
        float((1 + typical) * np.exp(middle_mean(list(forks))) - 1),
        float((1 + by_totals) * np.exp(totals.mean()) - 1),
        variance_of_middle_mean(list(forks)),
        variance_of_middle_mean(list(totals)),
    )


def replayed(
    cases: Sequence[str], draw: Callable[[list[str]], Mapping[str, Estimate]]
) -> list[CaseChange]:
    """A whole run, which stops as a real one does. ``draw`` gives a pair for the open cases."""
    schedule = Schedule(cases, Rule(len(cases)), Limits(most_pairs=MOST_PAIRS))
    while wanted := schedule.wanted():
        schedule.add_estimates(draw(wanted))
    return list(schedule.changes.values())


def report(
    rng: np.random.Generator,
    noise: Noise,
    cases: int = 1,
    typical: float = 0.0,
    by_totals: float | None = None,
) -> list[CaseChange]:
    """Every case truly moved by ``typical``, and in its totals by ``by_totals`` if that differs."""
    scales = {str(case): rng.lognormal(0, 0.4) for case in range(cases)}
    truth = typical, typical if by_totals is None else by_totals
    return replayed(
        list(scales), lambda wanted: {c: pair(rng, noise, scales[c], *truth) for c in wanted}
    )


def is_finding(change: CaseChange) -> bool:
    return change.verdict in ("slower", "faster")


def risks(repo: Path) -> Iterator[Figure]:
    rng = np.random.default_rng(20261226)

    def figure(name: str, outcomes: list[bool], most: float | None) -> Figure:
        met = None if most is None else sum(outcomes) <= most * len(outcomes)
        return Figure(name, f"{sum(outcomes)} of {len(outcomes)}", met)

    for name, noise in NOISES.items():
        cases = _CASES if name == "one build" else 8
        alarms = [any(map(is_finding, report(rng, noise, cases))) for _ in range(_REPORTS)]
        yield figure(f"{name}: reports of {cases} identical cases with a finding", alarms, 0.01)

        # One case alone has all of a report's risk, which is the worst for these.
        for what, truth, wrong, most in (
            ("+2.01% is unchanged", (0.0201, None), "unchanged", EQUIVALENCE_RISK),
            ("totals of +10.1% are unchanged", (0, TOTALS_MARGINS * 0.0202), "unchanged", 0.05),
            ("totals of +3% are unchanged", (0, 0.03), "unchanged", None),
            ("+0.49% is slower", (0.0049, None), "slower", 0.025),
            ("+0.9% is slower", (0.009, None), "slower", None),
        ):
            for scaled in (noise, replace(noise, between_pairs=noise.between_pairs / 4)):
                changes = [report(rng, scaled, 1, *truth)[0] for _ in range(_REPORTS)]
                label = f"{name}, {scaled.between_pairs:.2%} between pairs: {what}"
                yield figure(label, [change.verdict == wrong for change in changes], most)
