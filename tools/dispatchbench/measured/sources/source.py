"""What a source of cases is.

A source is a module with one function, ``offer(settings)``, which returns an ``Offer``, or None if
the user asked for nothing that it has. It must be quick, because every process calls it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..cases.case import Case

Settings = Mapping[str, Any]
"""What the user asked for. ``list_cases``, in ``targets/trial_import.py``, writes it."""
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Search:
    """Work that is too slow or too risky for every process. Each side does it once, in a fork."""

    run: Callable[[], Sequence[Row]]
    """Returns JSON objects. One that has an "error" is only reported."""
    setting: str
    """The setting that then names a JSON file with the other rows, if there are any."""
    subject: str
    remedy: str
    """What is searched for, and a sentence on what the user can do if the search fails."""


@dataclass(frozen=True)
class Offer:
    cases: Callable[[], Iterable[Case]]
    """This may run the user's code, so it is called only if one of the cases is needed."""
    replaces_defaults: bool = False
    """Whether its cases, if there are any, take the earlier sources' out of the default set."""
    search: Search | None = None
