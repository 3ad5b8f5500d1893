"""Finding where a subclass enters a model: in its weights, in its inputs, or in both."""

from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .codes import stack

WEIGHTS, INPUTS = "weights", "inputs"
_MODULE_CALL = ("torch.nn.modules.module", "_call_impl")
# This is deep enough for a batch that is a dict of lists, and it ends any cycle.
_MAX_NESTING = 4


class EntryPoints:
    def __init__(self) -> None:
        self.by_type: dict[str, set[str]] = defaultdict(set)
        self._searched: set[tuple[str, int]] = set()

    def note(self, name: str, kind: type, frame: FrameType) -> None:
        """Inspect the outermost module call that led to this call of the type's handler."""
        found = self.by_type[name]
        # From here on, an input may be a result of those weights, as a loss module's input is.
        if WEIGHTS in found:
            return
        calls = [
            each
            for each in stack(frame)
            if (each.f_globals.get("__name__"), each.f_code.co_name) == _MODULE_CALL
        ]
        if not calls:
            return
        values = calls[-1].f_locals
        if _holds([values.get("args"), values.get("kwargs")], kind):
            found.add(INPUTS)
        if (key := (name, id(model := values.get("self")))) not in self._searched:
            self._searched.add(key)
            if any(_holds(state, kind) for state in _states(model)):
                found.add(WEIGHTS)


def _states(model: object) -> Iterator[list[Any]]:
    """Yield each module's parameters and buffers, without calling methods that it may override."""
    pending, seen = [model], set()
    while pending:
        if id(module := pending.pop()) not in seen:
            seen.add(id(module))
            fields = getattr(module, "__dict__", {})
            yield [fields.get("_parameters"), fields.get("_buffers")]
            # A TorchScript module keeps its children in C++, behind a wrapper that is no dict.
            if isinstance(children := fields.get("_modules"), dict):
                pending += children.values()


def _holds(value: Any, kind: type, depth: int = _MAX_NESTING) -> bool:
    if issubclass(type(value), dict):
        value = list(dict.values(value))
    if issubclass(type(value), tuple | list):
        return depth > 0 and any(_holds(each, kind, depth - 1) for each in value)
    return type(value) is kind
