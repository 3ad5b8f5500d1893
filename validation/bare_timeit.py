"""``torch.add`` under timeit alone. As a script, prints when each block ended and its time."""

import time
import timeit
from collections.abc import Iterator

import torch

_CALLS = 200


def blocks_ns() -> Iterator[float]:
    names = {"torch": torch, "x": torch.tensor([1.0, -2.0]), "y": torch.tensor([3.0, 5.0])}
    timer = timeit.Timer("torch.add(a, b)", "a, b = x, y", globals=names)
    while True:
        yield timer.timeit(_CALLS) / _CALLS * 1e9


if __name__ == "__main__":
    for block_ns in blocks_ns():
        print(time.time(), block_ns, flush=True)
