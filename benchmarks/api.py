"""What a case is made of. A cases file imports these two from ``dispatchbench.suite.api``."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args

import torch

__all__ = ["Call", "Operand"]

Reach = Literal["nothing", "torch_function", "dispatcher"]


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class _Row:
    name: str
    """Its part of a case's id."""
    _file: str = field(init=False, repr=False, compare=False)
    _line: int = field(init=False, repr=False, compare=False)
    _namespace: dict[str, Any] = field(init=False, repr=False, compare=False)

    def _check_and_note_origin(self) -> None:
        # asv cuts a benchmark's name at a dot or a hyphen.
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z0-9_]+", self.name):
            raise ValueError(f"the name {self.name!r} may hold only ASCII letters, digits and _")
        # Past `__post_init__` and `__init__`.
        author = sys._getframe(3)
        vars(self).update(
            _file=author.f_code.co_filename, _line=author.f_lineno, _namespace=author.f_globals
        )

    def _check_list(self, argument: str, kind: type, noun: str) -> None:
        items = getattr(self, argument)
        if not isinstance(items, list | tuple) or not all(isinstance(i, kind) for i in items):
            raise TypeError(f"`{argument}` must be a list of {noun}, and is {items!r}")


@dataclass(frozen=True)
class Call(_Row):
    expression: str
    """What is timed. It may use ``a``, ``b``, ``torch``, ``F`` and the names of its own file."""
    _: KW_ONLY
    setup: str = ""
    """Runs once, untimed, and may define more names. It also sees ``wrap`` and ``device``."""
    result: str | None = None
    """Where a statement leaves what is to be checked, such as ``a`` for ``a[0] = 1``."""
    check_result: bool = True
    """False where no two calls give one result, as with ``torch.empty_like``."""
    shape: tuple[int, ...] = (2,)
    """Of ``a`` and ``b``."""
    reaches: Reach = "dispatcher"
    """Metadata gets no further than ``__torch_function__``, and a constructor not even there."""
    needs_tensor_receiver: bool = False
    """``a`` must be a Tensor. A duck type then takes part as ``b``, beside a plain ``a``."""
    plain: str | None = None
    """What a plain Tensor runs instead, where ``expression`` needs a type of the file's own."""
    operands: Sequence[str] = ()
    """In a cases file: what it runs on besides a plain Tensor.

    The default is the file's own operands, or ``subclass`` if it has none.
    """

    def __post_init__(self) -> None:
        self._check_and_note_origin()
        self._check_list("operands", str, "names")
        self._check_list("shape", int, "sizes")
        if self.reaches not in get_args(Reach):
            raise ValueError(f"`reaches` must be one of {get_args(Reach)}, and is {self.reaches!r}")
        mode = "exec" if self.result else "eval"
        _check_source("expression", self.expression, mode)
        _check_source("plain", self.plain or "None", mode)
        _check_source("setup", self.setup, "exec")
        _check_source("result", self.result or "None", "eval")


@dataclass(frozen=True)
class Operand(_Row):
    wrap: Callable[[torch.Tensor], Any] = _same
    """Makes one from a plain Tensor."""
    unwrap: Callable[[Any], torch.Tensor] | None = None
    """The plain Tensor in a result. A subclass that holds its own data needs none."""
    _: KW_ONLY
    calls: Sequence[str] = ("add",)
    """In a cases file: the built-in calls that it takes, besides the file's own."""
    context: Callable[[], AbstractContextManager[Any]] | None = None
    """Makes a mode or another context, which is entered outside the clock."""
    wrap_b: Callable[[torch.Tensor], Any] | None = None
    """For a ``b`` of another type than ``a``."""
    is_right: Callable[[Any, Any], bool] | None = None
    """Given a result and the plain Tensor's, whether it is right. The default is a close match."""
    function_hooks: tuple[Any, ...] | None = None
    """The classes whose ``__torch_function__`` a call must enter, in order.

    With neither kind of hook stated, a call must enter one of the type's own, or return the type.
    """
    dispatch_hooks: tuple[Any, ...] | None = None
    """The same for ``__torch_dispatch__``."""
    returns: type | None = None
    """The type that a tensor result must have."""

    def __post_init__(self) -> None:
        self._check_and_note_origin()
        self._check_list("calls", str, "names")
        for argument in ("function_hooks", "dispatch_hooks"):
            if getattr(self, argument) is not None:
                self._check_list(argument, type, "classes")
        for argument in ("wrap", "unwrap", "context", "wrap_b", "is_right"):
            value = getattr(self, argument)
            if not callable(value) and (value is not None or argument == "wrap"):
                raise TypeError(f"`{argument}` must be a function or a class, and is {value!r}")


def _check_source(argument: str, source: object, mode: str) -> None:
    if not isinstance(source, str):
        raise TypeError(f"`{argument}` must be a string of Python, and is {source!r}")
    try:
        compile(source, "<call>", mode)
    except SyntaxError as error:
        hint = ". A statement needs `result`" if argument == "expression" and mode == "eval" else ""
        raise ValueError(
            f"`{argument}` does not compile: {error.msg} in {source!r}{hint}"
        ) from None
