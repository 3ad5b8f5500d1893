"""Finding where a call goes from Python into native code, which a native profile does not show."""

import ctypes
import sys
import time
from types import BuiltinFunctionType, FrameType
from typing import NamedTuple

import torch

from .loop import Loop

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
    calls = []

    def on_event(frame: FrameType, event: str, function: object) -> None:
        if function is time.perf_counter_ns:  # The loop reads it, even around no calls.
            return
        outer: FrameType | None = frame
        while outer and outer.f_code is not loop.function.__code__:
            outer = outer.f_back
        if outer and event == "c_call" and isinstance(function, BuiltinFunctionType):
            code = frame.f_code
            caller = None if outer is frame else getattr(code, "co_qualname", code.co_name)
            calls.append(NativeCall(_name(function), caller, _address_of(function)))

    previous = sys.getprofile()
    sys.setprofile(on_event)
    try:
        loop.between(int, 1, warm_up=0)
    finally:
        sys.setprofile(previous)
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
