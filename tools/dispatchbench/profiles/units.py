"""Bringing profiles into one unit, or refusing those that have none in common."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..base.errors import InputError
from ..base.text import code
from .model import SECONDS_IN, Reading

_FOR_SAMPLES = "milliseconds"


def in_one_unit(readings: Sequence[Reading]) -> list[Reading]:
    """Samples that were taken at one rate stay samples. Otherwise all must be times."""
    seconds = list(map(_seconds, readings))
    units = {reading.weights_in for reading in readings}
    periods = [r.seconds / r.profile.total for r in readings if r.seconds]
    if len(units) == 1 and all(math.isclose(each, periods[0], rel_tol=1e-3) for each in periods):
        return list(readings)
    if None in seconds:
        listed = ", ".join(f"{code(r.source)} in {code(r.weights_in)}" for r in readings)
        problem = (
            "units cannot be compared"
            if len(units) > 1
            else "sampling rates differ, or are unknown"
        )
        raise InputError(
            f"The files' {problem}: {listed}. Pass `--normalize` to compare their shares, or give "
            "each side's time with `--base-ns` and `--head-ns`."
        )
    unit = min(units & SECONDS_IN.keys(), key=SECONDS_IN.__getitem__, default=_FOR_SAMPLES)
    return [
        replace(reading.scaled_to((total or 0) / SECONDS_IN[unit]), weights_in=unit, seconds=None)
        for reading, total in zip(readings, seconds, strict=True)
    ]


def _seconds(reading: Reading) -> float | None:
    unit = SECONDS_IN.get(reading.weights_in)
    return reading.profile.total * unit if unit else reading.seconds
