"""The compilers that a call can run under. Their cases get processes of their own."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

EAGER, COMPILE, THUNDER = "eager", "compile", "thunder"

# lightning-thunder 0.2.6 looks these up as it loads, and torch 2.13 has dropped named tensors.
_NAMED_TENSOR_METHODS = ("align_as", "align_to", "has_names", "refine_names", "rename")


class CompileError(Exception):
    """What is timed is not the steady state of compiled code."""


@dataclass(frozen=True)
class Compiled:
    function: Callable[..., Any]
    compilations: Callable[[], int]
    """A count that goes up whenever the function is compiled."""

    def first_call(self, *arguments: Any) -> None:
        before = self.compilations()
        self.function(*arguments)
        if self.compilations() == before:
            raise CompileError("nothing was compiled; is the compiler switched off?")

    @contextlib.contextmanager
    def steady(self) -> Iterator[None]:
        before = self.compilations()
        yield
        if self.compilations() != before:
            raise CompileError("it was compiled again while it was being timed")


def compile_with(executor: str, function: Callable[..., Any]) -> Compiled:
    return {COMPILE: _inductor, THUNDER: _thunder}[executor](function)


def why_absent(executor: str, device: str) -> str | None:
    if executor == THUNDER and not importlib.util.find_spec("thunder"):
        return "lightning-thunder is not installed"
    if executor == COMPILE and device == "cuda" and not importlib.util.find_spec("triton"):
        return "torch.compile needs triton, which is not installed"
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    if executor == COMPILE and device == "cpu" and not shutil.which(compiler):
        return "torch.compile needs a C++ compiler; install one, or name it in CXX"
    return None


def _inductor(function: Callable[..., Any]) -> Compiled:
    config: Any = importlib.import_module("torch._inductor.config")
    # A pool of compiling processes would compete with the timing.
    config.compile_threads = 1
    # Probing for vector instructions and precompiling headers take most of a first compile, and
    # a few tiny kernels gain nothing from either.
    config.cpp.vec_isa_ok = False
    if hasattr(config, "cpp_cache_precompile_headers"):
        config.cpp_cache_precompile_headers = False
    counters = importlib.import_module("torch._dynamo.utils").counters
    # Without `fullgraph`, what cannot be compiled would be timed as eager code.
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
    """Tried once: a second try fails on what the first left behind, which hides the cause."""
    with contextlib.ExitStack() as lent:
        for name in _NAMED_TENSOR_METHODS:
            if not hasattr(torch.Tensor, name):
                lent.enter_context(patch.object(torch.Tensor, name, _absent(name), create=True))
        # It also takes `Function.apply.__func__`, and torch 2.14 has moved that method to C++.
        if not hasattr(torch.autograd.Function.apply, "__func__"):
            stand_in: Any = classmethod(_absent("apply"))
            lent.enter_context(patch.object(torch.autograd.Function, "apply", stand_in))
        try:
            return importlib.import_module("thunder")
        except Exception as error:
            return error


def _absent(name: str) -> Callable[..., None]:
    def method(*arguments: object, **keywords: object) -> None:
        raise NotImplementedError(f"this is a stand-in for {name}, lent to Thunder as it loaded")

    method.__name__ = name
    return method
