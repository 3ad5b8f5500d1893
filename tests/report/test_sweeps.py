"""The cost per added item, and when a change counts as one in growth."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.render.formats.markdown import to_markdown
from dispatchbench.report.summary import summary
from dispatchbench.store import comparison_json
from dispatchbench.verdicts import revision
from dispatchbench.verdicts.statistics import Interval
from dispatchbench.verdicts.sweeps import on_one_side, sweep_changes
from dispatchbench.verdicts.verdict import judge

from ..builders import case_change, comparison
from ..reports import has_line

SIZES, SWEEP = (4, 16, 64), "size:arguments/immediate/cpu"


def cases(added, scales=(1, 1, 1), noise=0.01):
    """The base costs 1,000 ns and 50 ns an item. ``scales`` are the errors of normalization."""
    found = []
    for size, scale in zip(SIZES, scales, strict=True):
        base, delta = scale * (1000 + 50 * size), scale * added(size)
        low, high = delta - noise * base, delta + noise * base
        verdict = judge(base, delta, Interval(low, high))
        name = f"size:arguments={size}/immediate/cpu"
        found.append(case_change(name, verdict, base, base + delta, delta, low, high, 8, 8))
    return found


@pytest.mark.parametrize(
    ("added", "finding", "backward"),
    [
        (lambda n: 0, None, None),
        (lambda n: 1000, None, None),
        (lambda n: 20 * n, "costlier", "cheaper"),
        (lambda n: n * n, "steeper", "flatter"),
        (lambda n: 500 + 10 * n + 2 * n * n, "steeper", "flatter"),
    ],
)
def test_only_a_change_that_bends_the_curve_is_one_in_growth(added, finding, backward):
    (sweep,) = sweep_changes(cases(added))
    (swapped,) = sweep_changes([revision.swapped(case) for case in cases(added)])
    assert (sweep.id, sweep.finding, swapped.finding) == (SWEEP, finding, backward)
    assert sweep.base_per_item == [50, 50]
    assert sweep.head_per_item[1] == pytest.approx(50 + (added(64) - added(16)) / 48)


@given(
    st.floats(-500, 1e5),
    st.floats(-40, 1e4),
    st.lists(st.floats(0.92, 1.08), min_size=3, max_size=3),
    st.floats(0, 0.05),
)
def test_a_linear_change_is_never_one_in_growth(constant, per_item, scales, noise):
    (sweep,) = sweep_changes(cases(lambda n: constant + per_item * n, scales, noise + 1e-9))
    assert not sweep.growth_changed


def test_a_sweep_with_missing_sizes_or_intervals_claims_no_growth():
    small, middle, large = cases(lambda n: n * n)
    failed = case_change(small.id, "failed", errors="no")
    assert [s.finding for s in sweep_changes([failed, middle, large])] == ["costlier"]
    assert sweep_changes([failed, large]) == []
    unsure = case_change(
        small.id, "inconclusive", small.cost.base, small.cost.head, small.cost.delta
    )
    assert [s.finding for s in sweep_changes([unsure, middle, large])] == [None]


def test_one_side_gets_its_cost_per_item():
    costs = {case.id: case.cost.head for case in cases(lambda n: n * n)}
    (sweep,) = on_one_side({**costs, "add/tensor/cpu": 900})
    assert (sweep.id, sweep.sizes, sweep.per_item) == (SWEEP, [4, 16, 64], [70, 130])


def test_a_change_in_growth_is_before_the_fold_and_in_the_json_and_a_quiet_sweep_is_not_shown():
    grown, quiet = comparison(cases(lambda n: n * n)), comparison(cases(lambda n: 0))
    shown, folded = to_markdown(summary(grown)).split("<details>")
    assert has_line(shown, "grows faster with size", f"`{SWEEP}`")
    assert "grows faster with size | 4 to 16 to 64 | 50, then 50 | 70, then 130" in folded
    assert SWEEP not in to_markdown(summary(quiet))
    assert [sweep["id"] for sweep in comparison_json.to_json(quiet)["sweeps"]] == [SWEEP]
    document = json.loads(json.dumps(comparison_json.to_json(grown)))
    assert document["sweeps"][0]["finding"] == "steeper"
    assert comparison_json.from_json(document).sweeps == grown.sweeps
