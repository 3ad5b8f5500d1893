"""The timed loop."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import statistics
import textwrap
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..tracer import entered_by, trace
from .collector import Collector
from .own_time import own_time

Clock = Callable[[], int]
Around = Callable[[], contextlib.AbstractContextManager[Any]]

# The statement is compiled into the loop, as in timeit: a call per iteration would add 50 ns.
# Profiles are trimmed at this function's name, and stored profiles contain it, so do not rename it.
FILE = "<dispatchbench>"
SOURCE = """\
def timed_loop(_loop_clock, _loop_operands):
    _loop_start = _loop_clock()
    for {names} in _loop_operands:
{statement}
    return _loop_clock() - _loop_start
"""

# CUDA's queue blocks at about 1,000 pending launches, and the clock would then time the GPU. No
# built-in call launches more than a few kernels.
CUDA_CALLS_PER_BLOCK = 100
# The loop runs over a list with an item for each call, so a longer block is timed in parts.
_MOST_CALLS_AT_ONCE = 1_000_000
# CPython specializes a function's bytecode over its first few dozen calls.
_FIRST_WARM_UP_CALLS = 100
_OWN_COST_BLOCKS = 7
# A slow statement makes only as many of the calls that warm up or explore as fit in this time.
_SPARE_NS = 5_000_000
# On a busy core, too many calls of this length lose the core for a median to leave them out.
_OFTEN_INTERRUPTED_NS = 500_000


class Loop:
    """Times a statement whose locals are ``variables``. Each block runs in a new ``around()``."""

    renews = False
    """Whether untimed work makes each call's inputs. ``rough_ns`` then includes that work."""

    def __init__(
        self,
        statement: str,
        variables: Mapping[str, Any],
        namespace: Mapping[str, Any] | None = None,
        around: Around = contextlib.nullcontext,
        synchronize: Callable[[], None] | None = None,
        clock: Clock = time.perf_counter_ns,
        cold: bool = False,
        rough_ns: float | None = None,
    ) -> None:
        """A ``cold`` loop has not run the statement yet. ``rough_ns`` is a call's rough time."""
        self.rough_ns = rough_ns
        used = names_in(statement)
        self._names, self._clock = [name for name in variables if name in used], clock
        self.function = self._compile(statement, namespace or {})
        self.bind(variables)
        self.around = around
        self._synchronize = synchronize
        self._clock_ns = 0.0
        if not cold:
            self.warm_up()
        self._clock_ns = statistics.median(self._run(0) for _ in range(25))

    def warm_up(self) -> None:
        with self.around():
            self.elapsed_ns(max(1, self.at_most(_FIRST_WARM_UP_CALLS)))

    def at_most(self, calls: int) -> int:
        """Return how many of these extra calls the statement is fast enough for."""
        return min(calls, int(_SPARE_NS / self.rough_ns)) if self.rough_ns else calls

    def _compile(self, statement: str, namespace: Mapping[str, Any]) -> FunctionType:
        names = ", ".join(self._names) or "_loop_turn"
        source = SOURCE.format(names=names, statement=textwrap.indent(statement, " " * 8))
        scope = dict(namespace)
        exec(compile(source, FILE, "exec"), scope)
        function: FunctionType = scope["timed_loop"]
        return function

    def bind(self, *variables: Mapping[str, Any]) -> None:
        """Give the calls these sets of variables in turn, so that no call repeats the last one."""
        # A variable that the statement does not name may still have to stay alive.
        self._variables = variables
        sets = [tuple(each[name] for name in self._names) for each in variables]
        self._operands = [each[0] for each in sets] if len(self._names) == 1 else sets

    def _next_operands(self, calls: int) -> list[Any]:
        operands = self._operands
        cycles, rest = divmod(calls, len(operands))
        self._operands = operands[rest:] + operands[:rest]
        return operands * cycles + operands[:rest]

    def _run(self, calls: int) -> Any:
        return self.function(self._clock, self._next_operands(calls))

    def ns_per_call(self, calls: int, warm_up: int = 3) -> float:
        """Time one block, after ``warm_up`` untimed calls that refill the CPU's caches."""
        return self.blocks(1, calls, self.at_most(warm_up))[0]

    def blocks(self, blocks: int, calls: int, warm_up: int) -> list[float]:
        """Return the ns per call in each of several back-to-back blocks, after one warm-up."""
        with self.around(), Collector() as collector:
            self.elapsed_ns(warm_up)
            times_ns = [self.block_ns(collector, calls) for _ in range(blocks)]
            collecting_ns = collector.finish(warm_up + blocks * calls)
        return [ns / calls + collecting_ns for ns in times_ns]

    def block_ns(self, collector: Collector, calls: int) -> float:
        """Return a block's total time, less the collections. Call this inside ``around()``."""
        timed = partial(collector.excluded_from, self.elapsed_ns, calls)
        return own_time(timed) if (self.rough_ns or 0) >= _OFTEN_INTERRUPTED_NS else timed()

    def own_share(self, calls: int) -> float:
        """Return the share of a block's time that the loop itself takes, and not the statement."""
        if self.at_most(_OWN_COST_BLOCKS) < _OWN_COST_BLOCKS:
            return 0.0
        empty, shares = self._compile("pass", {}), []
        with self.around():
            for _ in range(_OWN_COST_BLOCKS):
                empty_ns = empty(self._clock, self._next_operands(calls)) - self._clock_ns
                shares.append(max(empty_ns, 0.0) / max(self.elapsed_ns(calls), 1.0))
        return float(statistics.median(shares))

    def between(self, mark: Clock, calls: int, warm_up: int) -> None:
        """Run one block, and call ``mark`` where the clock would be read."""
        with self.around():
            self._run(warm_up)
            self.function(mark, self._next_operands(calls))

    def calls_in(self, duration_ns: float) -> int:
        slow_ns = self.rough_ns if self.at_most(20) < 20 else None
        fastest_ns = slow_ns or min(self.blocks(3, 20, warm_up=3))
        return max(1, round(duration_ns / max(fastest_ns, 1.0)))

    def functions(self) -> set[CodeType]:
        """Return the Python functions that one call enters."""
        with self.around():
            return set(entered_by(self._one_call())[1][1:])

    def _one_call(self) -> Callable[[], Any]:
        return partial(self.function, self._clock, self._next_operands(1))

    def code_digest(self) -> str:
        """Hash the bytecode that one call runs, and the path that the call takes through it."""
        digest = hashlib.sha256()

        def on_event(frame: FrameType, event: str, _argument: object) -> None:
            code = frame.f_code
            if event == "call":
                constants = [c for c in code.co_consts if not isinstance(c, CodeType | frozenset)]
                digest.update(code.co_code + ascii([code.co_names, constants]).encode())
            digest.update(b"%d," % frame.f_lasti)

        with self.around():
            trace(self._one_call(), on_event, "lines")
        return digest.hexdigest()

    def elapsed_ns(self, calls: int) -> float:
        """Return a block's total time, less the clock's cost. Call this inside ``around()``."""
        synchronize, total_ns = self._synchronize, 0.0
        most = CUDA_CALLS_PER_BLOCK if synchronize else _MOST_CALLS_AT_ONCE
        for done in range(0, calls, most):
            if synchronize:
                synchronize()
            total_ns += self._run(min(most, calls - done)) - self._clock_ns
        if synchronize:
            synchronize()
        return total_ns


