"""Counting handler calls, and the pytree calls that handlers make."""

from types import FrameType
from typing import Any

from .codes import DISPATCH, MAX_CACHED, PYTREE, Code, Codes, Origin, handler_arguments, kind_of
from .entry_points import EntryPoints
from .operations import operation_name
from .samples import Samples
from .sites import Handler, Site

_MODES = ("TorchFunctionMode", "TorchDispatchMode")
# A handler may call pytree through this many helpers. A deeper call belongs to the kernel.
_MAX_HELPERS = 3


class Census:
    """Counts calls by site. It runs at every handler call, so it caches slow work for each site."""

    def __init__(self, codes: Codes, samples: Samples | None) -> None:
        self._codes, self._known, self._samples = codes, codes.known, samples
        self._handler_calls: dict[Site, list[int]] = {}
        self._pytree_calls: dict[Site, list[int]] = {}
        self._cache: dict[object, tuple[Site | None, list[int]]] = {}
        self.ran_backward = False
        self.entry_points = EntryPoints()

    def handler_calls(self) -> dict[Site, int]:
        return {site: count for site, (count,) in list(self._handler_calls.items())}

    def pytree_calls(self) -> dict[Site, int]:
        return {site: count for site, (count,) in list(self._pytree_calls.items())}

    def enter(self, frame: FrameType, code: Code) -> None:
        owner, function = _owner_and_function(frame, code)
        # This is a fast path for the usual stack, which has none of the user's handlers on it.
        known, caller = self._known, frame.f_back
        at = direct = caller and known.get(id(caller.f_code))
        while at and not at.is_user:
            caller = caller.f_back  # type: ignore[union-attr]
            at = caller and known.get(id(caller.f_code))
        if not (at and caller) or at.hook:
            caller, at, direct = self._find_caller(frame, function)
        # A mode's owner is an instance, and there may be any number of those, so use its type.
        kind = owner if issubclass(type(owner), type) else type(owner)
        key: object = (code, kind, function, at, caller.f_lasti, direct)
        try:
            cached = self._cache.get(key)
        except TypeError:
            key = (code, kind, operation_name(function), at, caller.f_lasti, direct)
            cached = self._cache.get(key)
        if cached is None:
            site = None
            if not self._is_delegated(frame, code, kind):
                from_outside = isinstance(direct, Code) and direct.origin > Origin.TORCH
                site = _site(_handler(code, kind), operation_name(function), caller, from_outside)
                if site.handler.inherited:
                    self.entry_points.note(site.handler.name, kind, frame)
            cached = self._remember(key, site, self._handler_calls)
        site, count = cached
        count[0] += 1
        if self._samples and site:
            self._samples.handler_call(site, frame)

    def enter_pytree(self, frame: FrameType, code: Code) -> None:
        caller = outer = frame.f_back
        if caller is None or (at := self._codes.of(caller)).module in PYTREE:
            return
        for _ in range(_MAX_HELPERS + 1):
            if outer is None or (handler := self._codes.of(outer)).hook:
                break
            outer = outer.f_back
        if outer is None or handler.hook != DISPATCH:
            return
        kind = kind_of(_owner_and_function(outer, handler)[0])
        key = (code, kind, at, caller.f_lasti)
        if (cached := self._cache.get(key)) is None:
            new = _site(_handler(handler, kind), code.code.co_name, caller, True)
            cached = self._remember(key, new, self._pytree_calls)
        site, count = cached
        count[0] += 1
        if self._samples and site:
            self._samples.pytree_call(site, frame)

    def _remember(
        self, key: object, site: Site | None, counts: dict[Site, list[int]]
    ) -> tuple[Site | None, list[int]]:
        if len(self._cache) > MAX_CACHED:
            self._cache.clear()
        cached = self._cache[key] = (site, counts.setdefault(site, [0]) if site else [0])
        return cached

    def _find_caller(self, entered: FrameType, function: Any) -> tuple[FrameType, Code, Code]:
        """Return the frame to charge the call to, its code, and the direct caller's code."""
        hook = self._codes.of(entered).hook
        frame, best = entered.f_back, entered
        direct, highest = self._codes.of(frame or entered), Origin.PLUMBING
        while frame and highest is not Origin.USER:
            code = self._codes.of(frame)
            # A handler that forwards a call to another or to the dispatcher is not its source.
            forwards = code.hook and (
                _owner_and_function(frame, code)[1] is function or hook == DISPATCH != code.hook
            )
            if code.origin > highest and not forwards:
                best, highest = frame, code.origin
            frame = frame.f_back
        return best, self._codes.of(best), direct

    def _is_delegated(self, entered: FrameType, code: Code, kind: type) -> bool:
        """Return whether this is a base class's handler that the type's own handler called."""
        # torch always enters a type through one function, so any other below it is a base class's.
        name = type_name(kind)
        if name not in code.delegated:
            frame = entered.f_back
            while frame and self._codes.of(frame).hook != code.hook:
                frame = frame.f_back
            code.delegated[name] = (
                frame is not None
                and frame.f_code is not code.code
                and kind_of(handler_arguments(frame)[0]) is kind
            )
        return code.delegated[name]


def _owner_and_function(frame: FrameType, code: Code) -> tuple[Any, Any]:
    if code.first_two:
        values = frame.f_locals
        first, second = code.first_two
        if type(function := values.get(second)) is not tuple:
            return values.get(first), function
    owner, function, *_ = handler_arguments(frame)
    return owner, function


def type_name(kind: type) -> str:
    prefix = "" if kind.__module__ == "__main__" else f"{kind.__module__}."
    return prefix + kind.__qualname__


def _handler(code: Code, kind: type) -> Handler:
    name = type_name(kind)
    is_mode = any(base.__name__ in _MODES for base in kind.__mro__)
    inherited = code.module == "torch._tensor" and name != "torch.Tensor"
    return Handler(str(code.hook), name, is_mode, inherited)


def _site(handler: Handler, operation: str, caller: FrameType, direct: bool) -> Site:
    return Site(handler, operation, caller.f_code.co_filename, caller.f_lineno or 0, direct)
