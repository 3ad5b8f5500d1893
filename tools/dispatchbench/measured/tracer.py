"""The one tracer. Whatever wants to know which code a call runs folds over its events."""

import contextlib
import sys
import threading
from collections.abc import Callable, Container, Iterator
from types import CodeType, FrameType
from typing import Any, Literal, TypeVar

T = TypeVar("T")


def trace(
    call: Callable[[], T],
    on_event: Callable[[FrameType, str, Any], None],
    detail: Literal["calls", "lines", "opcodes"],
    root: CodeType | None = None,
    files: Container[str] | None = None,
) -> T:
    """Return the call's result. ``on_event`` gets each event, in the form of ``sys.settrace``.

    "calls" includes the calls of built-in functions, and the other details do not. With ``root``,
    only that function and what it calls are followed. With ``files``, only the code in those is,
    which "calls" does not support.
    """
    depth = 0 if root else 1

    def hook(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal depth
        if event == "call":
            code = frame.f_code
            if not (depth or code is root) or (files is not None and code.co_filename not in files):
                return None
            depth += 1
            if detail == "opcodes":
                frame.f_trace, frame.f_trace_opcodes = hook, True
        if depth:
            on_event(frame, event, argument)
            depth -= event == "return"
        return hook

    if detail == "opcodes":
        # Python 3.12 reports opcodes only if some frame asked for them before tracing started.
        sys._getframe().f_trace_opcodes = True
    previous: Any = sys.getprofile() if detail == "calls" else sys.gettrace()
    install = sys.setprofile if detail == "calls" else sys.settrace
    install(hook)
    try:
        return call()
    finally:
        install(previous)


@contextlib.contextmanager
def other_threads(
    on_event: Callable[[FrameType, str, Any], None], files: Container[str]
) -> Iterator[None]:
    """Trace the lines of ``files`` in other threads: before Python 3.12, only in new ones."""
    active, own = True, sys.gettrace()

    def hook(frame: FrameType, event: str, argument: Any) -> Any:
        if not active or frame.f_code.co_filename not in files:
            return None
        on_event(frame, event, argument)
        return hook

    getattr(threading, "settrace_all_threads", threading.settrace)(hook)
    sys.settrace(own)
    try:
        yield
    finally:
        active = False
        threading.settrace(None)


def entered_by(call: Callable[[], T]) -> tuple[T, list[CodeType]]:
    """Return the call's result, and the Python functions that it enters, in order."""
    entered = []

    def on_event(frame: FrameType, event: str, _argument: object) -> None:
        if event == "call":
            entered.append(frame.f_code)

    return trace(call, on_event, "calls"), entered


def qualified_name(code: CodeType) -> str:
    """Return the name that py-spy gives a function. Python 3.10 does not know its class."""
    return getattr(code, "co_qualname", code.co_name)
