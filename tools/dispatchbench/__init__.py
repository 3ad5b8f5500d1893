"""Measure PyTorch's dispatch overhead, and find what changed it.

All but ``measured`` and ``suite`` runs in the controlling process, which never imports torch.
"""

__version__ = "0.1.0"
