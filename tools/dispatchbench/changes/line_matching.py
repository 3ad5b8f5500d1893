"""Matching the lines of two versions of a file, so that a shifted line is the same line."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from ..targets.git.checkout import diff_files

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# difflib calls two texts close from this ratio on.
_SIMILAR = 0.6
# Pairing the lines of a larger hunk would take longer than it is worth.
_MOST_PAIRS_TRIED = 2500


@dataclass(frozen=True)
class MatchedFile:
    base: Sequence[str]
    head: Sequence[str]
    """Each side's lines, or none if the side lacks the file."""
    to_head: dict[int, int]
    """The head's number for each of the base's lines that is still there, edited or not."""

    @classmethod
    def of(cls, base_file: str | None, head_file: str | None) -> MatchedFile:
        base, head = (_lines(file) for file in (base_file, head_file))
        if base == head or not (base and head and base_file and head_file):
            return cls.same(base) if base == head else cls(base, head, {})
        diff = diff_files(os.path.realpath(base_file), os.path.realpath(head_file))
        to_head, old, new = dict[int, int](), 1, 1
        for removed, added in _hunks(diff):
            to_head.update(zip(range(old, removed.start), range(new, added.start), strict=False))
            to_head.update(_edited(base, head, removed, added))
            old, new = removed.stop, added.stop
        to_head.update(zip(range(old, len(base) + 1), range(new, len(head) + 1), strict=False))
        return cls(base, head, to_head)

    @classmethod
    def same(cls, lines: Sequence[str]) -> MatchedFile:
        return cls(lines, lines, {number: number for number in range(1, len(lines) + 1)})

    @cached_property
    def to_base(self) -> dict[int, int]:
        return {new: old for old, new in self.to_head.items()}


def text_at(lines: Sequence[str], number: int | None) -> str:
    return lines[number - 1].strip() if number and 0 < number <= len(lines) else ""


def similarity(first: str, second: str) -> float:
    """Return how alike two lines are, or 0 if one cannot be an edit of the other."""
    ratio = SequenceMatcher(None, first, second, autojunk=False).ratio()
    return ratio if ratio >= _SIMILAR else 0


def _lines(file: str | None) -> list[str]:
    linecache.checkcache(file or "")
    return linecache.getlines(file) if file and os.path.isabs(file) else []


def _hunks(diff: str) -> Iterator[tuple[range, range]]:
    def lines(start: str, count: str) -> range:
        # git gives an empty range by the line before it.
        first = int(start) + (count == "0")
        return range(first, first + int(count or 1))

    for hunk in _HUNK.findall(diff):
        yield lines(*hunk[:2]), lines(*hunk[2:])


def _edited(
    base: Sequence[str], head: Sequence[str], removed: range, added: range
) -> dict[int, int]:
    """Pair each removed line of a hunk with the added line that is most like it."""
    if len(removed) * len(added) > _MOST_PAIRS_TRIED:
        return {}
    scores = (
        (similarity(text_at(base, a), text_at(head, b)), a, b) for a in removed for b in added
    )
    pairs: dict[int, int] = {}
    for score, old, new in sorted(scores, key=lambda each: -each[0]):
        if score and old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs
