"""The risks that a verdict states, checked by feeding made-up pairs to the real schedule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dispatchbench.verdicts.estimates import Estimate
from dispatchbench.verdicts.model import Effect, Metric
from dispatchbench.verdicts.pooled_rule import Pools
from dispatchbench.verdicts.schedule import Limits, Schedule
from dispatchbench.verdicts.statistics import middle_mean, variance_of_middle_mean
from dispatchbench.verdicts.time_rule import EQUIVALENCE_RISK, TOTALS_MARGINS, Rule

from .figures import Figure

# At this time the margin is 2% and the floor is 1%.
BASE_NS = 8000.0
# About what the default time limit allows on 2 cores.
MOST_PAIRS = 30
_REPORTS, _CASES, _REPEATS = 1000, 63, 5
_POOLED_REPORTS = 200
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
    between_imports: float | None = None
    """None if each pair is an import of its own."""


NOISES = {
    "one build": Noise(0.004, 0.012, between_imports=0.0025),
    "two builds": Noise(0.025, 0.012),
    # The t tests are exact here, and so at their least cautious.
    "normal, all between pairs": Noise(0.02, 0.0, degrees=1000, wild=0),
}


def pair(
    rng: np.random.Generator, noise: Noise, scale: float, typical: float, by_totals: float
) -> Estimate:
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
    cases: Sequence[str],
    draw: Callable[[list[str], int], Mapping[str, Estimate]],
    screens: bool = False,
) -> list[Metric]:
    """A whole run, which stops as a real one does. ``draw`` gives a pair of the given import."""
    rule = Rule(len(cases), untouched=cases if screens else ())
    schedule, imported = Schedule(cases, rule, Limits(most_pairs=MOST_PAIRS)), 0
    while wanted := schedule.wanted():
        imported += schedule.needs_import(imported)
        schedule.add_estimates(draw(wanted, imported))
    return list(schedule.changes.values())


def report(
    rng: np.random.Generator,
    noise: Noise,
    cases: int = 1,
    typical: float = 0.0,
    by_totals: float | None = None,
    same_code: bool = False,
    screens: bool = False,
) -> list[Metric]:
    """Every case truly moved by ``typical``, and in its totals by ``by_totals`` if that differs.

    Without ``same_code``, nothing but the statistics guards against a false finding.
    """
    scales = {str(case): rng.lognormal(0, 0.4) for case in range(cases)}
    truth = typical, typical if by_totals is None else by_totals

    @cache
    def bias(case: str, imported: int) -> float:
        return scales[case] * (noise.between_imports or 0) * rng.standard_t(noise.degrees)

    def draw(wanted: list[str], imported: int) -> dict[str, Estimate]:
        drawn = {
            case: pair(rng, noise, scales[case], *(each + bias(case, imported) for each in truth))
            for case in wanted
        }
        shared = None if noise.between_imports is None else imported
        return {c: replace(e, same_code=same_code, imported=shared) for c, e in drawn.items()}

    return replayed(list(scales), draw, screens)


def pooled_report(
    rng: np.random.Generator, costs_ns: Mapping[str, float], shared: float = 0.5
) -> tuple[Schedule, tuple[Effect, ...]]:
    """Time 20 cases of 3 to 60 us. All of them run the first function, and half the next one.

    The ``shared`` part of a pair's variance, and of an import's, is the same in all of its cases.
    """
    noise, times = NOISES["one build"], dict(enumerate(np.geomspace(3000, 60_000, 20)))
    calls = {
        ("file.py", name): {str(case): 1.0 + (case % 7 == 6) for case in list(times)[:: at + 1]}
        for at, name in enumerate(costs_ns)
    }
    cases, scales = list(map(str, times)), rng.lognormal(0, 0.4, len(times))
    limits = Limits(most_pairs=MOST_PAIRS, most_within_margin=14)
    schedule, imported = (
        Schedule(cases, Rule(len(cases)), limits, first=cases, pools=Pools(calls)),
        0,
    )

    def correlated(scale: float) -> Any:
        own, common = rng.standard_t(noise.degrees, len(times)), rng.standard_t(noise.degrees)
        return scale * scales * ((1 - shared) ** 0.5 * own + shared**0.5 * common)

    biases: dict[int, Any] = defaultdict(lambda: correlated(noise.between_imports or 0))
    while wanted := schedule.wanted():
        imported += schedule.needs_import(imported)
        offsets, drawn = biases[imported] + correlated(noise.between_pairs), {}
        for case in wanted:
            at = int(case)
            added_ns = sum(costs_ns[name] * own.get(case, 0) for (_, name), own in calls.items())
            share = added_ns / times[at] + offsets[at]
            estimate = pair(rng, replace(noise, between_pairs=0), scales[at], share, share)
            drawn[case] = replace(estimate, base_ns=float(times[at]), imported=imported)
        schedule.add_estimates(drawn)
    return schedule, schedule.pools.final(schedule.changes)


def _pooled_figures(seed: int) -> list[Figure]:
    """The shortest case has a floor of 30 ns, and a margin of 100 ns."""
    rng, figures = np.random.default_rng(seed), []
    for what, costs_ns, verdicts, most in (
        (
            "two changes that cost nothing have a finding",
            {"f": 0, "g": 0},
            ("slower", "faster"),
            0.01,
        ),
        ("+14 ns is slower", {"f": 14}, ("slower",), 0.025),
        ("+101 ns is unchanged", {"f": 101}, ("unchanged",), EQUIVALENCE_RISK),
        ("+60 ns is slower", {"f": 60}, ("slower",), None),
    )[seed::2]:
        outcomes = []
        for _ in range(_POOLED_REPORTS):
            schedule, effects = pooled_report(rng, costs_ns)
            own = [each.verdict for each in effects] + [
                e.overall for e in schedule.pools.effects.values()
            ]
            own += [each.verdict for each in schedule.changes.values() if each.is_finding]
            outcomes.append(any(verdict in verdicts for verdict in own))
        figures.append(_figure(f"20 cases pooled: {what}", outcomes, most))
    return figures


def _figure(name: str, outcomes: list[bool], most: float | None) -> Figure:
    met = None if most is None else sum(outcomes) <= most * len(outcomes)
    return Figure(name, f"{sum(outcomes)} of {len(outcomes)}", met)


def _figures(name: str) -> list[Figure]:
    rng, noise = np.random.default_rng(list(NOISES).index(name)), NOISES[name]
    cases = _CASES if name == "one build" else 4
    alarms = [any(c.is_finding for c in report(rng, noise, cases)) for _ in range(_REPORTS)]
    figures = [_figure(f"{name}: reports of {cases} identical cases with a finding", alarms, 0.01)]
    # One case alone has all of a report's risk, which is the worst for these.
    beyond = TOTALS_MARGINS * 0.0201
    for what, truth, verdict, most in (
        ("+2.01%", (0.0201, None, False), "unchanged", EQUIVALENCE_RISK),
        ("+2.01% in the totals alone", (0, 0.0201, False), "unchanged", EQUIVALENCE_RISK),
        ("+2.01% in the same code", (0.0201, None, True), "unchanged", EQUIVALENCE_RISK),
        ("+10.05% in the same code's totals", (0, beyond, True), "unchanged", EQUIVALENCE_RISK),
        ("+6% in a screened case", (0.06, None, True, True), "unchanged", None),
        ("+10% in a screened case", (0.1, None, True, True), "unchanged", None),
        ("+0.49%", (0.0049, None, False), "slower", 0.025),
        ("+0.9%", (0.009, None, False), "slower", None),
    ):
        verdicts = [report(rng, noise, 1, *truth)[0].verdict for _ in range(_REPORTS)]
        figures.append(
            _figure(f"{name}: {what} is {verdict}", [v == verdict for v in verdicts], most)
        )
    return figures


def risks(repo: Path) -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        for figures in chain(pool.map(_figures, NOISES), pool.map(_pooled_figures, (0, 1))):
            yield from figures
