"""Which of two sides' stored rounds belong together."""

from __future__ import annotations

from dataclasses import replace

from .notes import CaseNote

# With fewer a side, no ordering of the rounds reaches the p < 0.002 that asv asks for.
FEWEST_ROUNDS = 7


def from_one_run(base: CaseNote, head: CaseNote) -> tuple[CaseNote, CaseNote]:
    """The latest rounds in which the two took turns, if they ever did.

    asv keeps one result a commit, so comparing the base with another head replaces the base's, and
    a run that was cut short replaces a whole one.
    """
    pairs = [
        (_only(base, run), _only(head, run)) for run in _run_order(base) if run in _run_order(head)
    ]
    if base.runs == head.runs:
        pairs.append((base, head))
    whole = [pair for pair in pairs if min(len(side.rounds) for side in pair) >= FEWEST_ROUNDS]
    return (whole or pairs or [(base, head)])[-1]


def _run_order(side: CaseNote) -> list[str]:
    return list(dict.fromkeys(note.run for note in side.earlier + side.rounds))


def _only(side: CaseNote, run: str) -> CaseNote:
    return replace(side, rounds=tuple(n for n in side.earlier + side.rounds if n.run == run))
