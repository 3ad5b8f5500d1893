"""Measure PyTorch's dispatch overhead, and find what changed it.

Apart from ``child`` and ``suite``, this runs in the controlling process, which never imports torch.
"""

import sys

from .base.moved import MovedModules

# Importing `typing` would double the time in which the command cannot yet handle Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .workload.context_manager import scan

__version__ = "0.1.0"
__all__ = ["__version__", "scan"]

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> object:
    """Import ``scan`` on first use, so that the commands start faster."""
    if name != "scan":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .workload.context_manager import scan

    return scan
