"""Keeping a few of the many cases that run a change."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

Covered = tuple[str, str, int]
"""A side, a changed function, and the index of one of its changed statements."""

# Beyond this many cases, a run takes minutes. Only code that no other case runs adds more.
_USUAL_MOST, _MOST = 12, 32
# A case that only adds variety must have a lower expense than this.
_CHEAP = 2
# A case is kept for its size if its arrays are this many times as large as the kept cases'.
_FAR_LARGER = 100
# Two rough times can differ by 1.6 from the machine's speed alone.
_STANDING_OUT = 2


@dataclass(frozen=True)
class Candidate:
    id: str
    statements: frozenset[Covered]
    shares: Mapping[str, float]
    """How much of its time it spends in each changed function that it runs."""
    kind: Hashable
    """Cases of one kind take the same branches on the same shapes."""
    times_ns: tuple[float, float] = (1, 1)
    """A rough time on each side."""
    expense: float = 0.0
    """How much longer than an instant call it makes a run take, as a rough factor."""
    elements: int = 0
    """The size of its largest array, if that is known."""

    def worth(self, function: str) -> float:
        return self.shares[function] / (1 + self.expense)

    @property
    def ratio(self) -> float:
        return max(self.times_ns) / max(min(self.times_ns), 1)


def varied(
    candidates: Sequence[Candidate], for_each: int, covered: Collection[Covered] = ()
) -> list[str]:
    """Run every changed statement, and each function in up to ``for_each`` different ways.

    Other cases already run the ``covered`` statements, and need no help with their functions.
    """
    chosen: list[Candidate] = []
    done = {function for _, function, _ in covered}
    functions = dict.fromkeys(name for c in candidates for name in c.shares if name not in done)

    def best(function: str, among: Sequence[Candidate]) -> Candidate | None:
        running = (each for each in among if function in each.shares)
        return max(running, key=lambda each: each.worth(function), default=None)

    def take(candidate: Candidate | None, most: int) -> None:
        if candidate and candidate not in chosen and len(chosen) < most:
            chosen.append(candidate)

    for function in functions:
        first, had = best(function, candidates), best(function, chosen)
        if first and not (had and had.worth(function) >= first.worth(function) / 2):
            take(first, _MOST)
    while len(chosen) < _MOST:
        run = {*covered}.union(*(each.statements for each in chosen))
        adding = max(
            candidates, key=lambda c: len(c.statements - run) / (1 + c.expense), default=None
        )
        if not (adding and adding.statements - run):
            break
        take(adding, _MOST)
    # Choosing by a rough time favors no verdict, because the timing that follows is independent.
    for step in (1, -1):
        moved = (
            c for c in candidates if c.times_ns[::step][1] > _STANDING_OUT * c.times_ns[::step][0]
        )
        take(max(moved, key=lambda each: each.ratio, default=None), _MOST)
    # A needless copy shows only on a large array, whose call has the lowest worth.
    for function in functions:
        running = [each for each in candidates if function in each.shares]
        largest = max(running, key=lambda each: each.elements)
        if all(largest.elements > _FAR_LARGER * c.elements for c in running if c in chosen):
            take(largest, _USUAL_MOST)
    for _ in range(for_each):
        for function in functions:
            if sum(function in each.shares for each in chosen) < for_each:
                kinds = {each.kind for each in chosen}
                others = [c for c in candidates if c.kind not in kinds and c.expense < _CHEAP]
                take(best(function, others), _USUAL_MOST)
    return [each.id for each in candidates if each in chosen]
