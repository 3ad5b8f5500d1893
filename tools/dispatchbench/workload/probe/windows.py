"""Choosing the windows: the few short stretches of the workload that torch's profiler records.

The profiler keeps every call that it sees, so it cannot stay on. The counts and estimates of
torch's own patterns therefore cover only the windows.
"""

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

# A window lasts this many lines of Python: about two training steps of a two-layer transformer.
LINES = 15_000
# An import could fill a window many times over, so after this many lines the window pauses for it.
_IMPORT_LINES = 1500

# No window can follow one that closed inside an operation, so closing waits up to this many lines.
_GRACE_LINES = 3000
_IN_OPERATION = ("__torch_dispatch__", "_engine_run_backward", "backend_impl")

_MODULE_CALL = ("torch.nn.modules.module", "_wrapped_call_impl")
_OPTIMIZER_STEP = ("torch.optim.optimizer", "_optimizer_step_code")
_NEW_LOADER, _LOADING = (("torch.utils.data.dataloader", n) for n in ("__init__", "__iter__"))
# From Python 3.12, a profiler that starts at a call sees that call only if it replaces another
# profile function. A loader may be iterated just once, so this cheap one is installed until then.
_PLACEHOLDER: Any = slice
# Setup code can use up the first window, so the first call of each of these opens another.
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
        """What ended the profiling early: a conflict with the workload, or a profiler error."""
        self.step: Callable[[FrameType, str, object], Any] | None = None
        """While a window is open, the trace function for every frame."""
        self._ended = not wanted
        self._lines_left = LINES
        self._milestones = set(_MILESTONES)
        self._import_limit: int | None = None
        """During an import, the value of ``_lines_left`` at which the window closes."""
        self._regions: set[int] = set()
        """The `record_function` blocks that began in the last window, and have not ended."""
        self._inside_operation = self._closing = self._has_loader = False
        self._thread = threading.get_ident()
        reference = weakref.ref(self)

        def before_fork() -> None:
            # The child would go on recording, and nothing would stop it.
            if windows := reference():
                windows._close()

        def in_child() -> None:
            if windows := reference():
                windows._ended, windows.step = True, None

        os.register_at_fork(before=before_fork, after_in_child=in_child)

    def action(self, module: str, name: str) -> Callable[[FrameType, Code], Any] | None:
        """Return the callback to run at each call of the named function, if it needs one."""
        if self._ended:
            return None
        if name == "_find_and_load" and module.endswith(("importlib._bootstrap", "_importlib")):
            return self._import
        if (module, name) == _NEW_LOADER:
            self._has_loader = True
            self._set_placeholder()
        if (module, name) in _REGION:
            return self._region
        return self._milestone if (module, name) in (*_MILESTONES, _OPTIMIZER_STEP) else None

    def open(self, frame: FrameType | None) -> None:
        """Open a window, unless an operation or region from the last window is still open."""
        # If one of those ended under a new profiler, torch would write to freed memory.
        torch: Any = sys.modules.get("torch")
        ready = torch and not getattr(torch.__spec__, "_initializing", False) and self._on_thread()
        if self.step or self._ended or self._regions or self._lines_left <= 0 or not ready:
            return
        if self._closing:
            # Stopping the profiler before a fork is itself traced, and its imports lead here.
            return
        if self._inside_operation:
            self.end("a profiling window that ended inside an operation")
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
        """Stop profiling for good. Only the thread that started the profiler can do so."""
        if not self._ended and self._on_thread():
            self._ended, self.ended_by = True, cause
            self._close()
            if sys.getprofile() is _PLACEHOLDER:
                sys.setprofile(None)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Keep the profiler's exceptions from reaching the workload."""
        try:
            yield
        except Exception as error:
            self._ended, self.ended_by = True, f"a profiler error ({type(error).__name__})"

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
        self._set_placeholder()

    def _set_placeholder(self) -> None:
        waiting = self._has_loader and _LOADING in self._milestones and not self._ended
        if waiting and self._on_thread() and sys.getprofile() is None:
            sys.setprofile(_PLACEHOLDER)

    def _step(self, frame: FrameType, event: str, argument: object) -> None:
        self._lines_left -= 1
        if self.step and self.recordings:
            self.recordings[-1].keep(frame)
        overdue = max(self._import_limit or 0, 0) - self._lines_left
        if overdue >= _GRACE_LINES or (overdue >= 0 and not _in_operation(frame)):
            self._close()
        if not (self.step and self._on_thread()):
            frame.f_trace = None

    def _import(self, frame: FrameType, code: Code) -> Any:
        if self._ended or self._import_limit is not None or not self._on_thread():
            return None
        self._import_limit = self._lines_left - _IMPORT_LINES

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
        # The profiler is about to read each parameter's gradient, which must not call a handler.
        hooks_off = sys.modules["torch"]._C.DisableTorchFunction()
        hooks_off.__enter__()

        def first_line(frame: FrameType, event: str, argument: object) -> None:
            hooks_off.__exit__(None, None, None)
            frame.f_trace = self.step

        return first_line


def _in_operation(frame: FrameType) -> bool:
    """Guess whether a torch operation is running. ``Recording.stop`` finds out for certain."""
    return any(each.f_code.co_name in _IN_OPERATION for each in stack(frame))
