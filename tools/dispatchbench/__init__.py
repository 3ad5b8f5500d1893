"""Measure PyTorch's dispatch overhead, and find what changed it.

Apart from ``measured``, ``suite`` and the probe of `scan`, this runs in the controlling process,
which never imports torch.
"""

import importlib

# Importing `typing` would double the time in which the command cannot yet handle Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import CaseResult, Result, compare
    from .base.errors import CaseError, Error, InputError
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
    ".api": ("CaseResult", "Result", "compare"),
    ".workload.context_manager": ("scan",),
}


def __getattr__(name: str) -> object:
    """Import each public name on first use, so that the commands start faster."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
