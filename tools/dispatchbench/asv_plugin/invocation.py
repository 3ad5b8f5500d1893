"""What the plugin knows during one asv command.

asv repeatedly creates repository and environment objects from its configuration alone, so those
objects get this state from ``current``.
"""

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..changes.selection import Choice
from ..targets.preparer import Preparer
from ..targets.resolve import Resolver, Target
from ..targets.side import Side


@dataclass
class Invocation:
    resolver: Resolver
    results_dir: Path
    quick: bool
    choice: Choice
    flags: list[str]
    """The flags that are needed to repeat the command."""
    just_discover: bool = False
    pair: tuple[Target, Target] | None = None
    """The base and the head of `asv continuous`."""
    nothing_runs: bool = False
    """Whether every chosen benchmark is a case that this machine must skip."""
    only: list[str] | None = None
    """The benchmarks that `asv continuous` leaves to asv, while asv runs them."""
    unmatched: list[str] = field(default_factory=list)
    """The filters of `asv continuous` that match nothing yet, but may match a test's case."""
    discovered: tuple[list[Any], list[str], list[str]] | None = None
    """Every benchmark, the chosen cases' ids, and the patterns for the other benchmarks."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    named: dict[str, Target] = field(default_factory=dict)
    """The targets that the user named, by id."""

    @cached_property
    def preparer(self) -> Preparer:
        return Preparer(self.resolver, self.choice.types if self.pair else None)

    def remember(self, target: Target) -> str:
        self.named.setdefault(target.id, target)
        return target.id

    def target(self, target_id: str) -> Target:
        """Look up a target. One that the user did not name came from a range, so it is a commit."""
        return self.named.get(target_id) or Target(target_id[:12], target_id, "commit")

    def side(self, target_id: str) -> Side:
        return self.preparer.side(self.target(target_id))

    def installed_side(self) -> Side:
        return self.side(self.remember(self.resolver.installed()))


_current: Invocation | None = None


def begin(invocation: Invocation) -> None:
    global _current
    _current = invocation


def current() -> Invocation:
    assert _current is not None, "asv reached the plugin outside a command"
    return _current
