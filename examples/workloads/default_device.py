"""Trains a small transformer under a default device.

dispatchbench scan --benchmark examples/workloads/default_device.py [--fixed]
"""

import sys

import torch
from torch import nn


def work(fixed: bool = False, steps: int = 300) -> float:
    torch.manual_seed(0)
    torch.set_default_device("cpu")
    layer = nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64, batch_first=True)
    model = nn.TransformerEncoder(layer, num_layers=2)
    optimizer = torch.optim.AdamW(model.parameters())
    batch, target = torch.randn(2, 8, 32), torch.randn(2, 8, 32)
    if fixed:
        torch.set_default_device(None)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), target)
        loss.backward()
        optimizer.step()
    return loss.item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("loss", work("--fixed" in sys.argv))
