"""A site: a statement that a paused program is about to run, with the values that it needs."""

import contextlib
import copy
import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ..timing.loop import Loop, SharedNamesLoop, last_value, names_in
from .model import Renewal

Variables = dict[str, Any]


@dataclass(frozen=True)
class Site:
    statement: str
    """What the user sees. With the number of its earlier uses, it names the site in its test."""
    code: str
    variables: Variables
    namespace: Mapping[str, Any] = field(default_factory=dict)
    set_up: Callable[[], Variables] | None = None
    """Makes the variables anew."""
    needs_set_up: bool = False
    """Whether its author says that every call needs that."""
    setup: str | None = None
    """If it is a statement of `timeit`, the code to run first. Its calls then share their names."""

    @classmethod
    def of_call(cls, statement: str, variables: Variables, **more: Any) -> "Site":
        """``variables`` is a result of ``call_variables``."""
        words = (f"{name[4:]}={name}" if name[:4] == "key_" else name for name in [*variables][1:])
        code = "function(*positional, **named)" if "named" in variables else None
        return cls(statement, code or f"function({', '.join(words)})", variables, **more)

    @property
    def inputs(self) -> Variables:
        return {n: self.variables[n] for n in sorted(names_in(self.code) & self.variables.keys())}

    def loop(self, renewal: Renewal, rough_ns: float | None = None) -> Loop:
        """Return a loop that has not run the statement yet."""
        if self.setup is not None:
            return SharedNamesLoop(self.code, {}, self._names(), cold=True, rough_ns=rough_ns)
        if renewal == "none" and not self.needs_set_up:
            return Loop(self.code, self.inputs, self.namespace, cold=True, rough_ns=rough_ns)
        if renewal == "copy":
            originals = _copied(self.inputs)
            return _RenewingLoop(self, lambda: _copied(originals), rough_ns)
        if self.set_up is None:
            raise ValueError("it has no setup to run again")
        return _RenewingLoop(self, self.set_up, rough_ns)

    def result(self) -> Any:
        """Run the statement. If it has no value, its effect is in its inputs."""
        value = last_value(self.code, self._names())
        return self.inputs if value is None else value

    def _names(self) -> Variables:
        names = {**self.namespace, **self.variables}
        exec(compile(self.setup or "", "<setup>", "exec", dont_inherit=True), names)
        return names


def call_variables(function: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> Variables:
    """Give each argument a name, because unpacking them would add to every call's time."""
    if not all(map(str.isidentifier, named)):
        return {"function": function, "positional": positional, "named": named}
    arguments = {f"argument_{at}": value for at, value in enumerate(positional)}
    return {"function": function, **arguments, **{f"key_{k}": v for k, v in named.items()}}


def _copied(variables: Variables) -> Variables:
    # A test's own instance leads to all of pytest's objects.
    shared = (ModuleType, getattr(sys.modules.get("unittest"), "TestCase", ModuleType))
    kept = {id(value): value for value in variables.values() if isinstance(value, shared)}
    return copy.deepcopy(variables, kept)


class _RenewingLoop(Loop):
    """Gives each call inputs of its own, which are all made before the clock starts."""

    renews = True

    def __init__(self, site: Site, make: Callable[[], Variables], rough_ns: float | None) -> None:
        self._make = make
        super().__init__(site.code, site.inputs, site.namespace, cold=True, rough_ns=rough_ns)

    def _next_operands(self, calls: int) -> list[Any]:
        if calls:
            with _unobserved():
                self.bind(*(self._make() for _ in range(calls)))
        return super()._next_operands(calls)

    def calls_in(self, duration_ns: float) -> int:
        return max(1, round(duration_ns / self.rough_ns)) if self.rough_ns else 1


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Hide the block from the tracer, and from the account of the garbage collector's time."""
    tracer, profiler, callbacks = sys.gettrace(), sys.getprofile(), gc.callbacks[:]
    sys.settrace(None)
    sys.setprofile(None)
    gc.callbacks.clear()
    try:
        yield
        if gc.isenabled():
            gc.collect(0)
    finally:
        gc.callbacks[:] = callbacks
        sys.setprofile(profiler)
        sys.settrace(tracer)
