"""Cuts patches from an image that is a tensor subclass, and asks for its size at each.

dispatchbench scan --benchmark examples/workloads/shape_in_loop.py [--fixed]
"""

import sys

import torch


class Image(torch.Tensor):
    """Its results are plain tensors, as with torchvision's types."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


def work(fixed: bool = False, steps: int = 20_000) -> float:
    torch.manual_seed(0)
    image, total = torch.rand(3, 64, 64).as_subclass(Image), 0.0
    height, width = image.shape[1:]
    for step in range(steps):
        if not fixed:
            height, width = image.shape[1], image.shape[2]
        top, left = step * 7 % (height - 8), step * 11 % (width - 8)
        total += image[:, top : top + 8, left : left + 8].mean().item()
    return total


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("total", work("--fixed" in sys.argv))
