"""The two parts of a case. A cases file imports them from ``dispatchbench.suite.api``."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeVar, get_args

import torch

__all__ = ["Call", "Operand"]

Reach = Literal["nothing", "torch_function", "dispatcher"]


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class _Definition:
    name: str
    """The name that appears in case ids."""
    _file: str = field(init=False, repr=False, compare=False)
    _line: int = field(init=False, repr=False, compare=False)
    _namespace: dict[str, Any] = field(init=False, repr=False, compare=False)

    def _check_name_and_record_origin(self) -> None:
        # Skip `__post_init__` and `__init__` to reach the code that created this object.
        frame = sys._getframe(3)
        # asv truncates a name at a dot or a hyphen. A colon is reserved for built-in names.
        colon = ":" * (frame.f_globals.get("__package__") == __package__)
        if not isinstance(self.name, str) or not re.fullmatch(f"[A-Za-z0-9_{colon}]+", self.name):
            raise ValueError(f"the name {self.name!r} may contain only ASCII letters, digits and _")
        vars(self).update(
            _file=frame.f_code.co_filename, _line=frame.f_lineno, _namespace=frame.f_globals
        )

    def _check_list(self, argument: str, kind: Any, noun: str) -> None:
        items = getattr(self, argument)
        if not isinstance(items, list | tuple) or not all(isinstance(i, kind) for i in items):
            raise TypeError(f"`{argument}` must be a list of {noun}, not {items!r}")


@dataclass(frozen=True)
class Call(_Definition):
    expression: str
    """The code to time. It may use ``a``, ``b``, ``torch``, ``F`` and its own file's globals."""
    _: KW_ONLY
    setup: str = ""
    """Untimed code that may define names. It can also use ``wrap``, ``context`` and ``device``."""
    result: str | None = None
    """If ``expression`` is a statement, the value to check, such as ``a`` for ``a[0] = 1``."""
    check_result: bool = True
    """Set this to False if results differ between calls, as with ``torch.empty_like``."""
    shape: tuple[int, ...] = (2,)
    """The shape of ``a`` and ``b``."""
    reaches: Reach = "dispatcher"
    """How far the call gets. Metadata stops at ``__torch_function__``, and a constructor sooner."""
    needs_tensor_receiver: bool = False
    """Whether ``a`` must be a Tensor. A duck type is then passed as ``b``, with a plain ``a``."""
    plain: str | None = None
    """The code to time on a plain Tensor, if ``expression`` works only on the file's own type."""
    operands: Sequence[str] = ()
    """In a cases file, the operands to run this call on, in addition to a plain Tensor.

    The default is the file's own operands, or ``subclass`` if it has none.
    """
    enters: Sequence[Callable[..., Any]] = ()
    """Python functions that a call must enter, each at least as often as it is listed."""
    holds: str | None = None
    """A condition that must be true after a call. It can use ``result`` and the call's names.

    It can also use ``work(function)``, which counts the Python functions that a call enters.
    """
    needs: Sequence[str] = ()
    """Packages, or dotted names within torch. If one is missing, the call's cases are skipped."""
    synchronizes: bool = False
    """Whether the call waits for the GPU on CUDA tensors. Reports then say so."""
    rough_ns: float | None = None
    """Set this for a call of over 100 us. It then gets fewer calls in a warm-up or a block."""

    def __post_init__(self) -> None:
        self._check_name_and_record_origin()
        self._check_list("operands", str, "names")
        self._check_list("shape", int, "sizes")
        self._check_list("needs", str, "names")
        self._check_list("enters", Callable, "functions")
        if self.reaches not in get_args(Reach):
            raise ValueError(f"`reaches` must be one of {get_args(Reach)}, not {self.reaches!r}")
        mode = "exec" if self.result else "eval"
        _check_source("expression", self.expression, mode)
        _check_source("plain", self.plain or "None", mode)
        _check_source("setup", self.setup, "exec")
        _check_source("result", self.result or "None", "eval")
        _check_source("holds", self.holds or "None", "eval")


@dataclass(frozen=True)
class Operand(_Definition):
    wrap: Callable[[torch.Tensor], Any] = _same
    """Converts a plain Tensor to this operand."""
    unwrap: Callable[[Any], torch.Tensor] | None = None
    """Extracts the plain Tensor from a result. A subclass that holds its own data can omit this."""
    _: KW_ONLY
    calls: Sequence[str] = ("add",)
    """In a cases file, the built-in calls to run on this operand, in addition to the file's own."""
    context: Callable[[], AbstractContextManager[Any]] | None = None
    """Creates a mode or another context manager. Entering it is not timed."""
    wrap_b: Callable[[torch.Tensor], Any] | None = None
    """Replaces ``wrap`` for ``b``, if ``b`` should have a different type from ``a``."""
    is_right: Callable[[Any, Any], bool] | None = None
    """Checks a result against the plain Tensor's result. The default requires a close match."""
    function_hooks: tuple[Any, ...] | None = None
    """The classes whose ``__torch_function__`` a call must enter, in order.

    If neither list of hooks is set, a call must enter one of the type's hooks or return the type.
    A plain Tensor therefore needs an empty list here.
    """
    dispatch_hooks: tuple[Any, ...] | None = None
    """The classes whose ``__torch_dispatch__`` a call must enter, in order."""
    returns: type | None = None
    """The type that a tensor result must have."""

    def __post_init__(self) -> None:
        self._check_name_and_record_origin()
        self._check_list("calls", str, "names")
        for argument in ("function_hooks", "dispatch_hooks"):
            if getattr(self, argument) is not None:
                self._check_list(argument, type, "classes")
        for argument in ("wrap", "unwrap", "context", "wrap_b", "is_right"):
            value = getattr(self, argument)
            if not callable(value) and (value is not None or argument == "wrap"):
                raise TypeError(f"`{argument}` must be a function or a class, not {value!r}")


Row = TypeVar("Row", Call, Operand)


def changed(row: Row, **fields: Any) -> Row:
    """Return a copy with other fields. Unlike ``replace``, this keeps the row's own globals."""
    vars(other := copy.copy(row)).update(fields)
    return other


def _check_source(argument: str, source: object, mode: str) -> None:
    if not isinstance(source, str):
        raise TypeError(f"`{argument}` must be a string of Python code, not {source!r}")
    try:
        compile(source, "<call>", mode)
    except SyntaxError as error:
        hint = ". A statement needs `result`" if argument == "expression" and mode == "eval" else ""
        message = f"`{argument}` does not compile: {error.msg} in {source!r}{hint}"
        raise ValueError(message) from None
