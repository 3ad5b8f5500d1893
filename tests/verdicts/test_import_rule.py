"""The verdict on the import, and on a first call together with it."""

import pytest

from dispatchbench.verdicts.import_rule import import_time, with_import
from dispatchbench.verdicts.model import Metric

from ..builders import case_change

S = 1e9


@pytest.mark.parametrize(
    ("base_s", "heads_s", "verdict"),
    [
        (0.002, [2.0, 2.2, 1.9], "slower"),
        (2.0, [0.002] * 3, "faster"),
        (0.002, [0.05] * 6, "unchanged"),
        (3.0, [3.3] * 6, "unchanged"),
        (1.0, [1.0, 1.0, 4.0, 1.0], "unchanged"),
        (0.002, [2.0], "inconclusive"),
        (1.0, [2.0, 2.0, 2.0, 1.0, 1.0], "inconclusive"),
    ],
)
def test_an_import_must_change_by_a_floor_in_most_pairs(base_s, heads_s, verdict):
    assert import_time([(base_s * S, head_s * S) for head_s in heads_s]).verdict == verdict


@pytest.mark.parametrize(
    ("imported", "verdict"),
    [
        (Metric("faster", 2 * S, 0), "unchanged"),
        (Metric("faster", 0.3 * S, 0), "slower"),
        (Metric("slower", 0, 2 * S), "slower"),
        (None, "slower"),
    ],
)
def test_work_that_moved_out_of_the_import_is_no_slower_first_call(imported, verdict):
    case = case_change("a", "unchanged", metrics={"first_call": Metric("slower", 0, 2 * S)})
    assert with_import(case, imported).metrics["first_call"].verdict == verdict
