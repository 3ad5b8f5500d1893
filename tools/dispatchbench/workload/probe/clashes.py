"""Detecting, before it happens, that torch's profiler would disturb the workload."""

import gc
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from .codes import Code, Origin

OWN_PROFILER = "the workload's own profiler"
COMPILER = "`torch.compile`"
# The profiler records each operand's sizes and device, which would call such a type's handler.
ANSWERS_METADATA = "a subclass whose handler supplies its sizes, device or layout"

_TORCH_PROFILERS = ("torch.profiler.profiler", "torch.autograd.profiler")
_STARTS = ("start", "prepare_trace", "_prepare_trace")
_MAKERS = {"_make_wrapper_subclass", "_make_subclass"}
_POLICIES = {"dispatch_sizes_strides_policy", "dispatch_device", "dispatch_layout", "sizes"}


def clash(code: Code) -> str | None:
    """Return the reason if a function that is about to run conflicts with the profiler."""
    name, used = code.code.co_name, code.code.co_names
    if code.module in _TORCH_PROFILERS and name in _STARTS:
        return OWN_PROFILER
    # Python has only one slot for a profile function, and these two set it from C.
    if code.origin is Origin.USER and ("cProfile" in used or "setprofile" in used):
        return OWN_PROFILER
    if code.module == "cProfile" and name in ("__enter__", "runctx", "runcall", "run"):
        return OWN_PROFILER
    if is_compiler(code):
        return COMPILER
    return ANSWERS_METADATA if _sets_a_policy(code.code) else None


def is_compiler(code: Code) -> bool:
    return (code.module, code.code.co_name) in (
        ("torch._dynamo.eval_frame", "compile_wrapper"),
        ("torch._dynamo.convert_frame", "__call__"),
    )


def made_already(torch: Any) -> str | None:
    """Return the reason if a tensor from before the scan conflicts with the profiler."""
    kinds = {kind for kind in _descendants(torch.Tensor) if _is_made_with_a_policy(kind)}
    if not torch._C._len_torch_dispatch_stack():
        # The compiler leaves fake tensors behind, but no workload uses them outside their mode.
        kinds = {kind for kind in kinds if not kind.__module__.startswith("torch._subclasses")}
    return ANSWERS_METADATA if kinds and not kinds.isdisjoint(map(type, gc.get_objects())) else None


def _descendants(kind: type) -> Iterator[type]:
    child: type
    for child in type.__subclasses__(kind):
        yield child
        yield from _descendants(child)


def _is_made_with_a_policy(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    functions = (m.__func__ if type(m) in (staticmethod, classmethod) else m for m in members)
    return any(type(each) is FunctionType and _sets_a_policy(each.__code__) for each in functions)


def _sets_a_policy(code: CodeType) -> bool:
    if _MAKERS.isdisjoint(code.co_names):
        return False
    words = (w for const in code.co_consts for w in (const if type(const) is tuple else [const]))
    return any(type(word) is str and word in _POLICIES for word in words)
