"""Running one scan, and returning its findings as JSON for ``workload/advice.py``."""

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

_INTERRUPTED = "it was interrupted"


class Probe:
    def __init__(self, benchmark: bool, with_torch_patterns: bool, share: bool) -> None:
        """With ``share``, a benchmark also times every handler, for the share of dispatch."""
        self._samples, self._share = Samples(share) if benchmark else None, share
        self._windows = Windows(with_torch_patterns)
        self._tracer = Tracer(self._samples, self._windows)
        self._complete = True

    def start(self, frame: FrameType) -> None:
        """Start tracing. ``frame`` is the workload's frame, or one that calls the workload."""
        self._modes_before = _modes_on() if "torch" in sys.modules else []
        self._tracer.start(frame)

    def stop(self) -> None:
        self._complete = self._tracer.stop()

    def findings(self, log: Callable[[str], None], benchmark: bool = True) -> dict[str, Any]:
        """Return the findings. ``benchmark=False`` cancels a benchmark requested at the start."""
        samples = self._samples if benchmark else None
        census, torch = self._tracer.census, sys.modules.get("torch")
        calls = census.handler_calls()
        matches: list[Match] = []
        problems: list[str] = []
        costs: list[dict[str, Any]] = []
        on_cuda = False
        # torch is missing from `sys.modules` if the workload did not import it successfully.
        if torch:
            on_cuda = torch.cuda.is_initialized()
            # A mode that was already on when the scan started does not count as left on.
            before = set(map(id, self._modes_before))
            on = {type_name(type(mode)) for mode in _modes_on() if id(mode) not in before}
            with _modes_off():
                matches += patterns.match(calls, census.pytree_calls(), on)
                if samples:
                    self._replay(samples, matches, log)
                if samples and self._share and not any(m.failure == _INTERRUPTED for m in matches):
                    from .handler_costs import estimate

                    with contextlib.suppress(KeyboardInterrupt):
                        costs = estimate(calls, samples, matches, census.ran_backward, log)
                if recordings := self._windows.recordings:
                    matches += torch_patterns.match(recordings, bool(samples), problems)
        dispatches = any(site.handler.hook == DISPATCH for site in calls)
        return {
            "torch_version": torch and str(torch.__version__),
            "sites": [
                [*site.handler[:3], site.operation, site.file, site.line, count]
                for site, count in calls.items()
            ],
            "matches": [match.to_json() for match in matches],
            "handler_costs": costs,
            "entry_points": {name: sorted(at) for name, at in census.entry_points.by_type.items()},
            "benchmarked": bool(samples),
            "whole": self._complete,
            "on_cuda": on_cuda,
            "backward_unseen": on_cuda and census.ran_backward and dispatches,
            "profiler_ended_by": self._windows.ended_by,
            "matcher_problems": problems,
        }

    def _replay(self, samples: Samples, matches: list[Match], log: Callable[[str], None]) -> None:
        from . import replay

        for match in matches:
            log(f"Timing the slow and the fixed form of {match.id}, for {replay.SECONDS:g} s")
            try:
                assert match.handler
                sample = samples.by_handler[match.handler]
                replay.benchmark(match, sample, self._tracer.census.ran_backward)
            except Exception as error:
                match.failure = f"{type(error).__name__}: {error}"
            except KeyboardInterrupt:
                # The counts took a full run of the workload, so keep them.
                match.failure = _INTERRUPTED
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
