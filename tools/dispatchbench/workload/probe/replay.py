"""Timing a pattern's slow and fixed forms, on the calls that were sampled from the workload.

A loop over one tiny call would keep the handler in the CPU's caches, and understate its cost.

The replay still understates it, because work that calls no handler is left out, and the caches stay
warmer than in the workload. The times are the host's, and include no fast path that the fix would
enable.
"""

import random
import re
import statistics
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .forms import Bound, Forms, forms_of, own_handler_forms, plain
from .patterns import Match
from .samples import Call, Sample

# A machine holds one speed for seconds, so a shorter benchmark would often see only one speed.
SECONDS = 4.0
_BATCHES = 8
# The noise in a longer call's time exceeds the cost of dispatch.
_LONGEST_CALL_NS = 1_000_000
# Only torch's arithmetic is replayed. Other calls may reach other processes or run the user's code.
_HARMLESS = re.compile(
    r"(Tensor|torch(\.nn\.(functional|init))?)\.(?!backward|share_memory_|__repr__)\w+=?"
    r"|(aten|prims?)\..*|torch\._C\._set_grad_enabled"
)


@dataclass(frozen=True)
class _Step:
    call: Call
    timed: bool
    is_substitute: bool = False


def benchmark(match: Match, sample: Sample, ran_backward: bool) -> None:
    """Store the estimated saving in ``match``. The caller must turn off all modes first."""
    forms = forms_of(match, sample)
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(devices), torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        backward = ran_backward and forms.times_backward
        runs = [[s for c in run if (s := _step(forms, c, backward))] for run in sample.runs]
        runs = [run for run in runs if any(step.timed for step in run)]
        runs = runs or [[_Step(forms.substitute(sample.runs[0][0]), True, True)]]
        timed = [step for run in runs for step in run if step.timed]
        batches = [_batch(forms, runs, backward) for _ in range(_BATCHES)]
    match.saved_ns = [saved * match.lines.total() / len(timed) for saved in batches]
    match.stand_in_share = sum(step.is_substitute for step in timed) / len(timed)


def can_replay(specimen: Call) -> bool:
    with torch.random.fork_rng(()), torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        harmless = _HARMLESS.fullmatch(specimen.site.operation)
        return bool(harmless) and _works(own_handler_forms(), _Step(specimen, True), False)


def _step(forms: Forms, call: Call, backward: bool) -> _Step | None:
    step = _Step(call, forms.concerns(call))
    harmless = call.is_pytree or _HARMLESS.fullmatch(call.site.operation)
    if harmless and call.operands is not None and _works(forms, step, backward):
        return step
    return _Step(forms.substitute(call), True, True) if step.timed else None


def _works(forms: Forms, step: _Step, backward: bool) -> bool:
    try:
        times = [_time(forms, [step], slow, backward, True) for slow in (True, False, False)]
    except Exception:
        return False
    return min(times) < _LONGEST_CALL_NS


def _batch(forms: Forms, runs: Sequence[Sequence[_Step]], backward: bool) -> float:
    """Sum each run's saving, taken as a median of paired differences so that pauses drop out."""
    rng, end = random.Random(), time.monotonic() + SECONDS / _BATCHES
    savings: list[list[int]] = [[] for _ in runs]
    while time.monotonic() < end or len(savings[0]) < 3:
        for run, saved in zip(runs, savings, strict=True):
            order = rng.sample([True, False], 2)
            times = {slow: _time(forms, run, slow, backward) for slow in order}
            saved.append(times[True] - times[False])
    return sum(statistics.median(saved) for saved in savings)


def _time(
    forms: Forms, run: Sequence[_Step], slow: bool, backward: bool, every_step: bool = False
) -> int:
    torch.set_grad_enabled(True)
    bound: list[Bound] = [forms.bind(s.call, slow) if s.timed else plain(s.call) for s in run]
    clock, total, results = time.perf_counter_ns, 0, []
    with forms.around(slow):
        for step, (function, arguments, keywords) in zip(run, bound, strict=True):
            if torch.is_grad_enabled() != step.call.grad_enabled:
                with torch._C.DisableTorchFunction():
                    torch.set_grad_enabled(step.call.grad_enabled)
            start = clock()
            results.append(function(*arguments, **keywords))
            total += (clock() - start) * (step.timed or every_step)
    if backward:
        # A kept operand is the workload's own tensor, whose gradient must not change.
        total += _backward_ns([r for r, s in zip(results, run, strict=True) if not s.call.kept])
    start = clock()
    results.clear()
    total += clock() - start
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return total


def _backward_ns(results: list[object]) -> int:
    flat = [each for r in results for each in (r if isinstance(r, tuple | list) else [r])]
    with torch._C.DisableTorchFunction():
        roots = [each for each in flat if isinstance(each, torch.Tensor) and each.grad_fn]
        gradients = [torch.ones_like(root) for root in roots]
        start = time.perf_counter_ns()
        if roots:
            torch.autograd.backward(roots, gradients)
        return time.perf_counter_ns() - start
