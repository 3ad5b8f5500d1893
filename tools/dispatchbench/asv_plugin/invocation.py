"""What the plugin knows during one asv command.

asv builds its repository and environments many times over from the configuration alone, so they
find this through ``current``.
"""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from pathlib import Path

from ..notices import Notice
from ..selection import Choice
from ..targets.resolve import Resolver, Target
from ..targets.side import Side, prepare


@dataclass
class Invocation:
    resolver: Resolver
    results_dir: Path
    quick: bool
    choice: Choice
    flags: list[str]
    """Those that a repeat of the command would need."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    measured: bool = False
    notices: list[Notice] = field(default_factory=list)
    named: dict[str, Target] = field(default_factory=dict)
    """The targets that the user named, by id."""
    _sides: dict[str, Side] = field(default_factory=dict)

    def remember(self, target: Target) -> str:
        self.named.setdefault(target.id, target)
        return target.id

    def target(self, target_id: str) -> Target:
        """Whatever was not named came from a range, and is a commit."""
        return self.named.get(target_id) or Target(target_id[:12], target_id, "commit")

    def side(self, target_id: str) -> Side:
        side = self._sides.get(target_id)
        # In a very long run the cache may have dropped an overlay since its last turn.
        if side is None or not all(map(Path.exists, side.launcher.pinned.values())):
            side = self._sides[target_id] = prepare(self.resolver, self.target(target_id))
        for overlay in side.launcher.pinned.values():
            overlay.touch()
        return side

    def installed_side(self) -> Side:
        return self.side(self.remember(self.resolver.installed()))


_current: Invocation | None = None


def begin(invocation: Invocation) -> None:
    global _current
    _current = invocation


def current() -> Invocation:
    assert _current is not None, "asv reached the plugin outside a command"
    return _current
