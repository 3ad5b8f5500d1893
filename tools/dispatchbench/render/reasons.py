"""The table of cases that have no result, grouped by reason."""

from collections import defaultdict
from collections.abc import Iterable

from ..base.text import cut, some
from .blocks import Name, Table

# An exception's message can hold a whole tensor. The JSON keeps all of it.
_MOST_CHARACTERS = 300
_MOST_CASES = 100


def reasons_table(
    what: str, cases: Iterable[tuple[str, str | None]], most: int = _MOST_CASES
) -> Table:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for case_id, reason in cases:
        by_reason[reason or "unknown"].append(case_id)
    rows = [(Name(_truncate(text)), some(ids, most)) for text, ids in by_reason.items()]
    return Table((f"{what} because", "cases"), "<<", rows)


def _truncate(reason: str) -> str:
    return cut(reason, _MOST_CHARACTERS)
