"""One run of torch's profiler, which starts and stops in the middle of the workload's calls."""

import os
import sys
import time
import warnings
from types import CodeType, FrameType
from typing import Any

from .codes import stack

# At this level, the profiler's library does not log each start and stop.
_LOG_LEVEL = ("KINETO_LOG_LEVEL", "6")
_END_MARKER = "dispatchbench: end"


class Recording:
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        was_unset = _LOG_LEVEL[0] not in os.environ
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
            if was_unset:
                del os.environ[_LOG_LEVEL[0]]
        self._start_ns = time.time_ns()
        self._codes: dict[int, CodeType] = {}
        for frame in stack(sys._getframe()):
            self.keep(frame)

    def keep(self, frame: FrameType) -> None:
        """Keep the frame's code alive, because the profile holds a raw pointer to its name."""
        self._codes[id(frame.f_code)] = frame.f_code

    def full_path(self, file: str) -> str:
        """Expand a path from the profile, which is relative to an entry of ``sys.path``."""
        files = {code.co_filename for code in self._codes.values()}
        return min((each for each in files if each.endswith(file)), key=len, default=file)

    def saw_start(self, event: Any) -> bool:
        # A call that began before the recording has the wrong end time, and so the wrong children.
        return bool(event.start_time_ns > self._start_ns)

    def stop(self) -> int | None:
        """Stop, and return how many torch operations and regions are open, or None if unknown."""
        try:
            with self._torch._C._profiler._RecordFunctionFast(_END_MARKER):
                pass
        finally:
            self.profile.stop()
        events = self.profile.profiler.kineto_results.experimental_event_tree()
        pending = [(event, 0) for event in events]
        while pending:
            event, still_open = pending.pop()
            is_operation = event.tag == self._torch._C._profiler._EventType.TorchOp
            if is_operation and event.name == _END_MARKER:
                if still_open:
                    # torch would warn about each one as it ends, in the middle of the workload.
                    warnings.filterwarnings("ignore", r".*csrc/profiler/collection\.cpp")
                return still_open
            pending += [(child, still_open + is_operation) for child in event.children]
        return None
