"""Bounds, verdicts and the stopping rule, on seeded noise."""

import itertools

import numpy as np
import pytest

from dispatchbench.comparison.pairs import UNEVEN, Rule, settled
from dispatchbench.comparison.sequential import fewest_values, median_bounds
from dispatchbench.comparison.statistics import Interval
from dispatchbench.comparison.verdict import Margin, judge
from dispatchbench.results.trials import Estimate

BASE_NS = 4000.0
# Each has a median of zero, and its middle half within about 1% of the base time.
NOISES = {
    "normal": lambda rng, n: rng.normal(0, 40, n),
    "cauchy": lambda rng, n: 30 * rng.standard_cauchy(n),
    "skewed": lambda rng, n: 40 * (rng.lognormal(0, 1, n) - 1),
    "wild pairs": lambda rng, n: rng.normal(0, 30, n) * rng.choice([1, 50], n, p=[0.9, 0.1]),
    "two layouts": lambda rng, n: rng.choice([-45, 45], n) + rng.normal(0, 1, n),
    "growing": lambda rng, n: rng.normal(0, 1, n) * np.linspace(5, 80, n),
}
every_noise = pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)


def estimates(changes_ns, totals_ns=None):
    totals_ns = changes_ns if totals_ns is None else totals_ns
    pairs = zip(changes_ns, totals_ns, strict=True)
    return [Estimate(BASE_NS, typical / BASE_NS, mean / BASE_NS) for typical, mean in pairs]


def until_settled(rule, changes_ns):
    pairs = estimates(list(map(float, changes_ns)))
    for n in range(1, len(pairs) + 1):
        if settled(change := rule.change("case", pairs[:n])):
            break
    return change


@pytest.mark.parametrize("risk", [0.05, 0.0225, 0.001])
def test_over_all_sequences_of_signs_a_bound_uses_its_risk_and_no_more(risk):
    def ever_wrong(signs):
        looks = (median_bounds(signs[:n], risk) for n in range(1, len(signs) + 1))
        return any(bounds and bounds.low > 0 for bounds in looks)

    chance = np.mean([ever_wrong(signs) for signs in itertools.product((-1, 1), repeat=14)])
    assert 0.4 * risk < chance <= risk


@every_noise
def test_bounds_cover_the_median_at_every_look(noise):
    rng, runs = np.random.default_rng(1), 1500
    too_high = too_low = 0
    for _ in range(runs):
        values = list(100 + noise(rng, 60))
        looks = [median_bounds(values[:n], 0.05) for n in range(fewest_values(0.05), 61)]
        too_high += any(bounds.low > 100 for bounds in looks)
        too_low += any(bounds.high < 100 for bounds in looks)
    # 0.05, and two standard errors of the count.
    assert 0.02 < too_high / runs < 0.061
    assert 0.02 < too_low / runs < 0.061


@every_noise
def test_identical_code_raises_an_alarm_in_at_most_one_report_in_twenty(noise):
    """The noise is made so large that neither the floor nor the margin comes to the rescue."""
    rng, rule, reports = np.random.default_rng(2), Rule(cases=4), 300
    alarms = sum(
        any(
            until_settled(rule, 20 * noise(rng, 25)).verdict in ("slower", "faster")
            for _ in range(rule.cases)
        )
        for _ in range(reports)
    )
    assert 0 < alarms <= reports / 20


@every_noise
def test_a_change_as_large_as_the_margin_is_seldom_called_unchanged(noise):
    rng = np.random.default_rng(3)
    verdicts = [until_settled(Rule(60), 101 + 3 * noise(rng, 40)).verdict for _ in range(300)]
    assert verdicts.count("unchanged") <= 15
    assert "faster" not in verdicts


@every_noise
@pytest.mark.parametrize(
    ("change_ns", "verdict"), [(150, "slower"), (-150, "faster"), (0, "unchanged")]
)
def test_thirty_pairs_settle_most_cases_among_sixty(noise, change_ns, verdict):
    rng = np.random.default_rng(4)
    verdicts = [until_settled(Rule(60), change_ns + noise(rng, 30)).verdict for _ in range(100)]
    assert verdicts.count(verdict) >= 90
    # Each case may be wrong once in 1,200 times, and these are 1,800 in all.
    assert verdicts.count(verdict) + verdicts.count("inconclusive") >= 99


