import pytest
import torch
from torch import nn

from ...workloads import Inherits, scanned


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*[m for _ in range(5) for m in (nn.Linear(2, 2), nn.ReLU())])
        self.register_buffer("scale", torch.ones(2))

    def forward(self, batch):
        return self.layers(batch["x"][0] * self.scale)


def train(model, x):
    return scanned(lambda: nn.MSELoss()(model(batch={"x": [x]}), torch.ones(2)).backward())


def fix(report):
    (pattern,) = report["patterns"]
    return pattern["fix"]


@pytest.mark.parametrize("places", ["input", "parameter", "buffer", "input parameter"])
def test_following_the_advice_removes_every_handler_call(places):
    model, x = Model(), torch.ones(2)
    layer = model.layers[0]
    if "input" in places:
        x = x.as_subclass(Inherits)
    if "parameter" in places:
        layer.weight = nn.Parameter(layer.weight.as_subclass(Inherits))
    if "buffer" in places:
        model.scale = model.scale.as_subclass(Inherits)
    advice = fix(train(model, x))
    inputs = "Pass `x.as_subclass(torch.Tensor)`" in advice
    weights = "`nn.Parameter(p.as_subclass(torch.Tensor), p.requires_grad)`" in advice
    assert (inputs, weights) == ("input" in places, places != "input")
    if inputs:
        x = x.as_subclass(torch.Tensor)
    if weights:
        p = layer.weight
        layer.weight = nn.Parameter(p.as_subclass(torch.Tensor), p.requires_grad)
        model.scale = model.scale.as_subclass(torch.Tensor)
    assert train(model, x)["entries"] == 0


def test_a_class_derived_from_parameter_keeps_its_type_and_calls_no_handler():
    model, kind = Model(), type("Weight", (nn.Parameter,), {})
    model.layers[0].weight = kind(torch.ones(2, 2))
    assert train(model, torch.ones(2))["entries"] == 0
    assert type(next(model.parameters())) is kind


def test_without_a_module_the_advice_names_no_model():
    x = torch.ones(2).as_subclass(Inherits)
    advice = fix(scanned(lambda: [-x for _ in range(150)]))
    assert ("before these calls" in advice, "model" in advice) == (True, False)
