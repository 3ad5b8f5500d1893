"""Counting the entries into handlers, and the calls of pytree from them."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .codes import DISPATCH, MOST_CACHED, PYTREE, Code, Codes, Origin, handler_arguments, kind_of
from .operations import operation_name
from .samples import Samples
from .sites import Handler, Site

_MODES = ("TorchFunctionMode", "TorchDispatchMode")
# A handler may reach pytree through a few helpers. From further down, the call is the kernel's.
_MOST_HELPERS = 3


class Census:
    """Its methods run at every entry, so what is slow is done once for each place."""

    def __init__(self, codes: Codes, samples: Samples | None) -> None:
        self._codes, self._known, self._samples = codes, codes.known, samples
        self._entries: dict[Site, list[int]] = {}
        self._pytree_calls: dict[Site, list[int]] = {}
        self._places: dict[object, tuple[Site | None, list[int]]] = {}
        self.ran_backward = False

    def entries(self) -> dict[Site, int]:
        return {site: count for site, (count,) in list(self._entries.items())}

    def pytree_calls(self) -> dict[Site, int]:
        return {site: count for site, (count,) in list(self._pytree_calls.items())}

    def enter(self, frame: FrameType, code: Code) -> None:
        owner, function = _owner_and_function(frame, code)
        # The usual stack, with no handler of the user's on it, is walked here for speed.
        known, caller = self._known, frame.f_back
        at = direct = caller and known.get(id(caller.f_code))
        while at and not at.is_users:
            caller = caller.f_back  # type: ignore[union-attr]
            at = caller and known.get(id(caller.f_code))
        if not (at and caller) or at.hook:
            caller, at, direct = self._charged(frame, function)
        # A mode is asked as an instance, of which there may be any number.
        kind = owner if issubclass(type(owner), type) else type(owner)
        key: object = (code, kind, function, at, caller.f_lasti, direct)
        try:
            place = self._places.get(key)
        except TypeError:
            key = (code, kind, operation_name(function), at, caller.f_lasti, direct)
            place = self._places.get(key)
        if place is None:
            site = None
            if not self._passes_on(frame, code, kind):
                from_outside = isinstance(direct, Code) and direct.origin > Origin.TORCH
                site = _site(_handler(code, kind), operation_name(function), caller, from_outside)
            place = self._remember(key, site, self._entries)
        site, count = place
        count[0] += 1
        if self._samples and site:
            self._samples.entry(site, frame)

    def enter_pytree(self, frame: FrameType, code: Code) -> None:
        caller = outer = frame.f_back
        if caller is None or (at := self._codes.of(caller)).module in PYTREE:
            return
        for _ in range(_MOST_HELPERS + 1):
            if outer is None or (handler := self._codes.of(outer)).hook:
                break
            outer = outer.f_back
        if outer is None or handler.hook != DISPATCH:
            return
        kind = kind_of(_owner_and_function(outer, handler)[0])
        key = (code, kind, at, caller.f_lasti)
        if (place := self._places.get(key)) is None:
            new = _site(_handler(handler, kind), code.code.co_name, caller, True)
            place = self._remember(key, new, self._pytree_calls)
        site, count = place
        count[0] += 1
        if self._samples and site:
            self._samples.pytree_call(site, frame)

    def _remember(
        self, key: object, site: Site | None, counts: dict[Site, list[int]]
    ) -> tuple[Site | None, list[int]]:
        if len(self._places) > MOST_CACHED:
            self._places.clear()
        place = self._places[key] = (site, counts.setdefault(site, [0]) if site else [0])
        return place

    def _charged(self, entered: FrameType, function: Any) -> tuple[FrameType, Code, Code]:
        """The frame that made the call, its code, and the code of the handler's own caller."""
        hook = self._codes.of(entered).hook
        frame, best = entered.f_back, entered
        direct, highest = self._codes.of(frame or entered), Origin.PLUMBING
        while frame and highest is not Origin.USER:
            code = self._codes.of(frame)
            # A handler that hands a call on, to the next or to the dispatcher, did not make it.
            relays = code.hook and (
                _owner_and_function(frame, code)[1] is function or hook == DISPATCH != code.hook
            )
            if code.origin > highest and not relays:
                best, highest = frame, code.origin
            frame = frame.f_back
        return best, self._codes.of(best), direct

    def _passes_on(self, entered: FrameType, code: Code, kind: type) -> bool:
        """torch always enters a type at one function, so any other beneath that is a base's."""
        name = type_name(kind)
        if name not in code.passes_on:
            frame = entered.f_back
            while frame and self._codes.of(frame).hook != code.hook:
                frame = frame.f_back
            code.passes_on[name] = (
                frame is not None
                and frame.f_code is not code.code
                and kind_of(handler_arguments(frame)[0]) is kind
            )
        return code.passes_on[name]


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
