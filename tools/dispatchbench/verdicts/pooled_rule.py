"""Judging a change from all the cases that run it.

The cases that run the same changed functions form a pool, whose verdict decides the outcome. Where
the pools overlap in their functions, each function's own part is estimated too, but only for the
report, because it rests on the assumption that a function costs the same in every case.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..changes.call_counts import Calls, Function
from .model import Effect, Metric, Reason
from .pooled_fit import Pair, Series, fit, rounds_of
from .statistics import Interval
from .time_rule import EQUIVALENCE_RISK, FEWEST_FOR_OTHER_CODE, INTERVAL_RISK, LAYOUT_SHARE
from .verdict import (
    DEFAULT_MARGIN,
    FINDINGS_FIRST,
    OPPOSITE,
    PAIRED_ALPHA,
    TIMING_FLOOR,
    Margin,
    Verdict,
    judge,
    large_enough,
)

# If any pool has several cases, the pools get this part of the report's chance of a false finding.
_SHARE_OF_ALPHA = 0.4
# Caches make a line cost more in a larger call, so cases agree if they are within this share.
_AGREEING_SHARE = 0.3
# A pool that is not slower vouches only for a case that is surely within this many margins.
_MARGINS = 2
_PROPORTIONAL = 0.05

_Group = tuple[Function, ...]
_Costs = Mapping[str, Metric]


@dataclass
class Pools:
    calls: Calls
    margin: Margin = DEFAULT_MARGIN
    factor: float | None = None
    effects: dict[_Group, Effect] = field(default_factory=dict)
    """Each pool's result so far."""
    _pairs: list[Pair] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._cases: dict[_Group, list[str]] = defaultdict(list)
        for case in dict.fromkeys(case for own in self.calls.values() for case in own):
            self._cases[tuple(name for name in self.calls if case in self.calls[name])].append(case)
        self._pool_of = {case: group for group, cases in self._cases.items() for case in cases}
        pooled = sum(len(cases) > 1 for cases in self._cases.values())
        self.alpha = _SHARE_OF_ALPHA * PAIRED_ALPHA * bool(pooled)
        self._risk = _SHARE_OF_ALPHA * PAIRED_ALPHA / (2 * max(pooled, 1))

    @property
    def is_slower(self) -> bool:
        return any(effect.overall == "slower" for effect in self.effects.values())

    def add(self, pair: Pair, costs: _Costs, is_done: Callable[[str], bool]) -> None:
        """``costs`` has each case's own result, with this pair."""
        self._pairs.append(pair)
        for group in {self._pool_of[case] for case in pair if case in self._pool_of}:
            cases = [case for case in self._cases[group] if costs[case].base is not None]
            rounds = rounds_of(self._pairs, cases)
            # A round is looked at only once, when its other pairs have come in too.
            if len(rounds) > 1 and not all(map(is_done, rounds[-2].keys() - rounds[-1].keys())):
                rounds.pop()
            if cases and (series := fit(rounds, [self.calls[group[0]]])):
                self.effects[group] = self._pool(group, cases, series[0], costs)

    def vouches_for(self, case: str, cost: Metric, totals_high: float) -> bool:
        """Check whether the outcome need not wait for this case's own verdict."""
        effect = self.effects.get(self._pool_of.get(case, ()))
        if not effect or effect.spread_ns or len(effect.calls) < 2 or cost.reason is Reason.UNEVEN:
            return False
        if cost.base is None or cost.delta is None or effect.overall == "inconclusive":
            return False
        margin_ns = self.margin.at(cost.base)
        is_bounded = cost.high is not None and max(cost.high, totals_high) <= _MARGINS * margin_ns
        return effect.overall == "slower" or (is_bounded and cost.delta < margin_ns)

    def is_near_floor(self, case: str, costs: _Costs) -> bool:
        """Check for a pool that is `unchanged`, but that more pairs could make a finding."""
        effect = self.effects[self._pool_of[case]]
        return effect.overall == "unchanged" and any(
            large_enough(costs[c].base or 0, effect.delta_ns * number, TIMING_FLOOR, self.factor)
            for c, number in effect.calls.items()
            if costs[c].base
        )

    def final(self, costs: _Costs) -> tuple[Effect, ...]:
        """Return an effect for each function if the pools' results can be split, or else theirs."""
        # A case that failed late has no cost, but what its pool showed still holds for the others.
        pools = [
            replace(effect, calls=calls)
            for effect in self.effects.values()
            if (calls := {case: n for case, n in effect.calls.items() if costs[case].base})
        ]
        linked: list[list[Effect]] = []
        for pool in pools:
            sharing = [
                own for own in linked if any({*e.functions} & {*pool.functions} for e in own)
            ]
            linked = [own for own in linked if own not in sharing]
            linked.append([*(each for own in sharing for each in own), pool])
        return tuple(each for own in linked for each in self._split(own, costs) or own)

    def _pool(self, group: _Group, cases: Sequence[str], series: Series, costs: _Costs) -> Effect:
        calls = {case: self.calls[group[0]][case] for case in cases}
        if len(cases) == 1:
            cost, (number,) = costs[cases[0]], calls.values()
            low, high = (end and end / number for end in (cost.low, cost.high))
            delta = (cost.delta or 0) / number
            return Effect(group, calls, cost.verdict, delta, low, high, cost.verdict)
        effect, earlier = self._judged(group, calls, series, costs), self.effects.get(group)
        # A finding holds whenever it is reached, so later pairs only refine it.
        if (
            earlier
            and earlier.overall in ("slower", "faster")
            and effect.overall != earlier.overall
        ):
            effect = replace(earlier, verdict=earlier.overall, spread_ns=None)
        if all(_agrees(costs[case], effect.delta_ns * calls[case]) for case in cases):
            return effect
        decided = [c for c in cases if costs[c].verdict != "inconclusive"] or cases
        each_ns = [(costs[case].delta or 0) / calls[case] for case in decided] + [effect.delta_ns]
        verdicts = {effect.verdict, *(costs[case].verdict for case in cases)}
        verdict = next(each for each in FINDINGS_FIRST if each in verdicts)
        return replace(effect, verdict=verdict, spread_ns=(min(each_ns), max(each_ns)))

    def _judged(
        self, group: _Group, calls: dict[str, float], series: Series, costs: _Costs
    ) -> Effect:
        """The floor and the margin are those of the case that the function matters most to."""
        keenest = min(calls, key=lambda case: (costs[case].base or 0) / calls[case])
        base_ns, number, delta_ns = costs[keenest].base or 0, calls[keenest], series.center

        def judged(risk: float, *also: float) -> tuple[Verdict, Interval | None]:
            if (bounds := series.bounds(risk)) is None:
                return "inconclusive", None
            ends = bounds.low, bounds.high, delta_ns, *also
            in_case = Interval(min(ends) * number, max(ends) * number)
            verdict = judge(base_ns, delta_ns * number, in_case, self.margin, factor=self.factor)
            return verdict, Interval(min(ends), max(ends))

        verdict, interval = judged(INTERVAL_RISK)
        strict = series.bounds(self._risk)
        is_sure = strict is not None and (strict.low > 0 or strict.high < 0)
        same_code = all(pair[c].same_code for pair in self._pairs for c in calls if c in pair)
        may_be_layout = same_code and abs(delta_ns) * number <= LAYOUT_SHARE * base_ns
        if verdict not in ("slower", "faster") or may_be_layout or not is_sure:
            verdict, interval = judged(EQUIVALENCE_RISK, 0.0)
            if len(series.values) < FEWEST_FOR_OTHER_CODE and not same_code:
                verdict = "inconclusive"
        low, high = (interval.low, interval.high) if interval else (None, None)
        return Effect(group, calls, verdict, delta_ns, low, high, verdict)

    def _split(self, pools: Sequence[Effect], costs: _Costs) -> list[Effect]:
        """Return nothing unless one cost for each function accounts for every case and finding."""
        cases = [case for pool in pools for case in pool.calls]
        groups: dict[_Group, dict[str, float]] = {}
        for name in dict.fromkeys(name for pool in pools for name in pool.functions):
            own = {case: self.calls[name][case] for case in cases if case in self.calls[name]}
            twin = next((group for group in groups if _is_proportional(groups[group], own)), ())
            groups[(*twin, name)] = groups.pop(twin, own)
        if len(groups) < 2 or not (found := fit(rounds_of(self._pairs, cases), [*groups.values()])):
            return []
        effects = [self._judged(g, groups[g], s, costs) for g, s in zip(groups, found, strict=True)]
        for case in cases:
            if not _agrees(costs[case], sum(e.delta_ns * e.calls.get(case, 0) for e in effects)):
                return []
        if all(pool.verdict == "unchanged" for pool in pools) and any(
            e.verdict != "unchanged" for e in effects
        ):
            return []
        for pool in pools:
            verdicts = {each.verdict for each in effects if each.functions[0] in pool.functions}
            if pool.verdict != "inconclusive" and pool.verdict not in verdicts:
                return []

        def overall(effect: Effect) -> Verdict:
            own = [pool.overall for pool in pools if effect.functions[0] in pool.functions]
            return effect.verdict if effect.verdict in own else "inconclusive"

        for effect in effects:
            opposite = OPPOSITE.get(effect.verdict)
            beside = {e.verdict for e in effects if e.calls.keys() & effect.calls.keys()}
            if opposite and overall(effect) != effect.verdict and opposite not in beside:
                return []
        return [replace(effect, overall=overall(effect)) for effect in effects]


def _agrees(cost: Metric, expected_ns: float) -> bool:
    if cost.low is None or cost.high is None or cost.base is None:
        return True
    allowed_ns = max(TIMING_FLOOR.at(cost.base), _AGREEING_SHARE * abs(expected_ns))
    return cost.low - allowed_ns <= expected_ns <= cost.high + allowed_ns


def _is_proportional(one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    ratios = [one[case] / other[case] for case in one] if one.keys() == other.keys() else []
    return bool(ratios) and max(ratios) <= (1 + _PROPORTIONAL) * min(ratios)
