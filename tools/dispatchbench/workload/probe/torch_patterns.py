"""Running torch's own pattern matcher on the windows that its profiler recorded."""

import importlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .codes import OWN_DIR
from .patterns import Match
from .recording import Recording

MATCHER = "torch.profiler._pattern_matcher"
# torch reports these for CPU tensors too, where its advice does nothing.
_FOR_DEVICES = {
    "ExtraCUDACopyPattern": "extra-cuda-copy",
    "FP32MatMulPattern": "fp32-matmul",
    "MatMulDimInFP16Pattern": "fp16-matmul-dimensions",
}
# These are the patterns of torch's `report_all_anti_patterns`, which only prints its results.
_PATTERNS = {
    **_FOR_DEVICES,
    "OptimizerSingleTensorPattern": "single-tensor-optimizer",
    "SynchronizedDataLoaderPattern": "synchronized-data-loader",
    "GradNotSetToNonePattern": "grad-not-set-to-none",
    "Conv2dBiasFollowedByBatchNorm2dPattern": "conv-bias-before-batch-norm",
}
_BENCHMARK_RUNS = 5


def match(recordings: Sequence[Recording], benchmark: bool, problems: list[str]) -> Iterator[Match]:
    """Yield torch's matches. If a pattern is missing or raises, add that to ``problems``."""
    try:
        matcher = importlib.import_module(MATCHER)
    except ImportError as error:
        problems.append(f"this torch has no {MATCHER} ({error})")
        return
    for name, pattern_id in _PATTERNS.items():
        try:
            if found := _match(matcher, name, pattern_id, recordings, benchmark):
                yield found
        except Exception as error:
            problems.append(f"{name}: {type(error).__name__}: {error}")


def _match(
    matcher: Any, name: str, pattern_id: str, recordings: Sequence[Recording], benchmark: bool
) -> Match | None:
    patterns = [getattr(matcher, name)(recording.profile) for recording in recordings]
    located = [
        (event, _line(matcher, recording, event))
        for pattern, recording in zip(patterns, recordings, strict=True)
        for event in _matched(name, pattern)
        if recording.saw_start(event)
    ]
    if not located:
        return None
    events = [event for event, _ in located]
    pattern, lines = patterns[0], Counter(line for _, line in located)
    found = Match(pattern_id, None, lines, pattern.name, pattern.description, pattern.url or None)
    if benchmark and hasattr(pattern, "benchmark"):
        try:
            found.saved_ns = _saved_ns(matcher, pattern, events)
        except Exception as error:
            found.failure = f"{type(error).__name__}: {error}"
    return found


def _matched(name: str, pattern: Any) -> Iterator[Any]:
    if name != "FP32MatMulPattern":
        events = pattern.matched_events()
        return (event for event in events if name not in _FOR_DEVICES or _is_on_a_device(event))
    # torch skips this pattern if it was built for any GPU without TF32, as its wheels are.
    return filter(_could_use_tf32, filter(pattern.match, pattern.eventTreeTraversal()))


def _could_use_tf32(event: Any) -> bool:
    import torch

    operand = event.extra_fields.inputs[0]
    if operand.dtype != torch.float32 or operand.device.type == "cpu" or torch.version.hip:
        return False
    return operand.device.type != "cuda" or torch.cuda.get_device_capability(operand.device)[0] >= 8


def _is_on_a_device(event: Any) -> bool:
    devices = (getattr(each, "device", None) for each in getattr(event.extra_fields, "inputs", ()))
    on_one = any(device is not None and device.type != "cpu" for device in devices)
    return on_one or any(map(_is_on_a_device, event.children))


def _line(matcher: Any, recording: Recording, event: Any) -> tuple[str, int]:
    """Return the event's source line, skipping the probe's frames from when the window opened."""
    while event:
        file, _, line = matcher.source_code_location(event).rpartition(":")
        if line.isdecimal() and not recording.full_path(file).startswith(OWN_DIR):
            return recording.full_path(file), int(line)
        event = event.parent
    return "?", 0


def _saved_ns(matcher: Any, pattern: Any, events: list[Any]) -> list[float]:
    import torch

    # One of torch's benchmarks sets this flag and does not restore it.
    allow_tf32 = torch.backends.cuda.matmul.allow_tf32
    try:
        runs = [pattern.benchmark(events) for _ in range(_BENCHMARK_RUNS)]
    finally:
        torch.backends.cuda.matmul.allow_tf32 = allow_tf32
    return [
        sum((1 - factors[matcher.input_shapes(e)]) * e.duration_time_ns for e in events)
        for factors in runs
    ]
