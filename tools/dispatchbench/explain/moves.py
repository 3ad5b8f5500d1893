"""Finding work that only moved to another function, by renaming, inlining or extracting."""

from collections import Counter
from collections.abc import Mapping

from ..changes.line_matching import similarity
from .sources import Location, Sources

# Short lines, such as `return x`, are alike by chance.
_SHORTEST_TEXT, _ALIKE = 10, 0.75
# Every pair of lines is compared, so only the hottest are tried.
_MOST_LINES = 40

Moves = dict[Location, Location]
"""For a line on the base, where it is on the head."""


def find_moves(
    base: Mapping[Location, float], head: Mapping[Location, float], sources: Sources
) -> Moves:
    """``base`` and ``head`` hold every line's samples, at the top of a stack or not."""
    moves: Moves = {}
    gone = [
        at for at in sorted(base, key=lambda at: -base[at]) if at.line and _is_gone(at, sources)
    ]
    arrived = [
        at for at in sorted(head, key=lambda at: -head[at]) if at.line and _is_new(at, sources)
    ]
    for old in gone[:_MOST_LINES]:
        taken = set(moves.values())
        left = (at for at in arrived[:_MOST_LINES] if at.frame != old.frame and at not in taken)
        score, new = max(((_score(old, at, sources), at) for at in left), default=(0, old))
        if score >= _ALIKE:
            moves[old] = new
    return {**_rest_of_renamed(moves, base, sources), **moves}


def _is_gone(at: Location, sources: Sources) -> bool:
    return at.frame not in sources.head or sources.on_base(at).status is not None


def _is_new(at: Location, sources: Sources) -> bool:
    return at.frame not in sources.base or sources.on_head(at).status is not None


def _score(old: Location, new: Location, sources: Sources) -> float:
    before, after = sources.on_base(old), sources.on_head(new)
    if old.file == new.file and before.head_line == new.line:
        # A comprehension or a lambda shares its line with the function that it is in.
        return 0 if "<locals>.<" in old.frame + new.frame else 2
    # Two functions that are both still there, unedited, only look alike.
    touched = (
        before.status and after.status and min(len(before.text), len(after.text)) >= _SHORTEST_TEXT
    )
    return similarity(_expression(before.text), _expression(after.text)) if touched else 0


def _expression(text: str) -> str:
    """Drop what inlining changes first: a `return`, or the name that takes the result."""
    name, equals, rest = text.partition(" = ")
    return rest if equals and name.isidentifier() else text.removeprefix("return ")


def _rest_of_renamed(moves: Moves, base: Mapping[Location, float], sources: Sources) -> Moves:
    """If most of a function went to a new one, the rest of its lines follow."""
    totals, moved = Counter[str](), Counter[tuple[str, str]]()
    for at, samples in base.items():
        totals[at.frame] += round(samples)
        if at in moves and at.frame not in sources.head and moves[at].frame not in sources.base:
            moved[at.frame, moves[at].frame] += round(samples)
    renamed = {old: new for (old, new), samples in moved.items() if 2 * samples > totals[old]}
    return {
        at: Location(renamed[at.frame], sources.on_base(at).head_line)
        for at in base
        if at.frame in renamed
    }
