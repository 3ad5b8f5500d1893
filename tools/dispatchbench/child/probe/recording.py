"""One run of torch's profiler, which starts and stops in the middle of the workload's calls."""

from __future__ import annotations

import os
import sys
import time
import warnings
from types import CodeType, FrameType
from typing import Any

from .codes import stack

# At this level, the profiler's library does not log each start and stop.
_LOG_LEVEL = ("KINETO_LOG_LEVEL", "6")
_LAST = "dispatchbench: end"


class Recording:
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        quieten = _LOG_LEVEL[0] not in os.environ
        os.environ.setdefault(*_LOG_LEVEL)
        try:
            with warnings.catch_warnings(), self._torch._C.DisableTorchFunction():
                warnings.simplefilter("ignore")
                self.profile = self._torch.profiler.profile(
                    activities=[self._torch.profiler.ProfilerActivity.CPU],
                    with_stack=True,
                    record_shapes=True,
                )
                self.profile.start()
        finally:
            if quieten:
                del os.environ[_LOG_LEVEL[0]]
        self._start_ns = time.time_ns()
        self._codes: dict[int, CodeType] = {}
        for frame in stack(sys._getframe()):
            self.keep(frame)

    def keep(self, frame: FrameType) -> None:
        """The profile points into each function's name, and does not keep it alive."""
        self._codes[id(frame.f_code)] = frame.f_code

    def whole_path(self, file: str) -> str:
        """The profile has each path from an entry of ``sys.path`` on."""
        files = {code.co_filename for code in self._codes.values()}
        return min((each for each in files if each.endswith(file)), key=len, default=file)

    def saw_start(self, event: Any) -> bool:
        """A call that was running already has the wrong end, and so the wrong children."""
        return bool(event.start_time_ns > self._start_ns)

    def stop(self) -> int | None:
        """Returns how many of torch's operations and regions are still open, if it can tell."""
        try:
            with self._torch._C._profiler._RecordFunctionFast(_LAST):
                pass
        finally:
            self.profile.stop()
        events = self.profile.profiler.kineto_results.experimental_event_tree()
        waiting = [(event, 0) for event in events]
        while waiting:
            event, still_open = waiting.pop()
            is_operation = event.tag == self._torch._C._profiler._EventType.TorchOp
            if is_operation and event.name == _LAST:
                if still_open:
                    # torch will warn of each as it ends, in the middle of the workload.
                    warnings.filterwarnings("ignore", r".*csrc/profiler/collection\.cpp")
                return still_open
            waiting += [(child, still_open + is_operation) for child in event.children]
        return None
