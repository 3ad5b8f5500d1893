"""The slow form and the fixed form of a sampled call, for each pattern."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils import _python_dispatch, _pytree

from . import patterns
from .codes import FUNCTION
from .operations import METADATA, takes_default_device
from .outlines import build, substitute_operands
from .patterns import Match
from .samples import Call, Sample

Bound = tuple[Any, tuple[Any, ...], dict[str, Any]]
"""A function, its arguments and its keywords."""


class Forms:
    """The two forms of a pattern. This base class compares a subclass with plain tensors."""

    times_backward = True
    """Whether to time backward too. Each result converted to a subclass adds an autograd node."""

    def __init__(self, match: Match, sample: Sample) -> None:
        self._match, self._sample = match, sample

    def concerns(self, call: Call) -> bool:
        """Return whether to time the call. Others run on plain tensors, for their cache effects."""
        return not call.is_pytree

    def substitute(self, call: Call) -> Call:
        """Return a tiny call to replace one that cannot be replayed."""
        return replace(call, function=torch.add, operands=substitute_operands(), is_pytree=False)

    def bind(self, call: Call, slow: bool) -> Bound:
        return plain(call, self._sample.owner if slow else None)

    def around(self, slow: bool) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()


def plain(call: Call, kind: type | None = None) -> Bound:
    arguments, keywords = build(call.operands, kind)
    return call.function, arguments, keywords


class _OwnHandler(Forms):
    """A specimen, whose real operands were kept, stands in for a call that cannot be rebuilt."""

    def substitute(self, call: Call) -> Call:
        specimens = self._sample.specimens
        if not specimens:
            raise ValueError("no call of this type can be replayed")
        return specimens.get(call.site.operation) or next(iter(specimens.values()))

    def bind(self, call: Call, slow: bool) -> Bound:
        if call.kept:
            return (call.function, *call.kept) if slow else plain(call)
        if not call.is_complete:
            raise ValueError("the operands have state that cannot be rebuilt")
        return super().bind(call, slow)


def own_handler_forms() -> Forms:
    return _OwnHandler(Match(patterns.OWN_HANDLER, None, Counter()), Sample())


class _Mode(Forms):
    times_backward = False

    def bind(self, call: Call, slow: bool) -> Bound:
        function, arguments, keywords = plain(call)
        is_device = call.site.handler.name == patterns.DEVICE_MODE
        if is_device and not slow and takes_default_device(function):
            keywords["device"] = keywords.get("device") or self._sample.owner.device
        return function, arguments, keywords

    @contextlib.contextmanager
    def around(self, slow: bool) -> Iterator[None]:
        """Push the mode directly, because its `__enter__` and `__exit__` may have side effects."""
        if not slow:
            yield
            return
        is_function = self._match.handler and self._match.handler.hook == FUNCTION
        stack: Any = torch.overrides if is_function else _python_dispatch
        stack._push_mode(self._sample.owner)
        try:
            yield
        finally:
            stack._pop_mode()


class _Metadata(Forms):
    times_backward = False

    def concerns(self, call: Call) -> bool:
        site = call.site
        hot = (site.file, site.line) in self._match.lines
        return hot and site.direct and site.operation in METADATA

    def substitute(self, call: Call) -> Call:
        return replace(call, function=torch.Tensor.dim, operands=((None,), {}), is_pytree=False)

    def bind(self, call: Call, slow: bool) -> Bound:
        # The fixed form reads a variable, which costs almost nothing.
        function, arguments, keywords = plain(call)
        if slow:
            return function, (self._sample.inspected, *arguments[1:]), keywords
        return id, (None,), {}


class _ModeMetadata(_Metadata, _Mode):
    def bind(self, call: Call, slow: bool) -> Bound:
        function, arguments, keywords = super().bind(call, slow)
        return function, (torch.ones(2) if slow else None, *arguments[1:]), keywords

    def around(self, slow: bool) -> Any:
        # The mode stays on after this fix.
        return super().around(True)


class _Pytree(Forms):
    times_backward = False

    def concerns(self, call: Call) -> bool:
        return call.is_pytree

    def substitute(self, call: Call) -> Call:
        operands: tuple[Any, Any] = ((id, substitute_operands()[0]), {})
        return replace(call, function=_pytree.tree_map, operands=operands, is_pytree=True)

    def bind(self, call: Call, slow: bool) -> Bound:
        function, arguments, keywords = plain(call)
        if slow:
            return function, arguments, keywords
        trees = [each for each in arguments if each is not None and not callable(each)]
        return _by_hand, (trees,), {}


def _by_hand(trees: list[Any]) -> None:
    for tree in trees:
        items = tree if type(tree) in (tuple, list) else (tree,)
        _ = [each if isinstance(each, torch.Tensor) else None for each in items]


def forms_of(match: Match, sample: Sample) -> Forms:
    is_mode = match.handler and match.handler.is_mode
    kinds = {
        patterns.INHERITED: Forms,
        patterns.MODE: _Mode,
        patterns.OWN_HANDLER: _OwnHandler,
        patterns.METADATA_READS: _ModeMetadata if is_mode else _Metadata,
        patterns.PYTREE_CALLS: _Pytree,
    }
    return kinds[match.id](match, sample)
