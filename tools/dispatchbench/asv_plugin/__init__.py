"""The plugin that lets asv compare commits without building them. ``asv.conf.json`` loads it with

    "plugins": [".dispatchbench.asv_plugin"], "environment_type": "dispatchbench"

asv finds our environment and repository classes because they subclass its own. It has no other
extension points, so ``hooks`` wraps some of its functions and ``pyproject.toml`` caps its version.
"""

from ..base.signals import quiet_interrupts, uninterrupted

# asv prints a traceback for Ctrl-C, and importing the plugin takes a noticeable time.
quiet_interrupts()
with uninterrupted():
    from . import environment, hooks, repo

__all__ = ["environment", "repo", "setup"]


def setup() -> None:
    """Install the hooks. asv calls this when it loads the plugin."""
    hooks.install()
