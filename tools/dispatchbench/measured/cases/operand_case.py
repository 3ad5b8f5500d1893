"""A case whose operands we create, and whose route we prove before it is timed."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType
from typing import Any

import torch

from ...suite import catalog
from ...suite.api import Call, Operand
from ..errors import located
from ..timing.loop import Around, Loop, last_value, names_in
from ..tracer import entered_by
from . import devices, executors, route
from .case import Case, seed_generators

# Calls take turns among this many equal operands, so that a cache of the last call gains nothing.
_OPERAND_SETS = 4


@dataclass(frozen=True)
class _Scene:
    """A statement, together with the globals and locals that it needs."""

    statement: str
    result: str | None
    namespace: dict[str, Any]
    variables: dict[str, Any]
    device: str

    def run(
        self, names: dict[str, Any] | None = None, traced: bool = True
    ) -> tuple[Any, list[CodeType]]:
        """Run the statement once. Return its result and the Python functions that it enters.

        ``names`` receives the globals and the locals, as the statement leaves them.
        """
        seed_generators(0, self.device)
        names = {} if names is None else names
        names.update({**self.namespace, **self.variables})
        call = partial(exec if self.result else eval, self.statement, names)
        value, entered = entered_by(call) if traced else (call(), [])
        return eval(self.result, names) if self.result else value, entered


@dataclass(frozen=True)
class OperandCase(Case):
    def cold_loop(self) -> Loop:
        with (around := _around(self))():
            scene, *others = (_scene(self) for _ in range(_OPERAND_SETS))
        loop = _loop(self, scene, around, cold=True)
        loop.bind(scene.variables, *(other.variables for other in others))
        return loop

    def warm_loop(self) -> Loop:
        with self.locating_errors():
            loop = _loop(self, *_proven(self))
        # A compiled function would be compiled again for some kinds of new operand.
        if self.executor == executors.EAGER:
            self.renew(loop)
            loop.blocks(0, 0, warm_up=_OPERAND_SETS)
        return loop

    def renew(self, loop: Loop) -> None:
        torch.default_generator.manual_seed(0)
        with self.locating_errors(), loop.around():
            loop.bind(*(_scene(self).variables for _ in range(_OPERAND_SETS)))

    def result(self, seed: int) -> Any:
        seed_generators(0, self.device)
        with _around(self)():
            scene = _scene(self)
            seed_generators(seed, self.device)
            names = {**scene.namespace, **scene.variables}
            return last_value("\n".join(filter(None, [scene.statement, scene.result])), names)

    @contextlib.contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            row = self.operand if self.call.name in catalog.CALLS else self.call
            if self.source_digest is None or not os.path.isfile(row._file):
                raise
            raise located(error, row._file, row._line) from error

    def try_calls(self, calls: int) -> None:
        """Raise unless the case proves its route, and can then be called again."""
        scene, around = _proven(self)
        with around():
            for _ in range(calls):
                scene.run()


def on_each_device(
    call: Call, operand: Operand, executor: str = executors.EAGER, **more: Any
) -> Iterator[OperandCase]:
    more["library"] = catalog.LIBRARIES.get(operand.name)
    for device in devices.DEVICES:
        reason = catalog.unsupported(call.name, operand.name, device, executor)
        yield OperandCase(call, operand, device, executor, unsupported=reason, **more)


def _loop(case: Case, scene: _Scene, around: Around, cold: bool = False) -> Loop:
    given = scene.statement, scene.variables, scene.namespace, around
    return Loop(*given, devices.synchronizer(case.device), cold=cold, rough_ns=case.call.rough_ns)


def _around(case: Case) -> Around:
    # A call that mentions `context` enters it itself, so entering is part of the timing.
    inside = "context" in names_in(case.expression) - case.call._namespace.keys()
    return (not inside and case.operand.context) or contextlib.nullcontext


def _proven(case: Case) -> tuple[_Scene, Around]:
    # A first call may import torch._dynamo, which would take twice as long under the tracer.
    expected, _ = _scene(replace(case, operand=catalog.OPERANDS["tensor"])).run(traced=False)
    if case.executor == executors.EAGER and "torch._dynamo" not in sys.modules:
        with _around(case)():
            _scene(case).run(traced=False)

    with (around := _around(case))():
        scene = _scene(case)
    if case.executor != executors.EAGER:
        scene, around = _compiled(scene, case.executor)

    names: dict[str, Any] = {}
    with around():
        result, entered = scene.run(names)
    route.prove(case, [scene.variables["a"], scene.variables["b"]], entered, result, expected)
    route.prove_condition(case, names, result)
    # A user's own case may wait for the GPU without saying so.
    if case.device == "cuda" and not (case.synchronizes or case.source_digest):
        with around():
            route.prove_asynchronous(case, scene.run)
    return scene, around


def _scene(case: Case) -> _Scene:
    call, operand, device = case.call, case.operand, case.device
    # Small integers of both signs keep results exact. Shape (2,) gives [1, -2] and [3, 5].
    steps = range(math.prod(call.shape))
    plain_a, plain_b = (
        torch.tensor(values, device=device).reshape(call.shape).clone()
        for values in ([(4.0 - 3 * i) % 7 - 3 for i in steps], [3.0 + 2 * (i % 3) for i in steps])
    )
    a, b = operand.wrap(plain_a), (operand.wrap_b or operand.wrap)(plain_b)
    if call.needs_tensor_receiver and not isinstance(a, torch.Tensor):
        a = plain_a
    namespace = {"torch": torch, "F": torch.nn.functional, **call._namespace}
    context = operand.context or contextlib.nullcontext
    offered: dict[str, Any] = {
        "wrap": operand.wrap,
        "device": torch.device(device),
        "context": context,
    }
    offered.update({} if case.size is None else {"size": case.size})
    given = {"a": a, "b": b, **{name: offered[name] for name in offered if name not in namespace}}
    names = {**namespace, **given}
    exec(call.setup, names)
    variables = {
        name: value
        for name, value in names.items()
        if name in given or name not in namespace or value is not namespace[name]
    }
    return _Scene(case.expression, call.result, namespace, variables, device)


def _compiled(scene: _Scene, executor: str) -> tuple[_Scene, Around]:
    """Return a scene that calls the compiled expression, and a guard against recompilation."""
    used = [name for name in scene.variables if name in names_in(scene.statement)]
    function = eval(f"lambda {', '.join(used)}: {scene.statement}", dict(scene.namespace))
    compiled = executors.compile_with(executor, function)
    compiled.first_call(*(scene.variables[name] for name in used))
    variables = {**scene.variables, "compiled": compiled.function}
    statement = f"compiled({', '.join(used)})"
    return replace(scene, statement=statement, variables=variables), compiled.steady
