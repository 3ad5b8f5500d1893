"""Proof, outside the timed loop, that a case takes the route it claims and computes the result."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Sequence
from types import CodeType
from typing import Any

import torch

from .case import Case
from .executors import EAGER

_HOOK_NAMES = ("__torch_function__", "__torch_dispatch__")
_SHOWN_CHARACTERS = 70


class RouteError(Exception):
    """A case no longer measures what its name says."""


def prove(
    case: Case, operands: list[Any], entered: list[CodeType], result: Any, expected: Any
) -> None:
    """``entered`` and ``result`` are from one call, and ``expected`` from one on plain tensors."""
    if case.hooks is not None:
        _check_hooks(case, _codes(case.hooks), entered)
    elif case.executor == EAGER:
        _check_own_hooks(case, operands, entered, result)
    if not case.call.check_result:
        return
    if case.operand.is_right is None:
        _check_result(case, result, expected)
    elif not case.operand.is_right(result, expected):
        raise _wrong(case, result, expected)


def _codes(hooks: Sequence[Any]) -> list[CodeType]:
    """A hook that has moved to C++ leaves no frame. The result's type still shows that it ran."""
    functions = (inspect.unwrap(hook) for hook in hooks)
    return [function.__code__ for function in functions if hasattr(function, "__code__")]


def _check_hooks(case: Case, claimed: list[CodeType], entered: list[CodeType]) -> None:
    # A hook under a nameless decorator is known by its outer function, whatever that is called.
    decorated = any(code.co_name not in _HOOK_NAMES for code in claimed)
    hooks = [c for c in entered if c in claimed or (c.co_name in _HOOK_NAMES and not decorated)]
    # Entering one more often is a cost, and is there to be timed.
    hooks = list(dict.fromkeys(hooks))
    if hooks != claimed:
        raise RouteError(f"{case.id} should enter {_names(claimed)}, but entered {_names(hooks)}")


def _check_own_hooks(case: Case, operands: list[Any], entered: list[CodeType], result: Any) -> None:
    context = [case.operand.context()] if case.operand.context else []
    kinds = [type(each) for each in operands + context if type(each) is not torch.Tensor]
    if not kinds:
        raise RouteError(
            f"{case.id} would time a plain Tensor. If `wrap` should give one, state "
            "`function_hooks=[]`"
        )
    # A function of the type's own library need not go through torch's dispatch at all.
    if case.call.plain:
        return
    names = {"nothing": (), "torch_function": _HOOK_NAMES[:1], "dispatcher": _HOOK_NAMES}
    own = _codes([getattr(kind, name, None) for kind in kinds for name in names[case.call.reaches]])
    if own and not set(own) & set(entered) and type(result) not in kinds:
        raise RouteError(
            f"{case.id} neither entered a hook of {kinds[0].__name__} nor returned one. If the "
            "call should reach no hook, state `reaches`"
        )


def _check_result(case: Case, result: Any, expected: Any) -> None:
    if isinstance(expected, torch.Tensor):
        right = _is_close(_unwrapped(case, result), expected)
    elif isinstance(expected, tuple | list) and isinstance(result, tuple | list):
        right = len(result) == len(expected)
        for ours, theirs in zip(result, expected, strict=False):
            _check_result(case, ours, theirs)
    elif isinstance(expected, dict) and isinstance(result, dict):
        right = list(result) == list(expected)
        _check_result(case, list(result.values()), list(expected.values()))
    else:
        right = result == expected
        # An array compares item by item.
        right = right.all() if hasattr(right, "all") else right
    if not right:
        raise _wrong(case, result, expected)


def _unwrapped(case: Case, result: Any) -> torch.Tensor:
    operand = case.operand
    # What a statement leaves behind, such as a gradient, need not be of the operand's type.
    if operand.returns and case.call.result is None:
        wanted = operand.returns if case.call.reaches != "nothing" else type(result)
        if type(result) is not wanted:
            raise RouteError(
                f"{case.id} should return a {wanted.__name__}, "
                f"but returned a {type(result).__name__}"
            )
    plain = (
        operand.unwrap(result) if operand.unwrap and type(result) is not torch.Tensor else result
    )
    if not isinstance(plain, torch.Tensor) or _is_wrapper(plain):
        raise RouteError(
            f"{case.id} returned a {type(plain).__name__}: `unwrap` must give the Tensor in it"
        )
    with torch._C.DisableTorchFunctionSubclass():
        return plain.as_subclass(torch.Tensor)


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def _is_close(result: torch.Tensor, expected: torch.Tensor) -> bool:
    def layout(tensor: torch.Tensor) -> tuple[Any, ...]:
        return tensor.shape, tensor.dtype, tensor.device

    # A compiler may round differently.
    return layout(result) == layout(expected) and torch.allclose(result, expected, equal_nan=True)


def _wrong(case: Case, result: Any, expected: Any) -> RouteError:
    hint = ". If no two calls agree, state `check_result=False`" * bool(case.source_digest)
    return RouteError(
        f"{case.id} gave {_shown(result)}, where plain tensors give {_shown(expected)}{hint}"
    )


def _shown(result: Any) -> str:
    try:
        return textwrap.shorten(repr(result), _SHOWN_CHARACTERS, placeholder="...")
    except Exception:
        # Printing a tensor takes many operations, which a subclass need not have.
        return f"a {type(result).__name__}"


def _names(codes: list[CodeType]) -> str:
    return " then ".join(getattr(code, "co_qualname", code.co_name) for code in codes) or "no hook"
