"""The verdict on two instruction counts."""

from dataclasses import replace

import pytest

from dispatchbench.comparison.explaining import by_counts
from dispatchbench.comparison.model import Counting
from dispatchbench.instruments.callgrind.counts import Count, Trace
from dispatchbench.profiles.model import Profile
from dispatchbench.verdicts.count_rule import THRESHOLD, change
from dispatchbench.verdicts.model import CaseChange, Reason
from dispatchbench.verdicts.verdict import Margin

from ..builders import comparison


def count(*blocks):
    return Count(blocks, Profile({("f",): min(blocks)}), Trace(Profile({}), False))


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ((40_000, 40_010, 40_020), (40_410, 40_410, 40_420), "slower"),
        ((40_000, 40_010, 40_020), (40_250, 40_250, 40_260), "unchanged"),
        # Another process could read this as over the margin of 1%.
        ((40_000, 40_010, 40_020), (40_300, 40_300, 40_310), "inconclusive"),
        ((700, 700, 700), (730, 730, 730), "unchanged"),
        ((700, 700, 700), (640, 640, 640), "faster"),
        # Collisions in a cache: in one block, and in most.
        ((9000, 9000, 9300), (9000, 9300, 9001), "unchanged"),
        ((9000, 9500, 9900), (9600, 9700, 9900), "inconclusive"),
    ],
)
def test_verdicts(base, head, verdict):
    changed = change(count(*base), count(*head), THRESHOLD)
    assert (changed.verdict, changed.delta) == (verdict, min(head) - min(base))
    counting = Counting("3", 10, 3, THRESHOLD, 100, 1.0)
    (case,) = by_counts(replace(comparison([CaseChange("a", changed)]), counting=counting)).cases
    assert (case.frames is not None) == (verdict in ("slower", "faster"))


@pytest.mark.parametrize(
    "head",
    [
        count(8746, 23_768, 8746),
        count(12_000, 13_600, 15_200),
        Count((12_000,), Profile({}), Trace(Profile({}), True)),
    ],
)
def test_work_that_varies_gets_no_verdict(head):
    changed = change(count(8746, 8746, 8746), head, THRESHOLD)
    assert (changed.verdict, changed.reason, changed.low) == ("inconclusive", Reason.VARIES, None)


def test_a_narrow_margin_leaves_a_change_under_the_threshold_open():
    changed = change(count(40_000), count(40_100), Margin(10, 0))
    assert changed.verdict == "inconclusive"
