"""Bounds, verdicts and the stopping rule, on seeded noise."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from dispatchbench.base.student import t_quantile
from dispatchbench.verdicts.bounds import center_bounds
from dispatchbench.verdicts.estimates import Estimate
from dispatchbench.verdicts.model import Reason
from dispatchbench.verdicts.schedule import Limits, Schedule
from dispatchbench.verdicts.sequential import median_bounds
from dispatchbench.verdicts.statistics import Interval
from dispatchbench.verdicts.time_rule import Rule
from dispatchbench.verdicts.verdict import Margin, judge
from validation import simulation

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


def until_settled(rule, changes_ns, totals_ns=None):
    """As if the case were the only suspect."""
    pairs = estimates(np.clip(changes_ns, -3900, None).tolist(), totals_ns)
    for n in range(1, len(pairs) + 1):
        if rule.settled(change := rule.change(pairs[:n], suspects=1)):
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
        looks = [median_bounds(values[:n], 0.05) for n in range(1, 61)]
        looks = list(filter(None, looks))
        too_high += any(bounds.low > 100 for bounds in looks)
        too_low += any(bounds.high < 100 for bounds in looks)
    # 0.05, and two standard errors of the count.
    assert 0.02 < too_high / runs < 0.061
    assert 0.02 < too_low / runs < 0.061


@pytest.mark.parametrize(
    ("risk", "degrees", "published"),
    [
        (0.025, 1, 12.706),
        (0.05, 2, 2.920),
        (0.005, 5, 4.032),
        (0.0005, 10, 4.587),
        (0.01, 60, 2.39),
    ],
)
def test_t_quantiles_match_the_published_table(risk, degrees, published):
    assert t_quantile(risk, degrees) == pytest.approx(published, abs=0.001)


@pytest.mark.parametrize("noise", ["normal", "cauchy", "wild pairs", "growing"])
def test_the_sized_bounds_cover_the_center_of_bell_shaped_noise_at_every_look(noise):
    rng, runs, wrong = np.random.default_rng(8), 600, 0
    for _ in range(runs):
        values = list(NOISES[noise](rng, 30))
        wrong += any(center_bounds(values[:n], 0.05).low > 0 for n in range(4, 31, 2))
    assert 0 < wrong / runs <= 0.06


def test_values_that_agree_by_luck_do_not_narrow_the_bounds():
    lucky = [1.0, 1.001, 0.999, 1.0]
    assert center_bounds(lucky, 0.05).low > 0.99
    assert center_bounds(lucky, 0.05, least_variance=1).low < 0


@pytest.mark.parametrize("noise", simulation.NOISES.values(), ids=simulation.NOISES)
@pytest.mark.slow
def test_identical_code_seldom_has_a_finding_under_the_real_stopping_rule(noise):
    """The validation does this 1,000 times. At its goal of 1%, 4 is the 99th percentile here."""
    rng = np.random.default_rng(2)
    reports = [simulation.report(rng, noise, cases=2) for _ in range(100)]
    assert sum(any(each.is_finding for each in report) for report in reports) <= 4


@pytest.mark.parametrize(
    ("truth", "wrong", "most"),
    [
        ((0.0201,), "unchanged", 10),
        ((0, 0.0201), "unchanged", 10),
        ((0.008, 0.022), "unchanged", 10),
        ((0, 0.101, True), "unchanged", 10),
        ((0.0049,), "slower", 5),
    ],
)
@pytest.mark.slow
def test_the_stated_risks_hold_just_past_each_limit(truth, wrong, most):
    rng, noise = np.random.default_rng(9), simulation.NOISES["one build"]
    verdicts = [simulation.report(rng, noise, 1, *truth)[0].verdict for _ in range(200)]
    assert verdicts.count(wrong) <= most


@pytest.mark.slow
def test_a_screen_passes_a_change_of_ten_percent_at_most_once_in_a_hundred():
    rng, noise = np.random.default_rng(9), simulation.NOISES["one build"]
    reports = [simulation.report(rng, noise, 1, 0.1, None, True, True) for _ in range(1000)]
    assert sum(change.verdict == "unchanged" for (change,) in reports) <= 10


@every_noise
@pytest.mark.slow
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
        changes_ns = rng.uniform(-150, 150) + noise(rng, rng.integers(6, 30))
        case = Rule(24).change(estimates(np.clip(changes_ns, -3900, None)))
        assert case.low <= case.delta <= case.high
        assert judge(case.base, case.delta, Interval(case.low, case.high)) == case.verdict
        seen.add(case.verdict)
    assert seen == {"slower", "faster", "unchanged", "inconclusive"}


def test_a_large_change_takes_few_pairs_however_many_cases_there_are():
    rng = np.random.default_rng(10)
    noise = simulation.Noise(0.005, 0, degrees=1000, wild=0)
    for cases in (1, 60):
        truths = {str(case): 0.13 * (case == 0) for case in range(cases)}
        change, *others = simulation.replayed(
            list(truths),
            lambda wanted, _, t=truths: {
                c: simulation.pair(rng, noise, 1, t[c], t[c]) for c in wanted
            },
        )
        assert (change.verdict, change.base_rounds <= 6) == ("slower", True)
        assert not any(each.is_finding for each in others)


def test_one_imports_bias_is_no_finding_however_many_pairs_repeat_it():
    def verdict(change_ns, imports, cases=60):
        pairs = estimates([change_ns - 1, change_ns + 1] * 12)
        own = [replace(pair, imported=at * imports // 24) for at, pair in enumerate(pairs)]
        return Rule(cases).change(own, suspects=1).verdict

    assert [verdict(120, imports) for imports in (1, 3)] == ["inconclusive", "slower"]
    assert [verdict(400, 1), verdict(200, 1, cases=1)] == ["slower", "slower"]


@pytest.mark.parametrize(("later_ns", "is_found"), [(0, False), (1800, True)])
def test_a_case_that_runs_none_of_the_change_needs_two_imports_for_a_finding(later_ns, is_found):
    noise = itertools.cycle([-4, 4])

    def draw(wanted, imported):
        (pair,) = estimates([(later_ns if imported else 1800) + next(noise)])
        return {"a": replace(pair, imported=imported)}

    (change,) = simulation.replayed(["a"], draw, screens=True)
    assert change.is_finding == is_found


def test_the_screening_pairs_alone_confirm_nothing():
    assert Rule(1).change(estimates([500, 501, 499, 500])).verdict == "slower"
    assert Rule(1).change(estimates([500, 501, 499])).verdict == "inconclusive"
    # All eight together would be a finding.
    change = Rule(1).change(estimates([190, 191, 150, 30, 160, 40, 170, 50]))
    assert (change.verdict, change.low) == ("inconclusive", 0)


def test_confirmed_suspects_hand_their_risk_on():
    weak, strong = estimates([140, 160, 130, 170, 135, 165]), estimates([900, 901] * 3)
    never = estimates([900, 900, -900, 900, -900, 900])
    for other, verdict in ((strong, "slower"), (never, "inconclusive")):
        pairs = {"weak": weak, **{str(number): other for number in range(60)}}
        assert Rule(61).changes(pairs)["weak"].verdict == verdict


@pytest.mark.parametrize(("change_ns", "verdict"), [(0, "unchanged"), (500, "slower")])
def test_one_wild_pair_neither_makes_a_verdict_nor_long_delays_one(change_ns, verdict):
    changes_ns = change_ns + np.random.default_rng(11).normal(0, 15, 30)
    changes_ns[2] -= 2000
    change = until_settled(Rule(60), changes_ns)
    assert (change.verdict, change.base_rounds <= 10) == (verdict, True)
    assert change.delta == pytest.approx(change_ns, abs=20)


def test_a_small_change_within_the_margin_stays_open_until_it_is_shown():
    early = Rule(24).change(estimates([50, 70] * 3))
    assert (early.verdict, Rule(24).settled(early)) == ("unchanged", False)
    assert until_settled(Rule(24), [50, 70] * 15).verdict == "slower"
    assert until_settled(Rule(24), [38, 40] * 15).verdict == "unchanged"


@pytest.mark.parametrize(
    ("change_ns", "verdict"), [(60, "unchanged"), (150, "inconclusive"), (-150, "inconclusive")]
)
def test_a_small_difference_between_runs_of_the_same_code_is_no_finding(change_ns, verdict):
    def change(ns):
        pairs = [replace(pair, same_code=True) for pair in estimates([ns - 1, ns + 1] * 5)]
        return Rule(1).change(pairs)

    small = change(change_ns)
    assert (small.verdict, small.reason, Rule(1).settled(small)) == (
        verdict,
        Reason.SAME_CODE,
        True,
    )
    assert change(400).verdict == "slower"


def test_a_factor_is_a_threshold_in_both_directions():
    rule = Rule(1, Margin(0, 0.1), factor=1.1)
    changes = [rule.change(estimates([ns - 1, ns + 1] * 4)) for ns in (370, 410, -350, -380)]
    assert [change.verdict for change in changes] == ["unchanged", "slower", "unchanged", "faster"]
    assert all(map(rule.settled, changes))


def test_the_margin_decides_what_is_unchanged():
    pairs = estimates([-30, 30] * 4)
    bound_ns = Rule(1).change(pairs).high
    margins = (Margin(bound_ns + 1, 0), Margin(bound_ns - 1, 0), Margin(1, 0.02), Margin(1, 0.005))
    verdicts = [Rule(1, margin).change(pairs).verdict for margin in margins]
    assert verdicts == ["unchanged", "inconclusive", "unchanged", "inconclusive"]


def test_a_cost_that_only_the_totals_show_is_never_unchanged():
    pairs = estimates([2, -2] * 10, [280, 320] * 10)
    assert Rule(1).change(pairs[:4]).verdict == "inconclusive"
    case = Rule(1).change(pairs)
    assert (case.verdict, round(case.delta), case.reason) == ("slower", 300, Reason.UNEVEN)
    assert Rule(1).change(estimates([9000] * 20, [8000] * 20)).delta == pytest.approx(9000)


@pytest.mark.parametrize(
    ("spread_ns", "runs_the_change", "goes_on"),
    [(200, True, False), (600, True, True), (600, False, False)],
)
def test_counts_take_over_only_from_an_interval_that_they_can_settle(
    spread_ns, runs_the_change, goes_on
):
    limits = Limits(most_pairs=60, pairs_before_counting=8)
    schedule = Schedule(["a"], Rule(1), limits, first=["a"] * runs_the_change)
    pairs = itertools.cycle(estimates([-spread_ns, spread_ns]))
    while schedule.wanted():
        schedule.add_estimates({"a": next(pairs)})
    assert (len(schedule.estimates["a"]) > 8) == goes_on
    assert (schedule.changes["a"].bound_share < 0.1) == runs_the_change


def test_totals_too_noisy_to_bound_keep_a_case_open():
    case = Rule(1).change(estimates([2, -2] * 3, [-900, 900] * 3))
    assert (case.verdict, case.reason) == ("inconclusive", Reason.NOISY_TOTALS)


@pytest.mark.parametrize("totals_ns", [[-900, 900], [-900, -880], [0, 1], [1000, 3000]])
def test_totals_never_erase_a_slowdown_of_the_typical_call(totals_ns):
    for pairs in (3, 10):
        case = Rule(1).change(estimates([198, 202] * pairs, totals_ns * pairs))
        assert case.verdict == "slower"


def test_totals_do_not_settle_a_slowdown_that_is_not_yet_confirmed():
    change = Rule(63).change(estimates([160, 192, 144, 176], [16, 0, 24, 8]), suspects=5)
    assert (change.verdict, round(change.delta)) == ("inconclusive", 168)


def test_a_cost_that_only_moved_into_rare_calls_is_not_faster():
    case = Rule(1).change(estimates([-500, -502] * 5, [-20, 20] * 5))
    assert (case.verdict, case.reason) == ("unchanged", Reason.UNEVEN)


def test_a_change_between_a_narrow_margin_and_the_floor_is_known_never_to_settle():
    rule = Rule(1, Margin(20, 0))
    changes = [rule.change(estimates([ns] * 4)) for ns in (10, 30, 50)]
    assert list(map(rule.can_settle, changes)) == [True, False, True]


@pytest.mark.parametrize("change_ns", [0, 80])
@pytest.mark.slow
def test_the_suggested_pairs_settle_most_open_cases(change_ns):
    rng, rule, outcomes = np.random.default_rng(6), Rule(1), []
    while len(outcomes) < 100:
        first = change_ns + rng.normal(0, 120, 12)
        if rule.change(estimates(first)).verdict == "inconclusive":
            again = change_ns + rng.normal(0, 120, rule.pairs_to_settle(estimates(first)))
            outcomes.append(until_settled(rule, again).verdict != "inconclusive")
    assert sum(outcomes) >= 70
