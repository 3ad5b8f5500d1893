"""The route proof: an untimed check that a case enters its hooks and returns the right result.

A call's ``enters`` should name no function of torch's, so that moving one to C++ still passes.
"""

import inspect
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import torch

from ..tracer import entered_by, qualified_name
from . import devices
from .case import Case
from .executors import EAGER

_HOOK_NAMES = ("__torch_function__", "__torch_dispatch__")
_MAX_REPR_LENGTH = 70


class RouteError(Exception):
    """A case does not measure what its name says."""


def prove(
    case: Case, operands: list[Any], entered: list[CodeType], result: Any, expected: Any
) -> None:
    """Check one call's ``entered`` functions and ``result``. Plain tensors gave ``expected``."""
    if case.hooks is not None:
        _check_hooks(case, _codes(case.hooks), entered)
    elif case.executor == EAGER:
        _check_own_hooks(case, operands, entered, result)
    if missed := Counter(_codes(case.call.enters)) - Counter(entered):
        raise RouteError(f"{case.id} did not enter {_names([*missed])} as often as it should")
    if not case.call.check_result:
        return
    if case.operand.is_right is None:
        _check_result(case, result, expected)
    elif not case.operand.is_right(result, expected):
        raise _wrong_result(case, result, expected)


def prove_condition(case: Case, names: dict[str, Any], result: Any) -> None:
    def work(call: Callable[[], object]) -> int:
        return len(entered_by(call)[1])

    if case.call.holds and not eval(case.call.holds, {"work": work, **names, "result": result}):
        raise RouteError(f"after a call of {case.id}, `{case.call.holds}` is false")


def prove_asynchronous(case: Case, call: Callable[[], object]) -> None:
    """Check that a warm call on CUDA tensors does not wait for the GPU.

    Such a call would time a round trip, and not dispatch. torch does not report every wait.
    """
    with devices.noting_waits() as waits:
        call()
    if waits:
        raise RouteError(f"{case.id} waits for the GPU, but is not labeled as doing so")


def _codes(hooks: Sequence[Any]) -> list[CodeType]:
    # A hook that is written in C++ leaves no frame, but the result's type still shows that it ran.
    functions = (inspect.unwrap(hook) for hook in hooks)
    return [function.__code__ for function in functions if hasattr(function, "__code__")]


def _check_hooks(case: Case, claimed: list[CodeType], entered: list[CodeType]) -> None:
    # A decorator that does not use `wraps` hides a hook's name, so only its wrapper is matched.
    decorated = any(code.co_name not in _HOOK_NAMES for code in claimed)
    hooks = [c for c in entered if c in claimed or (c.co_name in _HOOK_NAMES and not decorated)]
    # Entering a hook repeatedly is a cost to measure, not a wrong route.
    hooks = list(dict.fromkeys(hooks))
    if hooks != claimed:
        raise RouteError(f"{case.id} should enter {_names(claimed)}, but entered {_names(hooks)}")


def _check_own_hooks(case: Case, operands: list[Any], entered: list[CodeType], result: Any) -> None:
    context = [case.operand.context()] if case.operand.context else []
    kinds = [type(each) for each in operands + context if type(each) is not torch.Tensor]
    if not kinds:
        raise RouteError(
            f"{case.id} would time a plain Tensor. If that is intended, set `function_hooks=[]`"
        )
    # A function from the type's own library may bypass torch's dispatch entirely.
    if case.call.plain:
        return
    names = {"nothing": (), "torch_function": _HOOK_NAMES[:1], "dispatcher": _HOOK_NAMES}
    own = _codes([getattr(kind, name, None) for kind in kinds for name in names[case.call.reaches]])
    if own and not set(own) & set(entered) and type(result) not in kinds:
        raise RouteError(
            f"{case.id} neither entered a hook of {kinds[0].__name__} nor returned that type. "
            "If the call should not reach a hook, set `reaches`"
        )


def _check_result(case: Case, result: Any, expected: Any) -> None:
    if isinstance(expected, torch.Tensor):
        right = _is_close(_unwrapped(case, result), expected)
    elif isinstance(expected, tuple | list) and isinstance(result, tuple | list):
        right = len(result) == len(expected)
        for item, expected_item in zip(result, expected, strict=False):
            _check_result(case, item, expected_item)
    elif isinstance(expected, dict) and isinstance(result, dict):
        right = list(result) == list(expected)
        _check_result(case, list(result.values()), list(expected.values()))
    else:
        right = result == expected
        # Comparing arrays gives one result per element.
        right = right.all() if hasattr(right, "all") else right
    if not right:
        raise _wrong_result(case, result, expected)


def _unwrapped(case: Case, result: Any) -> torch.Tensor:
    operand = case.operand
    # A statement's result, such as a gradient, need not have the operand's type.
    if operand.returns and case.call.result is None:
        wanted = operand.returns if case.call.reaches != "nothing" else type(result)
        if type(result) is not wanted:
            raise RouteError(
                f"{case.id} should return a {wanted.__name__}, "
                f"but returned a {type(result).__name__}"
            )
    if operand.unwrap and type(result) is not torch.Tensor:
        result = operand.unwrap(result)
    if not isinstance(result, torch.Tensor) or _is_wrapper(result):
        raise RouteError(
            f"{case.id} returned a {type(result).__name__}; `unwrap` must extract its plain Tensor"
        )
    with torch._C.DisableTorchFunctionSubclass():
        return result.as_subclass(torch.Tensor)


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def _is_close(result: torch.Tensor, expected: torch.Tensor) -> bool:
    alike = all(getattr(result, n) == getattr(expected, n) for n in ("shape", "dtype", "device"))
    # A compiler may round differently.
    return alike and torch.allclose(result, expected, equal_nan=True)


def _wrong_result(case: Case, result: Any, expected: Any) -> RouteError:
    hint = ". If results vary, set `check_result=False`" * bool(case.source_digest)
    got, wanted = _short_repr(result), _short_repr(expected)
    return RouteError(f"{case.id} gave {got}, but plain tensors give {wanted}{hint}")


def _short_repr(result: Any) -> str:
    try:
        return textwrap.shorten(repr(result), _MAX_REPR_LENGTH, placeholder="...")
    except Exception:
        # Printing a tensor uses many operations, which a subclass may not implement.
        return f"a {type(result).__name__}"


def _names(codes: list[CodeType]) -> str:
    return " then ".join(map(qualified_name, codes)) or "no hook"
