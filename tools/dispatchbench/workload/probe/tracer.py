"""Tracing every Python call, and passing the relevant ones to ``Census`` and ``Windows``.

The tracer only observes. Wrapping a handler would break identity checks, and a mode would turn off
torch's fast paths.
"""

import contextlib
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from . import clashes
from .census import Census
from .codes import PYTREE, Code, Codes, stack
from .samples import Samples
from .windows import Windows

_Action = Callable[[FrameType, Code], None]
_PYTREE_FUNCTIONS = ("tree_", "arg_tree_leaves")
# These do not walk a tree, or would be seen again at each leaf.
_NO_WALKS = ("tree_is_leaf", "tree_iter")


class Tracer:
    def __init__(self, samples: Samples | None, windows: Windows) -> None:
        self._codes = codes = Codes(self._learn)
        self.census = Census(codes, samples)
        self._windows = windows
        self._stopped = False
        self._compiling: Callable[[], object] | None = None
        known = codes.known

        def trace(frame: FrameType, event: str, argument: object) -> Any:
            try:
                code = known[id(frame.f_code)]
            except KeyError:
                if self._stopped:
                    # A thread's trace function can be removed only by that thread.
                    sys.settrace(None)
                    return None
                code = codes.of(frame)
            if code.action is None:
                return windows.step
            return code.action(frame, code) or windows.step

        trace.__dict__["is_dispatchbench"] = True
        self._trace = trace

    def start(self, frame: FrameType) -> None:
        self._previous = sys.gettrace(), threading.gettrace()
        threading.settrace(self._trace)
        for each in stack(frame):
            self._codes.of(each)
        if (torch := sys.modules.get("torch")) and (cause := clashes.made_already(torch)):
            self._windows.end(cause)
        self._windows.open(frame)
        sys.settrace(self._trace)

    def stop(self) -> bool:
        """Stop tracing. Return False if something replaced the trace function before the end."""
        complete = sys.gettrace() is self._trace
        sys.settrace(None)
        self._stopped = True
        self._codes.known.clear()
        self._windows.end()
        threading.settrace(self._previous[1])
        sys.settrace(self._previous[0])
        return complete

    def _learn(self, code: Code) -> None:
        name = code.code.co_name
        if cause := clashes.clash(code):
            self._windows.end(cause)
        if code.hook:
            code.action = self._unless_compiling(self.census.enter)
        elif code.module in PYTREE and name.startswith(_PYTREE_FUNCTIONS) and name not in _NO_WALKS:
            code.action = self._unless_compiling(self.census.enter_pytree)
        elif code.module == "torch.autograd" and name in ("backward", "grad"):
            self.census.ran_backward = True
        elif clashes.is_compiler(code):
            self._ignore_compilation()
        else:
            code.action = self._windows.action(code.module, name)

    def _ignore_compilation(self) -> None:
        """Stop counting during compilation, whose calls on fake tensors are not the workload's."""
        if self._compiling is None:
            self._compiling = sys.modules["torch._guards"].CompileContext.try_get
            _hide_from_compiler(self._trace.__code__)
            self._codes.known.clear()

    def _unless_compiling(self, action: _Action) -> _Action:
        if (compiling := self._compiling) is None:
            return action
        return lambda frame, code: None if compiling() else action(frame, code)


def _hide_from_compiler(code: CodeType) -> None:
    """Keep Dynamo out of this code and its callees. An older torch cannot, and only loses time."""
    with contextlib.suppress(AttributeError):
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
