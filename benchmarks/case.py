"""One call on one operand, on a device and under an executor."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from typing import Any

from . import devices, executors
from .api import Call, Operand


@dataclass(frozen=True)
class Case:
    call: Call
    operand: Operand
    device: str
    executor: str = executors.EAGER
    default: bool = False
    library: str | None = None
    """An optional package that its operand comes from."""
    unsupported: str | None = None
    """Why it can run nowhere."""
    source_digest: str | None = None
    """Of the cases file and its helpers, for a case that comes from one."""

    @property
    def id(self) -> str:
        return self._id_on(self.operand.name)

    @property
    def plain_id(self) -> str:
        """The same call on a plain Tensor, which overhead is counted from."""
        return self._id_on("tensor")

    @property
    def expression(self) -> str:
        return (self.operand.name == "tensor" and self.call.plain) or self.call.expression

    @property
    def process(self) -> str:
        """Only cases that agree in this may share a process.

        A compiler, a library or a cases file may patch torch, which no other case may feel.
        """
        if self.source_digest:
            return f"own {self.library or self.executor}"
        return self.executor if self.executor != executors.EAGER else self.library or self.executor

    @property
    def hooks(self) -> list[Any] | None:
        """The hooks that a call must enter, in order. None where that is not ours to say."""
        function, dispatch = self.operand.function_hooks, self.operand.dispatch_hooks
        if self.executor != executors.EAGER or function is dispatch is None:
            return None
        hooks = []
        if self.call.reaches != "nothing":
            hooks += [cls.__torch_function__ for cls in function or ()]
        if self.call.reaches == "dispatcher":
            hooks += [cls.__torch_dispatch__ for cls in dispatch or ()]
        return hooks

    @property
    def skip_reason(self) -> str | None:
        """Why it cannot run here. Asking may initialise CUDA.

        Nothing is tried to find out, so that a case which breaks is failed and never skipped.
        """
        return (
            self.unsupported
            or devices.why_absent(self.device)
            or executors.why_absent(self.executor, self.device)
            or (self.library and _why_absent(self.library))
            or None
        )

    def _id_on(self, operand: str) -> str:
        executor = [self.executor] * (self.executor != executors.EAGER)
        return "/".join([self.call.name, operand, self.device, *executor])


def _why_absent(library: str) -> str | None:
    return None if importlib.util.find_spec(library) else f"{library} is not installed"
