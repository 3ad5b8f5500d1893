"""The compilers that a call can run under. Their cases run in separate processes."""

import contextlib
import functools
import importlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

EAGER, COMPILE, THUNDER = "eager", "compile", "thunder"

# lightning-thunder 0.2.6 looks these up on import, but torch 2.13 has dropped named tensors.
_NAMED_TENSOR_METHODS = ("align_as", "align_to", "has_names", "refine_names", "rename")
_COMPILES_SUBCLASSES = "2.8"


class CompileError(Exception):
    """The timing would not measure the steady state of compiled code."""


@dataclass(frozen=True)
class Compiled:
    function: Callable[..., Any]
    compilations: Callable[[], int]
    """Returns a count that increases whenever the function is compiled."""

    def first_call(self, *arguments: Any) -> None:
        before = self.compilations()
        self.function(*arguments)
        if self.compilations() == before:
            raise CompileError("nothing was compiled; check that the compiler is not disabled")

    @contextlib.contextmanager
    def steady(self) -> Iterator[None]:
        before = self.compilations()
        yield
        if self.compilations() != before:
            raise CompileError("the call was compiled again while it was being timed")


def compile_with(executor: str, function: Callable[..., Any]) -> Compiled:
    return {COMPILE: _inductor, THUNDER: _thunder}[executor](function)


def why_absent(executor: str, device: str, hooks: Sequence[type] = ()) -> str | None:
    """``hooks`` has the operand's classes that have a `__torch_function__`."""
    is_subclass = any(issubclass(cls, torch.Tensor) for cls in hooks)
    if executor == COMPILE and is_subclass and torch.__version__ < _COMPILES_SUBCLASSES:
        return f"torch.compile traces a subclass's hook only from torch {_COMPILES_SUBCLASSES}"
    if executor == THUNDER and not importlib.util.find_spec("thunder"):
        return "lightning-thunder is not installed"
    if executor == COMPILE and device == "cuda" and not importlib.util.find_spec("triton"):
        return "torch.compile needs triton, which is not installed"
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    if executor == COMPILE and device == "cpu" and not shutil.which(compiler):
        return "torch.compile needs a C++ compiler; install one, or set CXX to its path"
    return None


def _inductor(function: Callable[..., Any]) -> Compiled:
    config: Any = importlib.import_module("torch._inductor.config")
    # A pool of compile workers would compete with the timed calls for the CPU.
    config.compile_threads = 1
    # Probing for vector instructions and precompiling headers take most of a first compile, and
    # a few tiny kernels gain nothing from either.
    config.cpp.vec_isa_ok = False
    if hasattr(config, "cpp_cache_precompile_headers"):
        config.cpp_cache_precompile_headers = False
    counters = importlib.import_module("torch._dynamo.utils").counters
    # Without `fullgraph`, code that cannot be compiled would be timed as eager code.
    compiled = torch.compile(function, fullgraph=True)
    return Compiled(compiled, lambda: counters["stats"]["unique_graphs"])


def _thunder(function: Callable[..., Any]) -> Compiled:
    thunder = _import_thunder()
    if isinstance(thunder, Exception):
        raise thunder
    compiled = thunder.jit(function)
    return Compiled(compiled, lambda: thunder.cache_misses(compiled))


@functools.cache
def _import_thunder() -> ModuleType | Exception:
    """Import Thunder only once: a retry fails on the first one's leftovers, hiding the cause."""
    with contextlib.ExitStack() as stack:
        for name in _NAMED_TENSOR_METHODS:
            if not hasattr(torch.Tensor, name):
                stack.enter_context(patch.object(torch.Tensor, name, _stub(name), create=True))
        # Thunder also reads `Function.apply.__func__`, but torch 2.14 moved that method to C++.
        if not hasattr(torch.autograd.Function.apply, "__func__"):
            apply: Any = classmethod(_stub("apply"))
            stack.enter_context(patch.object(torch.autograd.Function, "apply", apply))
        try:
            return importlib.import_module("thunder")
        except Exception as error:
            return error


def _stub(name: str) -> Callable[..., None]:
    def method(*arguments: object, **keywords: object) -> None:
        raise NotImplementedError(f"{name} is only a stub, which was added to import Thunder")

    method.__name__ = name
    return method
