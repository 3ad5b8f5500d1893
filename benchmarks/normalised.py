"""What asv sees: one benchmark a case, named ``normalised.track_CASE``.

They are ``track_`` benchmarks because asv's own timer cannot put reference work between blocks. One
round gives one sample: a process has a bias of its own, and asv takes samples to be independent.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from typing import Any

from . import drift
from .case import Case
from .executors import EAGER
from .own_cases import all_cases
from .preparation import prepare

# asv compares only results of one version. Raise this when a change to the loop, the reference work
# or an operand moves the values.
METHOD = 1
# For `asv run`. Rounds of identical code differ by up to 3%, and the median of 12 is good to 1%.
ROUNDS = 12

# The median of these is good to about 1%, which is well under the difference between processes.
_BLOCKS = 24
_QUICK_BLOCKS = 3
# A first compile by inductor can take most of asv's usual minute.
_COMPILING_TIMEOUT_S = 300


def _measure(case: Case) -> float | dict[str, Any]:
    if reason := case.skip_reason:
        _tell_plugin(skipped=reason)
        return math.nan
    try:
        blocks = _QUICK_BLOCKS if os.environ.get("DISPATCHBENCH_QUICK") == "1" else _BLOCKS
        measured = drift.measure_round(case, prepare(case), blocks)
    except Exception as error:
        _tell_plugin(failed=getattr(error, "told", None) or f"{type(error).__name__}: {error}")
        raise
    # Only `asv profile` comes without a calibration, and it discards the value.
    stored = os.environ.get("DISPATCHBENCH_CALIBRATION")
    reference_ns = (json.loads(stored) if stored else drift.calibrate(10))[measured.reference]
    _tell_plugin(**vars(measured), reference_ns=reference_ns)
    return {"samples": [measured.ratio * reference_ns * 1e-9], "number": 1}


def _tell_plugin(**facts: object) -> None:
    """asv keeps only the value, so the plugin reads the rest from the benchmark's output."""
    print(f"\ndispatchbench: {json.dumps(facts)}", flush=True)


def _version(case: Case) -> str:
    parts = (case.expression, case.call.setup, case.source_digest)
    return f"{METHOD}: {' # '.join(filter(None, parts))}"


def _benchmark(case: Case) -> Callable[[], object]:
    def track() -> object:
        return _measure(case)

    track.__name__ = f"track_{case.id}"
    vars(track).update(
        unit="seconds",
        rounds=ROUNDS,
        version=_version(case),
        pretty_name=f"{case.id} (normalised)",
        pretty_source=case.expression,
    )
    if case.executor != EAGER:
        vars(track).update(timeout=_COMPILING_TIMEOUT_S)
    return track


globals().update({track.__name__: track for track in map(_benchmark, all_cases().values())})
