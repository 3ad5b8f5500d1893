"""Turning the probe's findings into a scan, with advice, estimates and warnings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from ..base.notices import Notice
from ..base.text import code
from .model import Line, Pattern, Scan, Site
from .probe import patterns
from .probe.entry_points import INPUTS, WEIGHTS
from .savings import MAX_SUBSTITUTE_SHARE, dispatch_share, estimate

RERUNS = 3
"""The number of runs without the scan. Three is the fewest that give a median and a range."""

_ADVICE = {
    patterns.INHERITED: (
        "A subclass only inherits the hook, and spreads to every result",
        "Each result has the subclass's type, so every later call goes through the hook.",
    ),
    patterns.MODE: (
        "A mode is left on",
        "Every call goes through the mode, even on plain tensors. Put it in a `with` block around "
        "only the calls that need it.",
    ),
    patterns.METADATA_READS: (
        "Metadata is read repeatedly through a hook",
        "Read it once, outside the loop, and keep it in a variable.",
    ),
    patterns.PYTREE_CALLS: (
        "A hot `__torch_dispatch__` unwraps with pytree",
        "Unwrap the arguments and wrap the result with a plain loop, and keep pytree for the "
        "operations that take nested arguments.",
    ),
}
_DEVICE_ADVICE = (
    "A default device is left on",
    "`torch.set_default_device` and `with torch.device(...)` turn on a mode that slows every call. "
    "Use the `with` block only to build the model, and pass `device=` elsewhere.",
)
_DISABLE_HOOK = "set `__torch_function__ = torch._C._disabled_torch_function_impl` in the class"
# `nn.Parameter(x)` rejects a subclass whose hook is disabled, so weights need other advice.
_PLAIN_WEIGHTS = (
    "Before you create the optimizer, replace each such parameter with "
    "`nn.Parameter(p.as_subclass(torch.Tensor), p.requires_grad)`, and each such buffer with "
    "`b.as_subclass(torch.Tensor)`."
)
_FIX_BY_ENTRY_POINTS: dict[tuple[str, ...], str] = {
    (): f"Convert it with `x.as_subclass(torch.Tensor)` before these calls, or {_DISABLE_HOOK}.",
    (INPUTS,): (
        "The subclass comes from the model's inputs. Pass `x.as_subclass(torch.Tensor)` to the "
        f"model, or {_DISABLE_HOOK}."
    ),
    (WEIGHTS,): (
        f"The subclass comes from the model's parameters or buffers. {_PLAIN_WEIGHTS} To keep a "
        "parameter's type, derive its class from `nn.Parameter`, which has no hook, and create it "
        "by calling that class."
    ),
    (INPUTS, WEIGHTS): (
        "The subclass comes from both the model's inputs and its parameters or buffers, so change "
        f"both. Pass `x.as_subclass(torch.Tensor)` to the model. {_PLAIN_WEIGHTS}"
    ),
}


def can_gain(found: dict[str, Any]) -> bool:
    """Return whether there is a saving or a handler's cost to compare with the workload's time."""
    costs = (cost["added_ns"] for cost in found.get("handler_costs", ()))
    return any(match["saved_ns"] for match in found["matches"]) or any(costs)


def no_speedup(cause: str) -> Notice:
    message = (
        f"The whole workload's speedup and share of dispatch were not estimated, because {cause}."
    )
    return Notice("no-speedup", message, "It needs complete runs without the scan.", "note")


def scan_of(
    found: dict[str, Any],
    command: Sequence[str],
    traceback: str | None,
    unscanned_s: Sequence[float],
    told: Sequence[Notice],
    imports_s: Sequence[float] = (),
) -> Scan:
    workload_s = [
        total - imports for total, imports in zip_longest(unscanned_s, imports_s, fillvalue=0.0)
    ]
    matched = [_pattern(match, found["entry_points"], workload_s) for match in found["matches"]]
    matched.sort(key=lambda each: (each.source == "torch", -each.count))
    too_large = [p for p in matched if unscanned_s and p.estimate and not p.estimate.speedup]
    notices = [*told, *_notices(found), *map(_saving_exceeds_run, too_large)]
    sites = [Site(*site) for site in found["sites"]]
    version, benchmarked = found["torch_version"], found["benchmarked"]
    scan = Scan(command, version, traceback, sites, matched, benchmarked, unscanned_s, notices)
    dispatch = dispatch_share(found.get("handler_costs", ()), workload_s)
    return replace(scan, workload_s=workload_s, dispatch=dispatch)


def _pattern(
    match: dict[str, Any], entry_points: dict[str, list[str]], workload_s: Sequence[float]
) -> Pattern:
    name, handler = match["id"], match["handler"]
    title, fix = _ADVICE.get(name, (match["title"], match["fix"]))
    if (name, handler) == (patterns.MODE, patterns.DEVICE_MODE):
        title, fix = _DEVICE_ADVICE
    if name == patterns.INHERITED:
        fix += f" {_FIX_BY_ENTRY_POINTS[tuple(entry_points.get(handler, ()))]}"
    source = "dispatchbench" if name in _ADVICE else "torch"
    lines = [Line(*line) for line in match["lines"]]
    calls = sum(line.count for line in lines)
    saving = estimate(match["saved_ns"], workload_s) if match["saved_ns"] else None
    return Pattern(name, source, title, handler, calls, lines, fix, match["url"], saving)


def _saving_exceeds_run(pattern: Pattern) -> Notice:
    message = f"{code(pattern.id)} has no speedup estimate: its saving is as long as a whole run."
    remedy = "Either the pattern is nearly all of the work, or the machine's speed changed."
    return Notice("saving-exceeds-run", message, remedy)


def _notices(found: dict[str, Any]) -> Iterator[Notice]:
    if not found["whole"]:
        yield Notice(
            "census-cut-short",
            "Counting stopped early: the workload replaced Python's trace function, or an "
            "exception such as `RecursionError` was raised inside that function.",
            "Scan without a debugger or a coverage tool.",
        )
    if found["backward_unseen"]:
        message = "Backward passes on a GPU run on threads that the scan cannot see."
        remedy = "To count them, run them under `torch.autograd.set_multithreading_enabled(False)`."
        yield Notice("backward-unseen", message, remedy)
    unaffected = "The rest of the report is not affected."
    if cause := found["profiler_ended_by"]:
        message = f"The scan stopped looking for torch's own patterns when it met {cause}."
        yield Notice("torch-patterns-cut-short", message, unaffected, "note")
    for problem in found["matcher_problems"]:
        message = f"torch's own pattern matcher could not be used: {code(problem)}."
        yield Notice("torch-patterns-unavailable", message, unaffected)
    for match in found["matches"]:
        yield from _benchmark_notices(match)
    if found["on_cuda"] and can_gain(found):
        message = "The savings are in host (CPU) time."
        yield Notice("host-time", message, "A workload that waits for its GPU gains less.", "note")


def _benchmark_notices(match: dict[str, Any]) -> Iterator[Notice]:
    name = " of ".join(code(each) for each in (match["id"], match["handler"]) if each)
    if match["failure"]:
        message = f"The benchmark of {name} failed: {code(match['failure'])}."
        yield Notice("benchmark-failed", message, "This pattern has no estimate.")
    if match["stand_in_share"] > MAX_SUBSTITUTE_SHARE:
        yield Notice(
            "stand-ins",
            f"The benchmark of {name} replaced {match['stand_in_share']:.0%} of the calls with a "
            "tiny one, because they were too large or could not be replayed.",
            "The true saving is probably larger.",
        )
