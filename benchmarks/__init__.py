"""The asv suite: the catalog of cases. It is installed as ``dispatchbench.suite``.

The suite runs in the measured process, so it imports only the standard library and torch. asv may
fork after importing it, so nothing here may touch CUDA at import.
"""

import importlib
import os
import pkgutil
import runpy
import sys


def _share_the_installed_modules() -> None:
    """asv imports this folder, or a copy, under the folder's name. No module may load twice."""
    if bootstrap := os.environ.get("DISPATCHBENCH_BOOTSTRAP"):
        runpy.run_path(bootstrap)
    for _, name, _ in pkgutil.iter_modules(importlib.import_module("dispatchbench.suite").__path__):
        # asv names a benchmark after its module, so its entry belongs to this folder.
        if name != "normalised":
            module = importlib.import_module(f"dispatchbench.suite.{name}")
            sys.modules[f"{__name__}.{name}"] = module


if __name__ != "dispatchbench.suite":
    _share_the_installed_modules()
