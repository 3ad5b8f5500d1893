"""Naming the native call that a statement makes."""

import pytest
import torch

from dispatchbench.measured.inspection.native_calls import outer_call
from dispatchbench.measured.timing.loop import Loop


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("torch.add(a, a)", "torch.add"),
        ("a.view(-1)", "Tensor.view"),
        ("a[0]", None),
        ("a.view(-1).sum()", None),
    ],
)
def test_the_outer_call_is_the_statements_own_and_never_the_clock(statement, name):
    assert outer_call(Loop(statement, {"a": torch.ones(2)}, {"torch": torch})) == name
