"""A case: one call with one operand, device and executor."""

import importlib
import importlib.util
import os
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import torch

from ...suite.api import Call, Operand
from ..timing.loop import Loop
from . import devices, executors

C = TypeVar("C", bound="Case")
T = TypeVar("T")


@dataclass(frozen=True)
class Case(ABC):
    """A subclass says how its loop is built."""

    needs_trial: ClassVar[bool] = False
    """Whether nothing is known of its time, so that ``try_out`` must run before any timing."""
    is_in_program: ClassVar[bool] = False
    """Whether its loop and its result can be had only ``within`` it."""

    call: Call
    operand: Operand
    device: str
    executor: str = executors.EAGER
    default: bool = False
    library: str | None = None
    """The optional package that provides the operand."""
    unsupported: str | None = None
    """The reason, if the case cannot run on any machine."""
    source_digest: str | None = None
    """A hash of the user's code that defines the case, or None for a built-in case."""
    size: int | None = None
    """The number of items, if the case belongs to a size sweep."""
    call_ns: float | None = None
    """The rough time of a call, once the case has been tried."""

    @abstractmethod
    def cold_loop(self) -> Loop:
        """Return the loop of an eager case, without running its statement even once."""

    @abstractmethod
    def warm_loop(self) -> Loop:
        """Return the loop, ready to be timed. An error in the case or in its proof propagates."""

    @abstractmethod
    def renew(self, loop: Loop) -> None:
        """Give an eager case's loop new operands at new addresses, if the case can."""

    @abstractmethod
    def result(self, seed: int) -> Any:
        """Make one eager call, with this seed. The operands are always made with the seed 0."""

    @abstractmethod
    def locating_errors(self) -> AbstractContextManager[None]:
        """Add the user's own line to an error in the block, if there is one."""

    @property
    def group(self) -> Hashable:
        """The cases of a group share a slow preparation, such as collecting a file of tests."""
        return None

    def in_group(self, work: Callable[[], T]) -> T:
        """Do work on any cases of the group, and make its preparation only once."""
        return work()

    def within(self, work: Callable[[], T]) -> T:
        """Do the work in the state in which the case must be measured."""
        return work()

    def prepare(self) -> Loop:
        # A library under test can change torch's dispatch just by being imported.
        importlib.import_module(package_under_test())
        return self.warm_loop()

    @property
    def id(self) -> str:
        return self._id_on(self.operand.name)

    @property
    def plain_id(self) -> str:
        """The id of the same call on a plain Tensor, which is the baseline for overhead."""
        return self._id_on("tensor")

    @property
    def sweep_id(self) -> str:
        """The id without its size, which all the cases of a sweep share."""
        return self.id.replace(f"={self.size}/", "/")

    @property
    def synchronizes(self) -> bool:
        return self.device == "cuda" and self.call.synchronizes

    @property
    def expression(self) -> str:
        return (self.operand.name == "tensor" and self.call.plain) or self.call.expression

    @property
    def process(self) -> str:
        """The case's process group. Only cases in the same group may share a process."""
        # A compiler, a library or a cases file may patch torch, which must not affect other cases.
        if self.source_digest:
            return f"own {self.library or self.executor}"
        return self.executor if self.executor != executors.EAGER else self.library or self.executor

    @property
    def hooks(self) -> list[Any] | None:
        """The hooks that a call must enter, in order, or None if they are not specified."""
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
    def reference(self) -> str:
        """Its reference workload, chosen from the catalog alone so that both sides choose alike."""
        if self.hooks is None:
            return "wide"
        if not self.hooks:
            return "narrow"
        made = self.operand.returns or torch.Tensor
        makes_a_subclass = made is not torch.Tensor and issubclass(made, torch.Tensor)
        return "wide" if makes_a_subclass and self.call.reaches == "dispatcher" else "medium"

    @property
    def skip_reason(self) -> str | None:
        """The reason, if the case cannot run on this machine. Reading this may initialize CUDA."""
        # The case is not run to find out, so a broken case fails instead of being skipped.
        hooks = self.operand.function_hooks or ()
        reason = self.unsupported or devices.why_absent(self.device)
        reason = reason or executors.why_absent(self.executor, self.device, hooks)
        needs = filter(None, [self.library, *self.call.needs])
        return reason or next(filter(None, map(_why_missing, needs)), None)

    @property
    def lacks_route(self) -> bool:
        return any(map(_why_missing, self.call.needs))

    def _id_on(self, operand: str) -> str:
        executor = [self.executor] * (self.executor != executors.EAGER)
        call = self.call.name if self.size is None else f"{self.call.name}={self.size}"
        return "/".join([call, operand, self.device, *executor])


def by_id(cases: Iterable[C]) -> dict[str, C]:
    """Index the cases by id, with the CPU cases first and otherwise in the given order."""
    return {case.id: case for case in sorted(cases, key=lambda c: devices.DEVICES.index(c.device))}


def seed_generators(seed: int, device: str) -> None:
    # Seeding every device takes milliseconds, longer than the rest of preparing a case.
    (torch.default_generator.manual_seed if device == "cpu" else torch.manual_seed)(seed)
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)


def package_under_test() -> str:
    return os.environ.get("DISPATCHBENCH_PACKAGE") or "torch"


def _why_missing(name: str) -> str | None:
    package, *attributes = name.split(".")
    if package != "torch":
        return None if importlib.util.find_spec(package) else f"{package} is not installed"
    found: Any = torch
    for attribute in attributes:
        found = getattr(found, attribute, None)
    return f"this torch has no {name}" if found is None else None
