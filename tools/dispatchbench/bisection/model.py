"""What a bisection found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..base import notices
from ..base.errors import Exit
from ..base.notices import Notice
from ..comparison.model import Comparison
from ..store import comparison_json
from .search import Level


@dataclass(frozen=True)
class Step:
    commit: str
    level: Level | None
    """The change from the first commit of the range."""
    skipped: str | None = None
    """Why the commit could not be measured."""
    fails: bool | None = None
    """In the search for a failure, whether the case fails here. The step then has no level."""

    @property
    def state(self) -> str:
        if self.fails is not None:
            return "fails" if self.fails else "works"
        return f"{self.level.share:+.1%}" if self.level else "-"


@dataclass(frozen=True)
class Bisection:
    candidates: Sequence[str]
    """Oldest first. Empty if nothing moved between the two ends."""
    subjects: dict[str, str]
    notices: Sequence[Notice]
    case: str | None = None
    label: str | None = None
    steps: Sequence[Step] = ()
    """The commits that were tried, oldest first, and then the last commit of the range."""
    comparison: Comparison | None = None
    """The check of the answer on fresh pairs, or the comparison of two ends that do not differ."""
    confirmed: bool = False
    interrupted: bool = False
    others: Sequence[Step] = ()
    """More commits at which the case moved, each with its change from the commit before it."""

    @property
    def commit(self) -> str | None:
        return self.candidates[0] if self.confirmed and len(self.candidates) == 1 else None

    @property
    def status(self) -> Exit:
        if self.interrupted:
            return Exit.INTERRUPTED
        return Exit.OK if self.commit else Exit.UNPROVEN

    def to_json(self) -> dict[str, Any]:
        return {
            "commit": self.commit,
            "candidates": list(self.candidates),
            **notices.to_json(self.notices),
            "case": self.case,
            "other_commits": [
                {"commit": s.commit, "level": s.level and asdict(s.level)} for s in self.others
            ],
            "steps": list(map(asdict, self.steps)),
            "comparison": self.comparison and comparison_json.to_json(self.comparison),
        }
