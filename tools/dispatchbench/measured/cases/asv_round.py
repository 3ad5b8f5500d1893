"""One round of a case, as the value of an asv benchmark."""

import gc
import json
import math
import os
from typing import Any

from ..errors import describe
from ..timing import drift
from .case import Case

# The median of this many blocks is good to about 1%, well under the difference between processes.
_BLOCKS, _QUICK_BLOCKS = 24, 3


def measure(case: Case) -> float | dict[str, Any]:
    if reason := case.skip_reason:
        _report(skipped=reason)
        return math.nan
    try:
        blocks = _QUICK_BLOCKS if os.environ.get("DISPATCHBENCH_QUICK") == "1" else _BLOCKS
        loop = case.prepare()
        # The worker turns the collector off for imports, but its work is part of a call's time.
        gc.freeze()
        gc.enable()
        measured = drift.measure_round(case.reference, loop, blocks)
    except Exception as error:
        _report(failed=describe(error))
        raise
    # Only `asv profile` runs without a calibration, and it discards the value.
    stored = os.environ.get("DISPATCHBENCH_CALIBRATION")
    reference_ns = (json.loads(stored) if stored else drift.calibrate(10))[measured.reference]
    _report(**vars(measured), reference_ns=reference_ns)
    return {"samples": [measured.ratio * reference_ns * 1e-9], "number": 1}


def _report(**details: object) -> None:
    """Print details for the plugin to read, because asv keeps only the benchmark's value."""
    print(f"\ndispatchbench: {json.dumps(details)}", flush=True)
