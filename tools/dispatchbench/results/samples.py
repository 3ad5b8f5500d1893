"""One case's measurements on one side."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .notes import RoundNote


@dataclass(frozen=True)
class Samples:
    """Its rounds, or the reason why there are none."""

    version: str = ""
    rounds: tuple[RoundNote, ...] = ()
    earlier: tuple[RoundNote, ...] = ()
    skipped: str | None = None
    failed: str | None = None

    @property
    def runs(self) -> set[str]:
        return {note.run for note in self.rounds}


def from_one_run(base: Samples, head: Samples) -> tuple[Samples, Samples]:
    """The latest rounds in which the two took turns, if they ever did.

    asv keeps one result a commit, so comparing the base with another head replaces the base's.
    """
    if base.runs == head.runs:
        return base, head
    ours, theirs = base.earlier + base.rounds, head.earlier + head.rounds
    shared = [note.run for note in ours if any(note.run == other.run for other in theirs)]
    if not shared:
        return base, head
    return (
        replace(base, rounds=tuple(note for note in ours if note.run == shared[-1])),
        replace(head, rounds=tuple(note for note in theirs if note.run == shared[-1])),
    )
