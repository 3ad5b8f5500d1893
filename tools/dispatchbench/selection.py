"""The ``-b`` filter."""

import re
from collections.abc import Iterable, Sequence

from .errors import InputError
from .text import code


def select(ids: Iterable[str], patterns: Sequence[str] | None) -> list[str]:
    """The ids that any pattern is found in. A pattern that finds none is a mistake."""
    ids = list(ids)
    if not patterns:
        return ids
    chosen: set[str] = set()
    for pattern in patterns:
        found = set(filter(compile_filter(pattern).search, ids))
        if not found:
            raise InputError(
                f"The filter {code(pattern)} matches no case. `dispatchbench list` shows the ids."
            )
        chosen |= found
    return [case_id for case_id in ids if case_id in chosen]


def compile_filter(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"The filter {code(pattern)} is not a regular expression: {error}."
        ) from error
