from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.verdicts.statistics import Interval, middle_mean, shift_interval
from dispatchbench.verdicts.verdict import judge


@pytest.mark.parametrize(
    ("n", "m", "alpha"), [(4, 4, 0.05), (5, 7, 0.05), (7, 6, 0.01), (2, 9, 0.1)]
)
def test_the_interval_misses_no_more_often_than_alpha_over_all_orderings(n, m, alpha):
    misses = []
    for base in combinations(range(n + m), n):
        interval = shift_interval(base, [x for x in range(n + m) if x not in base], alpha)
        misses.append(interval.low > 0 or interval.high < 0)
    assert alpha / 3 < np.mean(misses) <= alpha


def test_the_interval_matches_the_published_critical_value():
    # For 12 a side at 5%, tables give U <= 37: the 38th difference from each end.
    base, head = [float(i * 12) for i in range(12)], [float(i) for i in range(12)]
    differences = sorted(h - b for h in head for b in base)
    assert shift_interval(base, head, 0.05) == Interval(differences[37], differences[-38])


@pytest.mark.parametrize("rounds", [12, 60])
def test_the_interval_covers_a_true_shift_under_heavy_tails(rounds):
    random = np.random.default_rng(1)
    noise = 100 * random.standard_cauchy((1000, 2, rounds))
    intervals = [shift_interval(4000 + base, 4150 + head, 0.05) for base, head in noise]
    assert 0.93 < np.mean([i.low <= 150 <= i.high for i in intervals]) < 0.975


@pytest.mark.parametrize(("n", "m"), [(1, 1), (3, 3), (1, 12)])
def test_too_few_rounds_give_no_interval(n, m):
    assert shift_interval([1.0] * n, [9.0] * m, 0.05) is None


@given(*[st.lists(st.integers(0, 10_000), min_size=5, max_size=12)] * 2)
def test_swapping_the_sides_mirrors_the_interval(base, head):
    there, back = shift_interval(base, head, 0.05), shift_interval(head, base, 0.05)
    assert (there.low, there.high) == (-back.high, -back.low)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([5], 5), ([4, 6], 5), ([1, 5, 900], 5), ([1, 4, 6, 900], 5), ([10] * 50 + [16] * 50, 13)],
)
def test_middle_mean(values, expected):
    assert middle_mean(values) == expected


@pytest.mark.parametrize(
    ("base", "delta", "low", "high", "verdict"),
    [
        (4000, 155, 98, 212, "slower"),
        (4000, -155, -212, -98, "faster"),
        (4000, 40, 21, 90, "slower"),
        (4000, 40, 19, 90, "unchanged"),  # noise may have carried 0.5% over the floor
        (4000, 39, 21, 90, "unchanged"),  # real, but under 1%
        (200, 9, 5, 12, "unchanged"),  # real, but under 10 ns
        (4000, 0, -100, 100, "unchanged"),
        (4000, 0, -101, 50, "inconclusive"),
        (10000, 0, -200, 200, "unchanged"),  # 2% is the wider margin here
        (4000, 500, 0, 900, "inconclusive"),
    ],
)
def test_verdicts(base, delta, low, high, verdict):
    assert judge(base, delta, Interval(low, high)) == verdict


def test_no_interval_is_no_verdict():
    assert judge(4000, 4000, None) == "inconclusive"
