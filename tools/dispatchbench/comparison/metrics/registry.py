"""Every metric, by name. A new one is a module, and one line here."""

import pkgutil
from typing import TYPE_CHECKING, Any

# `diff` imports this module, and must not wait for NumPy to load.
if TYPE_CHECKING:
    from ..options import Options
    from .cost import Cost
    from .inspection import Inspected

# The values of `--instrument`. Each is a ``Cost``.
COSTS = {
    "time": "dispatchbench.comparison.metrics.timing:Time",
    "instructions": "dispatchbench.comparison.metrics.counting:Instructions",
}
# Every comparison measures these beside its cost. Each is an ``Inspected``.
INSPECTED = {
    "first_call": "dispatchbench.comparison.metrics.cold_calls:FIRST_CALLS",
    "retained_bytes": "dispatchbench.comparison.metrics.cold_calls:RETAINED",
    "retained_gpu_bytes": "dispatchbench.comparison.metrics.cold_calls:RETAINED_ON_GPU",
    "cycle_objects": "dispatchbench.comparison.metrics.cold_calls:CYCLES",
    "results": "dispatchbench.comparison.metrics.results:RESULTS",
}


def cost_class(name: str) -> "type[Cost]":
    found: type[Cost] = pkgutil.resolve_name(COSTS[name])
    return found


def cost_for(options: "Options") -> "Cost":
    """This rejects bad flags, so call it before a build, which can take hours."""
    return cost_class(options.instrument)(options)


def inspected() -> "dict[str, Inspected[Any]]":
    return {name: pkgutil.resolve_name(place) for name, place in INSPECTED.items()}
