"""Lets asv compare commits of PyTorch without building them. ``asv.conf.json`` loads it with

    "plugins": [".dispatchbench.asv_plugin"], "environment_type": "dispatchbench"

asv finds the environment and the repositories by subclassing. It has no hooks for the rest, so
``hooks`` wraps a few of its functions, and ``pyproject.toml`` bounds its version.
"""

from . import environment, hooks, repo

__all__ = ["environment", "repo", "setup"]


def setup() -> None:
    """asv calls this when it loads the plugin."""
    hooks.install()
