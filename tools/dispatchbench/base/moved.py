"""Import paths of earlier releases, which lead to the modules' present places."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    f"dispatchbench.{old}": f"dispatchbench.{new}"
    for old, new in {
        "any_comparison": "comparison.engine",
        "asv_plugin.preflight": "asv_plugin.discovery",
        "commands.progress_bar": "render.progress",
        "comparison.counts": "instruments.callgrind.rule",
        "comparison.pairs": "instruments.timing.rule",
        "comparison.sequential": "stats.sequential",
        "comparison.statistics": "stats.statistics",
        "comparison.units": "stats.units",
        "comparison.verdict": "stats.verdict",
        "measure.lanes": "instruments.timing.lanes",
        "measure.schedule": "instruments.timing.schedule",
        "measure.turns": "instruments.timing.turns",
        "measure.valgrind": "instruments.callgrind.valgrind",
    }.items()
}


class MovedModules:
    """An import hook. An old path gives the very module that the new one does."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
