"""What every kind of program offers: entries, such as tests, which can be run one by one."""

from collections.abc import Callable, Mapping

from .visitors import Visitor

Entry = Callable[[Visitor], None]
"""Runs under a visitor, and raises an error if it does not pass."""
Entries = Mapping[str, Entry]
"""Each entry by its name within its file."""
