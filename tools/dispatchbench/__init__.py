"""Measure PyTorch's dispatch overhead, and find what changed it.

Apart from ``child`` and ``suite``, this runs in the controlling process, which never imports torch.
"""

import importlib
import sys

from .base.moved import MovedModules

# Importing `typing` would double the time in which the command cannot yet handle Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .base.errors import CaseError, Error, InputError
    from .comparison.api import CaseResult, Result, compare
    from .workload.context_manager import scan

__version__ = "0.1.0"
__all__ = [
    "CaseError",
    "CaseResult",
    "Error",
    "InputError",
    "Result",
    "__version__",
    "compare",
    "scan",
]
_MODULES = {
    ".base.errors": ("CaseError", "Error", "InputError"),
    ".comparison.api": ("CaseResult", "Result", "compare"),
    ".workload.context_manager": ("scan",),
}

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> object:
    """Import each public name on first use, so that the commands start faster."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
