"""Which of two sides' stored rounds belong together."""

from collections.abc import Callable
from dataclasses import replace

from .notes import CaseNote

# A run of release a37eac1 that has fewer a side was cut short, or was too short for asv's test.
FEWEST_ROUNDS = 7


def from_one_run(
    base: CaseNote, head: CaseNote, is_whole: Callable[[str], bool] = lambda run: False
) -> tuple[CaseNote, CaseNote]:
    """The latest rounds in which the two took turns, if they ever did.

    asv keeps one result a commit, so comparing the base with another head replaces the base's, and
    a run that was cut short replaces a whole one. ``is_whole`` vouches for a run of any length.
    """
    pairs = [
        (_only(base, run), _only(head, run)) for run in _run_order(base) if run in _run_order(head)
    ]
    if base.runs == head.runs and not any(map(is_whole, base.runs)):
        pairs.append((base, head))
    whole = [
        (ours, theirs)
        for ours, theirs in pairs
        if any(map(is_whole, ours.runs))
        or min(len(ours.rounds), len(theirs.rounds)) >= FEWEST_ROUNDS
    ]
    return (whole or pairs or [(base, head)])[-1]


def _run_order(side: CaseNote) -> list[str]:
    return list(dict.fromkeys(note.run for note in side.earlier + side.rounds))


def _only(side: CaseNote, run: str) -> CaseNote:
    return replace(side, rounds=tuple(n for n in side.earlier + side.rounds if n.run == run))
