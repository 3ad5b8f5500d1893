"""The verdicts on first calls and memory."""

import pytest

from dispatchbench.comparison.metrics import registry
from dispatchbench.comparison.metrics.inspection import Inspected, inspect
from dispatchbench.instruments.inspector import Samples
from dispatchbench.measured.replies import Sample
from dispatchbench.verdicts.model import Reason
from dispatchbench.verdicts.outcome import is_worse
from dispatchbench.verdicts.revision import swapped, without_false_gain

from ..builders import case_change

MS = 1e6
KINDS = {name: kind for name, kind in registry.inspected().items() if name != "results"}


def sample(ms=1.0, retained=0, cycles=0.0, **imports_ms):
    return Sample(retained, cycles, (), 100, ms * MS, {m: t * MS for m, t in imports_ms.items()})


def judged(base, head, verdict="unchanged"):
    metrics = {name: kind.rule(base, head) for name, kind in KINDS.items()}
    metrics = {name: metric for name, metric in metrics.items() if metric}
    return without_false_gain(case_change("a", verdict, 100, 90, -10, metrics=metrics))


def is_suspect(base, head):
    """Whether the inspection asks for more after these samples."""
    asked = []

    def instrument(inspector, earlier):
        asked.append(earlier)
        return {"a": Samples() if asked[1:] else Samples(base, head)}

    kinds = {name: Inspected(instrument, kind.rule) for name, kind in KINDS.items()}
    inspect(None, ["a"], kinds)
    assert len(asked) in (1, 3)
    return len(asked) > 1


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ([sample(0.1)], [sample(4)], "unchanged"),
        ([sample(100)], [sample(170)], "unchanged"),
        ([sample(1)], [sample(7)], "slower"),
        ([sample(300)], [sample(1)], "faster"),
        ([sample(1)], [sample(40), sample(1.5), sample(12)], "unchanged"),
        ([sample(1)], [sample(1, sympy=300)], "slower"),
        ([sample(1, dynamo=1500)], [sample(1, dynamo=2300)], "unchanged"),
        ([sample(1, dynamo=1500)], [sample(50, dynamo=1100)], "slower"),
        ([sample(1, dynamo=1500)], [sample(1, sympy=400, dynamo=1100)], "inconclusive"),
        ([sample(1, dynamo=1500)], [sample(1, scipy=400, dynamo=1500)], "slower"),
    ],
)
def test_a_first_call_must_change_by_a_factor_and_a_floor(base, head, verdict):
    case = judged(base, head)
    assert (case.metrics["first_call"].verdict, is_worse(case)) == (verdict, verdict == "slower")
    assert is_suspect(base, head) == (verdict != "unchanged")


@pytest.mark.parametrize(
    ("base", "head", "regressed"),
    [
        (sample(), sample(retained=8), True),
        (sample(retained=8), sample(retained=14), False),
        (sample(retained=1600), sample(retained=3000), True),
        (sample(retained=1600), sample(), False),
        (sample(), sample(cycles=2), True),
        (sample(cycles=6), sample(cycles=7), False),
    ],
)
def test_more_memory_left_behind_is_a_regression_and_never_a_speedup(base, head, regressed):
    case = judged([base], [head], "faster")
    expected = ("inconclusive", Reason.NOT_FREED) if regressed else ("faster", None)
    assert (is_worse(case), (case.verdict, case.cost.reason)) == (regressed, expected)
    assert (swapped(case).verdict, swapped(case).cost.reason) == ("slower", None)


def test_a_table_that_grows_in_steps_on_both_sides_is_no_new_leak():
    base, head = ([sample(retained=n) for n in side] for side in ((0, 49, 33), (27, 35, 49)))
    assert is_suspect(base[:1], head[:1])
    assert not is_suspect(base, head)
