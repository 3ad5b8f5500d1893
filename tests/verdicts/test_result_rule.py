"""Whether two sides return different results, judged on what real calls return."""

import random
from types import SimpleNamespace

import numpy
import pytest
import torch

from dispatchbench.measured.cases.case import seed_generators
from dispatchbench.measured.inspection import result
from dispatchbench.verdicts.result_rule import results
from dispatchbench.verdicts.revision import swapped, without_false_gain

from ..builders import case_change


class Sub(torch.Tensor):
    unit = None

    def labeled(self, **labels):
        vars(self).update(labels)
        return self


def judged(*sides):
    def sample(code, seed):
        def call(seed):
            seed_generators(seed, "cpu")
            names = {"Sub": Sub, "Box": SimpleNamespace, "a": torch.tensor([1.0, 2.0])}
            return eval(code, {"torch": torch, "numpy": numpy, "random": random, **names})

        return result.of(SimpleNamespace(result=call), seed)

    return results(*([sample(code, seed) for seed in range(3)] for code in sides))


@pytest.mark.parametrize(
    ("base", "head", "difference"),
    [
        ("a + a", "a", ("value", "2, 4", "1, 2")),
        ("a.as_subclass(Sub)", "a", ("type", "Sub", "Tensor")),
        ("a", "a.double()", ("dtype", "torch.float32", "torch.float64")),
        ("a", "a[None]", ("shape", "(2,)", "(1, 2)")),
        ("a", "a * torch.nan", ("value", "1, 2", "nan, nan")),
        ("[0] * 50 + [{'k': 1}]", "[0] * 50 + [{'k': 2}]", ("value", "1", "2")),
        (
            "a.as_subclass(Sub).labeled(unit='m')",
            "a.as_subclass(Sub)",
            ("value", "unit='m'", "unit=None"),
        ),
        ("{'fc.bias': a}", "{'fc.bias': a[:1]}", ("shape", "(2,)", "(1,)")),
        ("(a, a)", "(a,)", ("shape", "2 items", "1 items")),
        ("Box(data=a)", "Box(data=-a)", ("value", "1, 2", "-1, -2")),
        ("numpy.arange(2)", "numpy.arange(2) + 1", ("value", "0, 1", "1, 2")),
        ("(torch.rand(2), a)", "(torch.rand(2), -a)", ("value", "1, 2", "-1, -2")),
        ("torch.rand(2)", "torch.rand(3)", ("shape", "(2,)", "(3,)")),
    ],
)
def test_a_difference_is_named(base, head, difference):
    assert judged(base, head).details == difference


def test_one_wrong_element_of_a_large_tensor_is_a_difference():
    ones = "torch.ones(100_000)"
    assert judged(ones, f"{ones}.index_fill(0, torch.tensor(77), 0)").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ("(a / 3 + 0.1) * 3", "a + 0.3"),
        ("a * torch.nan", "a * torch.nan"),
        ("torch.rand(4)", "torch.rand(8)[4:]"),
        ("random.random()", "numpy.random.rand()"),
        ("torch.empty(64)", "(torch.ones(64), torch.empty(64))[1]"),
        ("Box(data=a)", "Box(renamed=a, cache={})"),
        ("a.as_subclass(Sub).labeled(_key='a')", "a.as_subclass(Sub).labeled(_key='b')"),
        ("a.to_sparse()", "a.to_sparse()"),
        ("a.to('meta')", "a.to('meta')"),
    ],
)
def test_rounding_chance_and_private_storage_are_no_difference(base, head):
    assert judged(base, head).verdict == "unchanged"


def test_a_case_that_returns_something_else_is_never_faster():
    metrics = {"results": judged("a + a", "a")}
    case = without_false_gain(case_change("a", "faster", 100, 20, -80, metrics=metrics))
    assert (case.verdict, case.cost.reason.code) == ("inconclusive", "other-result")
    assert swapped(case).verdict == "slower"
    assert swapped(case).metrics["results"].details == ("value", "1, 2", "2, 4")
