"""The ``dispatchbench.scan`` context manager, which runs entirely in the workload's process."""

from __future__ import annotations

import json
import sys
import time
import traceback
from collections.abc import Callable
from types import ModuleType, TracebackType
from typing import Any, Literal, TextIO

from ..base.discovery import modules_in
from ..base.errors import InputError
from ..base.text import code, count, some
from ..render import formats
from ..render.progress import progress
from .advice import RERUNS, can_gain, no_speedup, scan_of
from .model import Scan
from .probe.probe import Probe
from .report import scan_report

Format = Literal["text", "markdown", "json"]


class scan:
    """Scan a ``with`` block. When it ends, print the report to ``file`` (by default, stderr).

    ``benchmark`` estimates what each fix would save. To estimate the speedup and the share of
    dispatch too, pass ``rerun``, a function that repeats the block's work.
    With ``format=None`` nothing is printed.
    """

    def __init__(
        self,
        *,
        benchmark: bool = False,
        rerun: Callable[[], object] | None = None,
        torch_patterns: bool = True,
        format: Format | None = "text",
        file: TextIO | None = None,
    ) -> None:
        if format is not None:
            _format(format)
        if rerun is not None and not (benchmark and callable(rerun)):
            raise InputError("`rerun` must be a function, and needs `benchmark=True`.")
        self._benchmark, self._rerun, self._torch_patterns = benchmark, rerun, torch_patterns
        self._format, self._file = format, file
        self._scan: Scan | None = None

    def __enter__(self) -> scan:
        if hasattr(sys.gettrace(), "is_dispatchbench"):
            raise InputError("A scan is already running. Use one `scan` at a time.")
        self._scan = None
        self._probe = Probe(self._benchmark, self._torch_patterns, share=self._rerun is not None)
        self._probe.start(sys._getframe(1))
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        self._probe.stop()
        found = self._probe.findings(progress, benchmark=not isinstance(error, KeyboardInterrupt))
        del self._probe
        failed = error and not (isinstance(error, SystemExit) and error.code in (0, None))
        text = "".join(traceback.format_exception(error)) if failed else None
        times: list[float] = []
        cause = can_gain(found) and ("the block did not finish" if error else self._time(times))
        notices = [no_speedup(cause)] if cause else []
        self._scan = scan_of(found, [], text, [] if cause else times, notices)
        if self._format:
            (self._file or sys.stderr).write(self.report(self._format))

    def report(self, format: Format = "text") -> str:
        """Return the report, as ``dispatchbench scan`` would print it."""
        chosen = _format(format)
        if self._scan is None:
            raise InputError("There is no report until the `with` block has ended.")
        return str(chosen.render(scan_report(self._scan), self._scan.to_json()))

    def to_json(self) -> dict[str, Any]:
        return dict(json.loads(self.report("json")))

    def _time(self, times: list[float]) -> str | None:
        """Append each rerun's time to ``times``. Return the reason if the times are unusable."""
        if self._rerun is None:
            return "no `rerun` function was given"
        progress(f"Calling `rerun` {count(RERUNS, 'time')}, to time the work without the scan")
        for _ in range(RERUNS):
            start = time.perf_counter()
            try:
                self._rerun()
            except Exception as error:
                return f"`rerun` raised {code(repr(error))}"
            times.append(time.perf_counter() - start)
        return None


def _format(name: str) -> ModuleType:
    if name not in (known := modules_in(formats)):
        raise InputError(f"{code(name)} is not a format. Use one of {some(list(known), 10)}.")
    return known[name]
