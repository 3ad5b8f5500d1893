"""One scan from start to end, and what it found as JSON for ``results/scans.py``."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from . import patterns, torch_patterns
from .census import type_name
from .codes import DISPATCH
from .patterns import Match
from .samples import Samples
from .tracer import Tracer
from .windows import Windows


class Probe:
    def __init__(self, benchmark: bool, with_torch_patterns: bool) -> None:
        self._samples = Samples() if benchmark else None
        self._windows = Windows(with_torch_patterns)
        self._tracer = Tracer(self._samples, self._windows)
        self._whole = True

    def start(self, frame: FrameType) -> None:
        """``frame`` is the workload's, or calls it."""
        self._modes_before = _modes_on() if "torch" in sys.modules else []
        self._tracer.start(frame)

    def stop(self) -> None:
        self._whole = self._tracer.stop()

    def findings(self, say: Callable[[str], None], benchmark: bool = True) -> dict[str, Any]:
        """``benchmark`` can call off one that was asked for at the start."""
        samples = self._samples if benchmark else None
        census, torch = self._tracer.census, sys.modules.get("torch")
        entries = census.entries()
        matches: list[Match] = []
        problems: list[str] = []
        on_cuda = False
        # If its import failed, torch is not among the modules.
        if torch:
            on_cuda = torch.cuda.is_initialized()
            # A mode whose block is around the scan's own has not been left on.
            before = set(map(id, self._modes_before))
            on = {type_name(type(mode)) for mode in _modes_on() if id(mode) not in before}
            with _modes_off():
                matches += patterns.match(entries, census.pytree_calls(), on)
                if samples:
                    self._benchmark(samples, matches, say)
                if recordings := self._windows.recordings:
                    matches += torch_patterns.match(recordings, bool(samples), problems)
        dispatches = any(site.handler.hook == DISPATCH for site in entries)
        return {
            "torch_version": torch and str(torch.__version__),
            "sites": [
                [*site.handler[:3], site.operation, site.file, site.line, count]
                for site, count in entries.items()
            ],
            "matches": [match.to_json() for match in matches],
            "benchmarked": bool(samples),
            "whole": self._whole,
            "on_cuda": on_cuda,
            "backward_unseen": on_cuda and census.ran_backward and dispatches,
            "profiler_ended_by": self._windows.ended_by,
            "matcher_problems": problems,
        }

    def _benchmark(
        self, samples: Samples, matches: list[Match], say: Callable[[str], None]
    ) -> None:
        from . import replay

        for match in matches:
            say(f"Timing the slow and the fixed form of {match.id}, for {replay.SECONDS:g} s")
            try:
                assert match.handler
                sample = samples.by_handler[match.handler]
                replay.benchmark(match, sample, self._tracer.census.ran_backward)
            except Exception as error:
                match.failure = f"{type(error).__name__}: {error}"
            except KeyboardInterrupt:
                # The census has taken a whole run of the workload, and must not go with it.
                match.failure = "it was interrupted"
                return


def _modes_on() -> list[object]:
    from torch.overrides import _get_current_function_mode_stack
    from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

    return [*_get_current_function_mode_stack(), *_get_current_dispatch_mode_stack()]


@contextlib.contextmanager
def _modes_off() -> Iterator[None]:
    from torch import overrides
    from torch.utils import _python_dispatch

    with contextlib.ExitStack() as stack:
        for _ in overrides._get_current_function_mode_stack():
            stack.enter_context(overrides._pop_mode_temporarily())
        stack.enter_context(_python_dispatch._disable_current_modes())
        yield
