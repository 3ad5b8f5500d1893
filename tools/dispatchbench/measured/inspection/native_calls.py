"""Finding where a call goes from Python into native code, which a native profile does not show."""

import ctypes
import time
from functools import partial
from types import BuiltinFunctionType, FrameType
from typing import NamedTuple

import torch

from ..timing.loop import Loop
from ..tracer import qualified_name, trace

_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCFunction_GetFunction", ctypes.pythonapi)
)


class NativeCall(NamedTuple):
    name: str
    caller: str | None
    """The Python function that makes the call, or None for the timed statement itself."""
    address: int


def native_calls(loop: Loop) -> list[NativeCall]:
    """Return the built-in functions that one call uses. Operators and properties are not seen."""
    calls, root = [], loop.function.__code__

    def on_event(frame: FrameType, event: str, function: object) -> None:
        is_call = event == "c_call" and function is not time.perf_counter_ns  # The loop's clock.
        if is_call and isinstance(function, BuiltinFunctionType):
            caller = None if frame.f_code is root else qualified_name(frame.f_code)
            calls.append(NativeCall(_name(function), caller, _address_of(function)))

    trace(partial(loop.between, int, 1, 0), on_event, "calls", root)
    return list(dict.fromkeys(calls))


def outer_call(loop: Loop) -> str | None:
    """Name the built-in function that the statement itself calls, if there is exactly one."""
    names = {call.name for call in native_calls(loop) if call.caller is None}
    return names.pop() if len(names) == 1 else None


def _name(function: BuiltinFunctionType) -> str:
    if issubclass(type(function.__self__), torch.Tensor):
        return f"Tensor.{function.__name__}"
    module = function.__module__
    return f"{module}.{function.__name__}" if module else function.__qualname__
