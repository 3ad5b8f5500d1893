"""The benchmarks that asv discovers: one for each case, named ``normalised.track_CASE``.

The cases of a size sweep are one benchmark, whose parameter is the size.

They are ``track_`` benchmarks because asv's timer cannot run a reference workload between blocks. A
round gives one sample, because each process has its own bias and asv assumes independent samples.
"""

import gc
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from . import drift
from .case import Case
from .executors import EAGER
from .own_cases import all_cases
from .preparation import prepare
from .statements import StatementCase

# asv compares only results with the same version. Raise this when a change to the loop, a reference
# workload or an operand changes the measured values.
METHOD = 1
# `asv run` uses this. Rounds of identical code differ by up to 3%; a median of 12 is good to 1%.
ROUNDS = 12

# The median of this many blocks is good to about 1%, well under the difference between processes.
_BLOCKS = 24
_QUICK_BLOCKS = 3
# Inductor's first compile, or a statement's setup, can take most of asv's minute.
_COMPILING_TIMEOUT_S = 300


def _measure(case: Case) -> float | dict[str, Any]:
    if reason := case.skip_reason:
        _report(skipped=reason)
        return math.nan
    try:
        blocks = _QUICK_BLOCKS if os.environ.get("DISPATCHBENCH_QUICK") == "1" else _BLOCKS
        loop = prepare(case)
        # The worker turns the collector off for imports, but its work is part of a call's time.
        gc.freeze()
        gc.enable()
        measured = drift.measure_round(case, loop, blocks)
    except Exception as error:
        _report(failed=getattr(error, "user_message", None) or f"{type(error).__name__}: {error}")
        raise
    # Only `asv profile` runs without a calibration, and it discards the value.
    stored = os.environ.get("DISPATCHBENCH_CALIBRATION")
    reference_ns = (json.loads(stored) if stored else drift.calibrate(10))[measured.reference]
    _report(**vars(measured), reference_ns=reference_ns)
    return {"samples": [measured.ratio * reference_ns * 1e-9], "number": 1}


def _report(**details: object) -> None:
    """Print details for the plugin to read, because asv keeps only the benchmark's value."""
    print(f"\ndispatchbench: {json.dumps(details)}", flush=True)


def _benchmark(by_size: dict[int | None, Case]) -> Callable[..., object]:
    def track(size: int | None = None) -> object:
        return _measure(by_size[size])

    case = next(iter(by_size.values()))
    track.__name__ = f"track_{case.sweep_id}"
    if case.size is not None:
        vars(track).update(params=[list(by_size)], param_names=["size"])
    parts = (case.expression, case.call.setup, case.source_digest)
    vars(track).update(
        unit="seconds",
        rounds=ROUNDS,
        version=f"{METHOD}: {' # '.join(filter(None, parts))}",
        pretty_name=f"{case.sweep_id} (normalized)",
        pretty_source=case.expression,
    )
    if case.executor != EAGER or isinstance(case, StatementCase):
        vars(track).update(timeout=_COMPILING_TIMEOUT_S)
    return track


def _benchmarks() -> dict[str, Callable[..., object]]:
    grouped: dict[str, dict[int | None, Case]] = defaultdict(dict)
    for case in all_cases().values():
        grouped[case.sweep_id][case.size] = case
    return {track.__name__: track for track in map(_benchmark, grouped.values())}


globals().update(_benchmarks())
