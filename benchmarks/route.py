"""Proof, outside the timed loop, that a case takes the route it claims and computes the result."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch

from .catalogue import Case

_HOOK_NAMES = ("__torch_function__", "__torch_dispatch__")


class RouteError(Exception):
    """A case no longer measures what its name says."""


def prove(case: Case, call: Callable[[], Any], plain_result: Any) -> None:
    """Run ``call`` once, and raise unless it enters just the claimed hooks and is right."""
    # A hook that has moved to C++ leaves no frame. The result's type still shows that it ran.
    claimed = [hook.__code__ for hook in case.hooks if hasattr(hook, "__code__")]
    entered = []

    def watch(frame: FrameType, event: str, _arg: object) -> None:
        # A decorated hook is known by its outer function, whatever that is called.
        if event == "call" and (frame.f_code in claimed or frame.f_code.co_name in _HOOK_NAMES):
            entered.append(frame.f_code)

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        result = call()
    finally:
        sys.setprofile(previous)

    decorated = any(code.co_name not in _HOOK_NAMES for code in claimed)
    if decorated:
        entered = [code for code in entered if code in claimed]
    if entered != claimed:
        raise RouteError(f"{case.id} should enter {_names(claimed)}, but entered {_names(entered)}")
    _check_result(case, result, plain_result)


def _check_result(case: Case, result: Any, plain_result: Any) -> None:
    if isinstance(plain_result, torch.Tensor):
        if type(result) is not case.operand.type:
            raise RouteError(
                f"{case.id} should return a {case.operand.type.__name__}, "
                f"but returned a {type(result).__name__}"
            )
        result = case.operand.unwrap(result)
        if result.device.type != case.device:
            raise RouteError(f"{case.id} ran on {result.device}")
        right = torch.equal(result, plain_result)
    else:
        right = result == plain_result
    if not right:
        raise RouteError(f"{case.id} gave {result!r}, where plain tensors give {plain_result!r}")


def _names(codes: list[CodeType]) -> str:
    return " then ".join(getattr(code, "co_qualname", code.co_name) for code in codes) or "no hook"
