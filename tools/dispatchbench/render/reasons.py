"""The cases that have no time, grouped by why."""

from collections import defaultdict
from collections.abc import Iterable

from ..base.text import code
from .blocks import Name, Table

# An exception's message can hold a whole tensor. The JSON keeps all of it.
_MOST_CHARACTERS = 300


def reasons_table(what: str, cases: Iterable[tuple[str, str | None]]) -> Table:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for case_id, reason in cases:
        by_reason[reason or "unknown"].append(case_id)
    rows = [
        (Name(_clipped(reason)), ", ".join(map(code, ids))) for reason, ids in by_reason.items()
    ]
    return Table((f"{what} because", "cases"), "<<", rows)


def _clipped(reason: str) -> str:
    return reason if len(reason) <= _MOST_CHARACTERS else reason[:_MOST_CHARACTERS] + "..."