class SharedNamesLoop(Loop):
    """As in ``timeit``, each call sees what the calls before it assigned to ``namespace``."""

    def _compile(self, statement: str, namespace: Mapping[str, Any]) -> FunctionType:
        """Insert the statement's syntax tree, so that its lines and strings stay as they are."""
        module: Any = ast.parse(SOURCE.format(names="_loop_turn", statement=" " * 8 + "pass"))
        body = module.body[0].body
        body[1].body = ast.parse(statement).body
        if shared := sorted(names_in(statement) & namespace.keys()):
            body.insert(0, ast.Global(shared))
        code, defined = compile(ast.fix_missing_locations(module), FILE, "exec"), dict[str, Any]()
        exec(code, namespace if isinstance(namespace, dict) else {}, defined)
        function: FunctionType = defined["timed_loop"]
        return function


def last_value(statement: str, names: dict[str, Any]) -> Any:
    """Run a statement. Return the value of its last line, or of what that line assigns to."""
    tree = ast.parse(statement)
    last: Any = tree.body[-1]
    value = ast.unparse(last.value) if isinstance(last, ast.Expr) else "None"
    if isinstance(last, ast.Expr):
        tree.body.pop()
    elif isinstance(last, ast.Assign | ast.AugAssign | ast.AnnAssign):
        value = ast.unparse(last.targets[0] if isinstance(last, ast.Assign) else last.target)
    exec(compile(tree, FILE, "exec", dont_inherit=True), names)
    return eval(value, names)


def names_in(statement: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(statement)) if isinstance(node, ast.Name)}
