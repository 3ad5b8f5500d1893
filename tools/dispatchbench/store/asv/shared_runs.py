"""Finding the stored rounds of two sides that were measured in the same run."""

from collections.abc import Callable
from dataclasses import replace

from .notes import CaseNote

# In release a37eac1, a run with fewer rounds per side was interrupted or too short for asv's test.
FEWEST_ROUNDS = 7


def from_one_run(
    base: CaseNote, head: CaseNote, is_whole: Callable[[str], bool] = lambda run: False
) -> tuple[CaseNote, CaseNote]:
    """Reduce both sides to the latest run that interleaved them, preferring a complete run.

    asv keeps one result per commit, so a comparison with another head, or an interrupted run,
    overwrites it. A run that ``is_whole`` accepts counts as complete, whatever its length.
    """
    shared = [run for run in _run_order(base) if run in _run_order(head)]
    pairs = [(_only(base, run), _only(head, run)) for run in shared]
    if base.runs == head.runs and not any(map(is_whole, base.runs)):
        pairs.append((base, head))
    complete = [
        (old, new)
        for old, new in pairs
        if any(map(is_whole, old.runs)) or min(len(old.rounds), len(new.rounds)) >= FEWEST_ROUNDS
    ]
    return (complete or pairs or [(base, head)])[-1]


def _run_order(side: CaseNote) -> list[str]:
    return list(dict.fromkeys(note.run for note in side.earlier + side.rounds))


def _only(side: CaseNote, run: str) -> CaseNote:
    return replace(side, rounds=tuple(n for n in side.earlier + side.rounds if n.run == run))