@every_noise
def test_each_verdict_follows_from_the_estimate_and_the_interval_that_are_shown(noise):
    rng, seen = np.random.default_rng(5), set()
    for _ in range(300):
        changes_ns = rng.uniform(-150, 150) + noise(rng, rng.integers(5, 30))
        case = Rule(24).change("case", estimates(changes_ns))
        assert case.low <= case.delta <= case.high
        assert judge(case.base, case.delta, Interval(case.low, case.high)) == case.verdict
        seen.add(case.verdict)
    assert seen == {"slower", "faster", "unchanged", "inconclusive"}


def test_more_cases_make_an_alarm_harder_but_not_unchanged():
    assert [Rule(cases).fewest_pairs for cases in (1, 24, 60)] == [6, 11, 12]
    for cases in (1, 200):
        assert until_settled(Rule(cases), [5, -5] * 20).base_rounds == 5


def test_a_small_change_within_the_margin_stays_open_until_it_is_shown():
    early = Rule(24).change("case", estimates([60] * 8))
    assert (early.verdict, settled(early)) == ("unchanged", False)
    assert until_settled(Rule(24), [60] * 30).verdict == "slower"
    assert until_settled(Rule(24), [39] * 30).verdict == "unchanged"


def test_the_margin_decides_what_is_unchanged():
    pairs = estimates([-30, 30] * 4)
    margins = (Margin(31, 0), Margin(29, 0), Margin(0, 0.01), Margin(29, 0.005))
    verdicts = [Rule(1, margin).change("case", pairs).verdict for margin in margins]
    assert verdicts == ["unchanged", "inconclusive", "unchanged", "inconclusive"]


def test_a_cost_that_only_the_totals_show_is_never_unchanged():
    pairs = estimates([2, -2] * 10, [480, 520] * 10)
    assert Rule(1).change("case", pairs[:5]).verdict == "inconclusive"
    case = Rule(1).change("case", pairs)
    assert (case.verdict, case.delta, case.reason) == ("slower", 500, UNEVEN)
    assert Rule(1).change("case", estimates([9000] * 20, [8000] * 20)).delta == 9000


@pytest.mark.parametrize(("cost_ns", "noise_ns"), [(300, 100), (300, 150), (0, 100), (0, 1000)])
def test_noisy_totals_keep_a_case_open_if_they_hint_at_a_cost(cost_ns, noise_ns):
    rng, verdicts = np.random.default_rng(7), []
    for _ in range(200):
        pairs = estimates(rng.normal(0, 10, 25), rng.normal(cost_ns, noise_ns, 25))
        looks = (Rule(24).change("case", pairs[:n]) for n in range(1, 26))
        verdicts.append(next((case.verdict for case in looks if settled(case)), "inconclusive"))
    assert verdicts.count("unchanged") <= 10 if cost_ns else verdicts.count("unchanged") >= 190


def test_a_change_between_a_narrow_margin_and_the_floor_is_known_never_to_settle():
    rule = Rule(1, Margin(20, 0))
    changes = [rule.change("case", estimates([ns] * 4)) for ns in (10, 30, 50)]
    assert list(map(rule.can_settle, changes)) == [True, False, True]


@pytest.mark.parametrize("change_ns", [0, 80])
def test_the_suggested_pairs_settle_most_open_cases(change_ns):
    rng, rule, outcomes = np.random.default_rng(6), Rule(1), []
    while len(outcomes) < 100:
        first = change_ns + rng.normal(0, 120, 12)
        if rule.change("case", estimates(first)).verdict == "inconclusive":
            again = change_ns + rng.normal(0, 120, rule.pairs_to_settle(estimates(first)))
            outcomes.append(until_settled(rule, again).verdict != "inconclusive")
    assert sum(outcomes) >= 70
