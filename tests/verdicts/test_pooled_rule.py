"""A verdict for each change, from all the cases that run it."""

import numpy as np
import pytest

from dispatchbench.verdicts.estimates import Estimate
from dispatchbench.verdicts.model import Metric, Reason
from dispatchbench.verdicts.pooled_fit import rounds_of
from dispatchbench.verdicts.pooled_rule import Pools
from dispatchbench.verdicts.schedule import Limits, Schedule
from dispatchbench.verdicts.time_rule import Rule
from validation import simulation

BASE_NS = 8000.0
CASES = [str(number) for number in range(12)]
ALL, EVEN = dict.fromkeys(CASES, 1.0), dict.fromkeys(CASES[::2], 1.0)


def run(calls, added_ns, noise=0.008, common=0.0):
    """Return the schedule and its effects. ``common`` is noise that a pair's cases all share."""
    rng, pools = np.random.default_rng(1), Pools({("a.py", f): own for f, own in calls.items()})
    schedule = Schedule(CASES, Rule(len(CASES)), Limits(most_pairs=16), first=CASES, pools=pools)
    while wanted := schedule.wanted():
        shared = rng.normal(0, common)
        shares = {c: added_ns(c) / BASE_NS + shared + rng.normal(0, noise) for c in wanted}
        schedule.add_estimates({c: Estimate(BASE_NS, each, each) for c, each in shares.items()})
    effects = pools.final(schedule.changes)
    return schedule, {"+".join(name for _, name in each.functions): each for each in effects}


def test_many_cases_show_a_change_that_none_of_them_shows_and_the_run_then_stops():
    schedule, effects = run({"f": ALL}, lambda case: 100)
    assert (effects["f"].overall, effects["f"].spread_ns) == ("slower", None)
    assert effects["f"].low_ns < 100 < effects["f"].high_ns
    assert not any(cost.is_finding for cost in schedule.changes.values())
    assert np.median([len(pairs) for pairs in schedule.estimates.values()]) <= 6
    undecided = [cost for cost in schedule.costs.values() if cost.verdict == "inconclusive"]
    assert {cost.reason for cost in undecided} == {Reason.POOLED}


def test_the_cost_is_for_one_call_of_the_function():
    calls = {case: 1.0 + int(case) % 3 for case in CASES}
    effect = run({"f": calls}, lambda case: 300 * calls[case])[1]["f"]
    assert (effect.delta_ns, effect.spread_ns) == (pytest.approx(300, abs=20), None)


def test_noise_that_a_pairs_cases_share_does_not_average_out():
    def width(common):
        effect = run({"f": ALL}, lambda case: 0, noise=0.008 - common, common=common)[1]["f"]
        assert effect.verdict != "slower"
        return effect.high_ns - effect.low_ns

    assert width(0.008) > 2 * width(0)


def test_functions_are_told_apart_only_if_some_case_does():
    calls = {"f": ALL, "g": EVEN, "h": dict.fromkeys(EVEN, 3.0)}
    effects = run(calls, lambda case: 400 - 900 * (case in EVEN))[1]
    found = {name: (each.verdict, each.delta_ns) for name, each in effects.items()}
    assert found == {
        "f": ("slower", pytest.approx(400, abs=40)),
        "g+h": ("faster", pytest.approx(-900, abs=60)),
    }


def test_a_cost_that_a_saving_always_hides_is_no_regression():
    schedule, effects = run({"f": ALL, "g": EVEN}, lambda case: -900 + 400 * (case in EVEN))
    assert (effects["g"].verdict, effects["g"].overall) == ("slower", "inconclusive")
    assert not schedule.pools.is_slower


def test_cases_that_disagree_are_not_averaged_away():
    schedule, effects = run({"f": ALL}, lambda case: 800 if case == "3" else 0)
    assert (effects["f"].verdict, schedule.changes["3"].verdict) == ("slower", "slower")
    assert effects["f"].spread_ns[1] == pytest.approx(800, abs=80)
    assert all(cost.reason is not Reason.POOLED for cost in schedule.costs.values())


def test_a_pool_vouches_for_no_case_that_could_be_much_slower():
    rng = np.random.default_rng(2)
    schedule, effects = run({"f": ALL}, lambda case: rng.normal(0, 2000) * (case == "3"), 0.004)
    assert effects["f"].overall == "unchanged"
    assert (schedule.costs["3"].verdict, schedule.costs["3"].reason) == ("inconclusive", None)


def test_no_pair_is_in_two_rounds():
    pairs = [dict.fromkeys(cases, number) for number, cases in enumerate(["a", "ab", "c", "bc"])]
    assert rounds_of(pairs, "abc") == [{"a": 0, "c": 2}, {"a": 1, "b": 1}, {"b": 3, "c": 3}]


@pytest.mark.slow
def test_changes_that_cost_nothing_seldom_have_a_finding():
    """The validation does this 200 times. At its goal of 1%, 2 is the 99th percentile here."""
    rng = np.random.default_rng(3)
    reports = [simulation.pooled_report(rng, {"f": 0, "g": 0})[1] for _ in range(40)]
    assert sum(any(e.verdict in ("slower", "faster") for e in own) for own in reports) <= 2


def test_a_pool_vouches_for_no_case_whose_total_time_could_be_much_longer():
    def reason(totals):
        pools = Pools({("a.py", "f"): ALL})
        schedule = Schedule(CASES, Rule(len(CASES)), Limits(), first=CASES, pools=pools)
        for pair in range(8):
            noise = 0.0005 * (pair % 3 - 1)
            own = Estimate(BASE_NS, 0.012 + 0.012 * (-1) ** pair, totals[pair % 2])
            schedule.add_estimates({c: Estimate(BASE_NS, noise, noise) for c in CASES} | {"3": own})
        assert schedule.costs["3"].verdict == "inconclusive"
        return schedule.costs["3"].reason

    assert reason((0.024, 0.0)) is Reason.POOLED
    assert reason((0.3, -0.15)) is not Reason.POOLED


def test_a_slower_pool_outlasts_the_failure_of_one_of_its_cases():
    schedule, _ = run({"f": ALL}, lambda case: 100)
    (effect,) = schedule.pools.final(schedule.changes | {"3": Metric("failed")})
    assert (effect.overall, {*effect.calls}) == ("slower", {*CASES} - {"3"})
