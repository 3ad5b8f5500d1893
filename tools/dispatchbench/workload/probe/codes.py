"""Classifying a frame's code: where it comes from, and whether it is a handler."""

import inspect
import os
from collections.abc import Callable, Iterator
from enum import IntEnum
from types import CodeType, FrameType, FunctionType
from typing import Any

FUNCTION, DISPATCH = HOOKS = ("__torch_function__", "__torch_dispatch__")
PYTREE = ("torch.utils._pytree", "torch.utils._cxx_pytree")

_STDLIB = os.path.dirname(os.__file__) + os.sep
OWN_DIR = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
"""The folder of the package, whose frames are never the workload's."""
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
# A workload can create code, types and functions at every call, so each cache needs a limit.
MAX_CACHED = 20_000


class Origin(IntEnum):
    """A handler call is charged to the innermost frame that has the highest origin on its stack."""

    PLUMBING = 0
    TORCH = 1
    LIBRARY = 2
    USER = 3


class Code:
    __slots__ = ("action", "code", "delegated", "first_two", "hook", "is_user", "module", "origin")

    def __init__(self, frame: FrameType) -> None:
        self.code = frame.f_code
        self.module = str(frame.f_globals.get("__name__"))
        self.origin = _origin(self.module, self.code.co_filename)
        self.is_user = self.origin is Origin.USER
        self.hook = _hook(frame)
        self.first_two = self.code.co_varnames[:2] if self.code.co_argcount > 1 else ()
        self.delegated: dict[str, bool] = {}
        """For each type, whether another handler calls this one, as with ``super()``."""
        self.action: Callable[[FrameType, Code], Any] | None = None


class Codes:
    """A cache of ``Code`` objects. It is keyed by id, because hashing a code object is slow."""

    def __init__(self, learn: Callable[[Code], None]) -> None:
        self.known: dict[int, Code] = {}
        self._learn = learn

    def of(self, frame: FrameType) -> Code:
        if code := self.known.get(id(frame.f_code)):
            return code
        if len(self.known) > MAX_CACHED:
            self.known.clear()
        code = self.known[id(frame.f_code)] = Code(frame)
        self._learn(code)
        return code


def _origin(module: str, file: str) -> Origin:
    if file.startswith((OWN_DIR, "<frozen ")):
        return Origin.PLUMBING
    if module == "__main__":
        return Origin.USER
    if module.partition(".")[0] == "torch":
        return Origin.TORCH
    if file.startswith("<") or any(part in file for part in _INSTALLED):
        return Origin.LIBRARY
    return Origin.PLUMBING if file.startswith(_STDLIB) else Origin.USER


def _hook(frame: FrameType) -> str | None:
    """Return the hook that the frame implements, if any."""
    # A handler can have any name, as in `__torch_function__ = classmethod(route)`.
    code = frame.f_code
    if code.co_name in HOOKS:
        return code.co_name
    if code.co_argcount not in (4, 5):
        return None
    kind = kind_of(frame.f_locals.get(code.co_varnames[0]))
    return next((hook for hook in HOOKS if code in _definitions(kind, hook)), None)


def _definitions(kind: type, hook: str) -> list[CodeType]:
    """Find the hook's definitions without ``getattr``, which might run the workload's code."""
    codes = []
    for base in type.__getattribute__(kind, "__mro__"):
        found = vars(base).get(hook)
        if type(found) in (classmethod, staticmethod):
            found = found.__func__
        if type(found) is FunctionType:
            codes.append(getattr(inspect.unwrap(found), "__code__", found.__code__))
    return codes


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def kind_of(owner: object) -> type:
    return owner if issubclass(type(owner), type) else type(owner)  # type: ignore[return-value]


def positional(frame: FrameType) -> list[Any]:
    code, values = frame.f_code, frame.f_locals
    given = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        given += values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount], ())
    return given


def handler_arguments(frame: FrameType) -> list[Any]:
    """Return a handler's class or mode, and the function, args and kwargs that it was given."""
    given = positional(frame)
    if len(given) > 1 and type(given[1]) is tuple:
        # A static method does not receive its class, so take the first of `types`.
        given.insert(0, given[1][0] if given[1] else None)
    owner, function, _, arguments, keywords = [*given, None, None, None, None, None][:5]
    return [owner, function, arguments or (), keywords or {}]
