"""Trains a small transformer on a batch that is a tensor subclass.

dispatchbench scan --benchmark examples/workloads/tagged_input.py [--fixed]
"""

import sys

import torch
from torch import nn


class Features(torch.Tensor):
    """Only a label for type checks."""


def work(fixed: bool = False, steps: int = 300) -> float:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64, batch_first=True)
    model = nn.TransformerEncoder(layer, num_layers=2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, foreach=True)
    batch, target = torch.randn(2, 8, 32).as_subclass(Features), torch.randn(2, 8, 32)
    inputs = batch.as_subclass(torch.Tensor) if fixed else batch
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), target)
        loss.backward()
        optimizer.step()
    return loss.item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("loss", work("--fixed" in sys.argv))
