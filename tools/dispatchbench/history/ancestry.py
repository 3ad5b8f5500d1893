"""Putting measured commits in order."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass

from ..targets.git.checkout import Checkout


@dataclass(frozen=True)
class Commit:
    hash: str
    date_ms: float
    subject: str | None = None
    """The subject is None if the repository does not have the commit."""
    tag: str | None = None

    @property
    def label(self) -> str:
        return self.hash[:8] + (f" ({self.tag})" if self.tag else "")


def in_order(dates_ms: Mapping[str, float], checkout: Checkout | None) -> list[Commit]:
    """Order commits by ancestry. Commits that the repository lacks are placed by date."""
    known = [
        Commit(commit, 1000.0 * seconds, subject, next(iter(tags), None))
        for commit, seconds, tags, subject in (checkout.log(dates_ms) if checkout else ())
    ]
    lacking = dates_ms.keys() - {commit.hash for commit in known}
    others = sorted((Commit(c, dates_ms[c]) for c in lacking), key=lambda c: (c.date_ms, c.hash))
    # Unlike a sort, a merge keeps the order within each list.
    return list(heapq.merge(known, others, key=lambda commit: commit.date_ms))
