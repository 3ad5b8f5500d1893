"""Time ``torch.add`` with timeit alone, printing when each block ended and its ns per call."""

import time
import timeit

import torch

_CALLS = 200

if __name__ == "__main__":
    names = {"torch": torch, "x": torch.tensor([1.0, -2.0]), "y": torch.tensor([3.0, 5.0])}
    timer = timeit.Timer("torch.add(a, b)", "a, b = x, y", globals=names)
    while True:
        seconds = timer.timeit(_CALLS)
        print(time.time(), seconds / _CALLS * 1e9, flush=True)
