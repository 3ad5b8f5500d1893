"""Choosing the few short stretches of the workload that torch's profiler records.

It keeps every call that it sees, so it cannot stay on.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .clashes import OWN_PROFILER
from .codes import Code, stack
from .recording import Recording

# Of Python. That is about two training steps of a two-layer transformer.
LINES = 15_000
# A library's import would fill a window many times over, so after this it waits for the import.
_LINES_OF_AN_IMPORT = 1500

# A window that closes inside an operation is the last, so it waits this long for the end of one.
_LINES_OF_GRACE = 3000
_IN_OPERATION = ("__torch_dispatch__", "_engine_run_backward", "backend_impl")

_MODULE_CALL = ("torch.nn.modules.module", "_wrapped_call_impl")
_OPTIMIZER_STEP = ("torch.optim.optimizer", "_optimizer_step_code")
_NEW_LOADER, _LOADING = (("torch.utils.data.dataloader", n) for n in ("__init__", "__iter__"))
# From Python 3.12, a profiler that starts at a call sees that call only if it replaces another.
# A loader may be iterated just once, so until then this cheap function holds the place.
_PLACEHOLDER: Any = slice
# Set-up can use up the first window, so the first call of each of these gets another.
_MILESTONES = (
    _MODULE_CALL,
    ("torch.optim.optimizer", "zero_grad"),
    ("torch.optim.optimizer", "wrapper"),
    _LOADING,
)
_REGION = ("torch.autograd.profiler", "__enter__"), ("torch.autograd.profiler", "__exit__")


class Windows:
    def __init__(self, wanted: bool) -> None:
        self.recordings: list[Recording] = []
        self.ended_by: str | None = None
        """What took the profiler's place, or what it raised."""
        self.step: Callable[[FrameType, str, object], Any] | None = None
        """While a window is open, the trace function for every frame."""
        self._over = not wanted
        self._lines_left = LINES
        self._milestones = set(_MILESTONES)
        self._import_limit: int | None = None
        """During an import, the lines left at which the window closes."""
        self._regions: set[int] = set()
        """The `record_function` blocks that began in the last window, and have not ended."""
        self._inside_operation = self._closing = self._has_loader = False
        self._thread = threading.get_ident()
        myself = weakref.ref(self)

        def before_fork() -> None:
            # The child would go on recording, and nothing would stop it.
            if windows := myself():
                windows._close()

        def in_child() -> None:
            if windows := myself():
                windows._over, windows.step = True, None

        os.register_at_fork(before=before_fork, after_in_child=in_child)

    def action(self, module: str, name: str) -> Callable[[FrameType, Code], Any] | None:
        """What to do at each call of this function."""
        if self._over:
            return None
        if name == "_find_and_load" and module.endswith(("importlib._bootstrap", "_importlib")):
            return self._import
        if (module, name) == _NEW_LOADER:
            self._has_loader = True
            self._hold_place()
        if (module, name) in _REGION:
            return self._region
        return self._milestone if (module, name) in (*_MILESTONES, _OPTIMIZER_STEP) else None

    def open(self, frame: FrameType | None) -> None:
        """Not while anything from the last window is still open.

        If that ended under another profiler, torch would write to freed memory.
        """
        torch: Any = sys.modules.get("torch")
        ready = torch and not getattr(torch.__spec__, "_initializing", False) and self._on_thread()
        if self.step or self._over or self._regions or self._lines_left <= 0 or not ready:
            return
        if self._closing:
            # Before a fork, the profiler's own stopping is traced, and it imports.
            return
        if self._inside_operation:
            self.end("a window that ended inside an operation")
            return
        if sys.getprofile() not in (None, _PLACEHOLDER) or torch.autograd._profiler_enabled():
            self.end(OWN_PROFILER)
            return
        with self._guarded():
            self.recordings.append(Recording())
            self.step = self._step
            for each in stack(frame):
                each.f_trace = each.f_trace or self.step

    def end(self, cause: str | None = None) -> None:
        """Only the thread that started the profiler can stop it."""
        if not self._over and self._on_thread():
            self._over, self.ended_by = True, cause
            self._close()
            if sys.getprofile() is _PLACEHOLDER:
                sys.setprofile(None)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Whatever the profiler raises, the workload must not see."""
        try:
            yield
        except Exception as error:
            self._over, self.ended_by = True, f"an error of the profiler's, {type(error).__name__}"

    def _on_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def _close(self) -> None:
        if not (self.step and self._on_thread()):
            return
        self.step, recording = None, self.recordings.pop()
        self._closing = True
        with self._guarded():
            still_open = recording.stop()
            self.recordings.append(recording)
            if still_open is None or still_open > len(self._regions):
                self._inside_operation = True
        self._closing = False
        self._hold_place()

    def _hold_place(self) -> None:
        waiting = self._has_loader and _LOADING in self._milestones and not self._over
        if waiting and self._on_thread() and sys.getprofile() is None:
            sys.setprofile(_PLACEHOLDER)

    def _step(self, frame: FrameType, event: str, argument: object) -> None:
        self._lines_left -= 1
        if self.step and self.recordings:
            self.recordings[-1].keep(frame)
        overdue = max(self._import_limit or 0, 0) - self._lines_left
        if overdue >= _LINES_OF_GRACE or (overdue >= 0 and not _in_operation(frame)):
            self._close()
        if not (self.step and self._on_thread()):
            frame.f_trace = None

    def _import(self, frame: FrameType, code: Code) -> Any:
        if self._over or self._import_limit is not None or not self._on_thread():
            return None
        self._import_limit = self._lines_left - _LINES_OF_AN_IMPORT

        def until_imported(frame: FrameType, event: str, argument: object) -> None:
            if event == "return":
                self._import_limit = None
                self.open(frame.f_back)

        return until_imported

    def _region(self, frame: FrameType, code: Code) -> Any:
        region = frame.f_locals.get("self")
        if not (hasattr(region, "run_callbacks_on_exit") and self._on_thread()):
            return None
        entering, key = code.code.co_name == "__enter__", id(region)

        def until_done(frame: FrameType, event: str, argument: object) -> None:
            if event != "return":
                return
            if entering and self.step:
                self._regions.add(key)
            elif not entering and key in self._regions:
                self._regions.remove(key)
                if self._import_limit is None:
                    self.open(frame.f_back)

        return until_done

    def _milestone(self, frame: FrameType, code: Code) -> Any:
        function = (code.module, code.code.co_name)
        if function in self._milestones and self._on_thread():
            self._milestones.remove(function)
            self._lines_left = LINES
            # The workload itself may be run by an import.
            self._import_limit = self._import_limit and 0
            self.open(frame.f_back)
        if not (self.step and function in (_MODULE_CALL, _OPTIMIZER_STEP)):
            return None
        # The profiler is about to read each parameter's gradient, which no handler should see.
        unseen = sys.modules["torch"]._C.DisableTorchFunction()
        unseen.__enter__()

        def first_line(frame: FrameType, event: str, argument: object) -> None:
            unseen.__exit__(None, None, None)
            frame.f_trace = self.step

        return first_line


def _in_operation(frame: FrameType) -> bool:
    """A guess. ``Recording.stop`` finds out afterwards."""
    return any(each.f_code.co_name in _IN_OPERATION for each in stack(frame))
