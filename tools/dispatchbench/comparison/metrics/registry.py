"""The instruments that `--instrument` offers. A new instrument adds one line here."""

import pkgutil
from typing import TYPE_CHECKING

# `diff` imports this module, and must not wait for NumPy to load.
if TYPE_CHECKING:
    from .cost import Instrument

INSTRUMENTS = {
    "time": "dispatchbench.comparison.metrics.timing:Timing",
    "instructions": "dispatchbench.comparison.metrics.counting:Instructions",
}


def instrument_class(name: str) -> "type[Instrument]":
    found: type[Instrument] = pkgutil.resolve_name(INSTRUMENTS[name])
    return found
