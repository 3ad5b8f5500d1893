"""From what the probe found to a scan: the advice, the estimates and the warnings."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..base.notices import Notice
from ..base.text import code
from ..child.probe import patterns
from .model import Line, Pattern, Scan, Site
from .savings import estimate

RERUNS = 3
"""The runs without the scan: the fewest that give a middle and a range."""

_ADVICE = {
    patterns.INHERITED: (
        "A subclass only inherits the hook, and spreads",
        "Each result is of the subclass too, so each later call enters the hook. Pass "
        "`x.as_subclass(torch.Tensor)` to the model, or set "
        "`__torch_function__ = torch._C._disabled_torch_function_impl` in the class. "
        "Results are then plain tensors.",
    ),
    patterns.MODE: (
        "A mode is left on",
        "Every call enters it, even on plain tensors. Put it in a `with` block around only the "
        "calls that need it.",
    ),
    patterns.METADATA_READS: (
        "Metadata is read through a hook again and again",
        "Read it once, outside the loop, and keep it in a variable.",
    ),
    patterns.PYTREE_CALLS: (
        "A hot `__torch_dispatch__` unwraps with pytree",
        "Unwrap the arguments and wrap the result with a plain loop, and keep pytree for the "
        "operations that take nested ones.",
    ),
}
_DEVICE_ADVICE = (
    "A default device is left on",
    "`torch.set_default_device` and `with torch.device(...)` are a mode, which every call enters. "
    "Use the `with` block only to build the model, and elsewhere pass `device=`.",
)
# Stand-ins are tiny calls of one kind, which cost a hook less than most.
_MOST_STAND_INS = 0.5


def can_gain(found: dict[str, Any]) -> bool:
    """Whether there is an estimate to set against the workload's time."""
    return any(match["saved_ns"] for match in found["matches"])


def no_speedup(cause: str) -> Notice:
    message = f"There is no speedup for the whole workload, since {cause}."
    return Notice("no-speedup", message, "That takes whole runs without the scan.", "note")


def scan_of(
    found: dict[str, Any],
    command: Sequence[str],
    traceback: str | None,
    unscanned_s: Sequence[float],
    told: Sequence[Notice],
) -> Scan:
    matched = [_pattern(match, unscanned_s) for match in found["matches"]]
    matched.sort(key=lambda each: (each.source == "torch", -each.count))
    outgrown = [p for p in matched if unscanned_s and p.estimate and not p.estimate.speedup]
    return Scan(
        command,
        found["torch_version"],
        traceback,
        [Site(*site) for site in found["sites"]],
        matched,
        found["benchmarked"],
        unscanned_s,
        [*told, *_notices(found), *map(_outgrown, outgrown)],
    )


def _pattern(match: dict[str, Any], unscanned_s: Sequence[float]) -> Pattern:
    title, fix = _ADVICE.get(match["id"], (match["title"], match["fix"]))
    if (match["id"], match["handler"]) == (patterns.MODE, patterns.DEVICE_MODE):
        title, fix = _DEVICE_ADVICE
    lines = [Line(*line) for line in match["lines"]]
    return Pattern(
        match["id"],
        "dispatchbench" if match["id"] in _ADVICE else "torch",
        title,
        match["handler"],
        sum(line.count for line in lines),
        lines,
        fix,
        match["url"],
        estimate(match["saved_ns"], unscanned_s) if match["saved_ns"] else None,
    )


def _outgrown(pattern: Pattern) -> Notice:
    return Notice(
        "saving-exceeds-run",
        f"The saving of {code(pattern.id)} reaches the time of a whole run, so it has no speedup.",
        "Either the pattern is nearly all of the work, or the machine's speed changed.",
    )


def _notices(found: dict[str, Any]) -> Iterator[Notice]:
    if not found["whole"]:
        yield Notice(
            "census-cut-short",
            "The census stopped early: the workload replaced Python's trace function, or an "
            "exception such as `RecursionError` arose inside it.",
            "Scan without a debugger or a coverage tool.",
        )
    if found["backward_unseen"]:
        yield Notice(
            "backward-unseen",
            "Backward passes on a GPU run on threads that the census cannot see.",
            "To count them, run them under `torch.autograd.set_multithreading_enabled(False)`.",
        )
    if cause := found["profiler_ended_by"]:
        yield Notice(
            "torch-patterns-cut-short",
            f"torch's own patterns were looked for only until the scan met {cause}.",
            "The census is not affected.",
            "note",
        )
    for problem in found["matcher_problems"]:
        yield Notice(
            "torch-patterns-unavailable",
            f"torch's own matcher could not be used: {code(problem)}.",
            "The rest of the report holds.",
        )
    for match in found["matches"]:
        yield from _benchmark_notices(match)
    if found["on_cuda"] and can_gain(found):
        yield Notice(
            "host-time",
            "The savings are the host's time.",
            "A workload that waits for its GPU gains less.",
            "note",
        )


def _benchmark_notices(match: dict[str, Any]) -> Iterator[Notice]:
    name = " of ".join(code(each) for each in (match["id"], match["handler"]) if each)
    if match["failure"]:
        yield Notice(
            "benchmark-failed",
            f"The benchmark of {name} failed: {code(match['failure'])}.",
            "It has no estimate.",
        )
    if match["stand_in_share"] > _MOST_STAND_INS:
        yield Notice(
            "stand-ins",
            f"A tiny call stood in for {match['stand_in_share']:.0%} of those of {name}, which "
            "were too large or could not be replayed.",
            "The true saving is probably larger.",
        )
