"""What a source of cases is.

A source is a module with one function, ``offer(settings)``, which returns an ``Offer``, or None if
the user asked for nothing that it has. It must be quick, because every process calls it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..cases.case import Case
from ..replies import Search

Settings = Mapping[str, Any]
"""What the user asked for. ``list_cases``, in ``targets/trial_import.py``, writes it."""


@dataclass(frozen=True)
class Offer:
    cases: Callable[[], Iterable[Case]]
    """This may run the user's code, so it is called only if one of the cases is needed."""
    replaces_defaults: bool = False
    """Whether its cases, if there are any, take the earlier sources' out of the default set."""
    search: Search | None = None
    find: Callable[[], Sequence[Mapping[str, Any]]] = list
    """Does the ``search``. It returns JSON objects, and one with an "error" is only reported."""
