"""Parsing callgrind's format into the cost of each function and of each call."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..base.errors import InputError
from ..base.text import code

UNKNOWN = "???"
_SETTING = re.compile(r"(\w+)([=:]) *(.*)")
_NUMBERED = re.compile(r"\((\d+)\)(?: (.*))?")
_TABLES = {"fl": "fl", "fi": "fl", "fe": "fl", "cfi": "fl", "cfl": "fl", "jfi": "fl"}
_TABLES |= {"fn": "fn", "cfn": "fn", "jfn": "fn", "ob": "ob", "cob": "ob"}
_MOST_DIGITS = 30


class Function(NamedTuple):
    name: str
    file: str
    library: str


@dataclass
class Costs:
    own: Counter[Function] = field(default_factory=Counter)
    calls: Counter[tuple[Function, Function]] = field(default_factory=Counter)
    first_positions: dict[Function, str] = field(default_factory=dict)
    event: str = ""
    sums: dict[str, int] = field(default_factory=dict)
    """What the `totals:` and the `summary:` lines add up to, if the file has any."""
    settings: dict[str, str] = field(default_factory=dict)
    """The latest value of each key, such as `creator`."""
    _names: dict[tuple[str, str], str] = field(default_factory=dict)
    _function: Function | None = None
    _callee: Function | None = None
    _file: str = UNKNOWN
    _positions: int = 1
    _column: int = 0

    def expanded(self, part: str) -> str:
        """With --compress-mangled, each part of a name is itself a number."""
        numbered = _NUMBERED.fullmatch(part)
        return self._names.get(("fn", numbered[1]), part) if numbered else part

    def add_cost(self, line: str) -> None:
        words = line.split()
        word = next(iter(words[self._positions + self._column :]), "0")
        if not (self._function and word.isdecimal() and len(word) <= _MOST_DIGITS):
            raise ValueError(
                f"{word} is not a count" if self._function else "this cost has no function"
            )
        if self._callee:
            self.calls[self._function, self._callee] += int(word)
            self._callee = None
        else:
            self.own[self._function] += int(word)
            self.first_positions.setdefault(self._function, words[0])

    def apply(self, key: str, value: str) -> None:
        if (table := _TABLES.get(key)) and (numbered := _NUMBERED.fullmatch(value)):
            if numbered[2] is not None:
                self._names[table, numbered[1]] = numbered[2]
            value = self._names[table, numbered[1]]
        settings = self.settings
        settings["cfi" if key == "cfl" else key] = value
        if key == "fn":
            self._file = settings.get("fl", UNKNOWN)
            self._function = Function(value, self._file, settings.get("ob", UNKNOWN))
        elif key in ("fi", "fe"):
            self._file = value
        elif key == "calls":
            # A callee's file and library hold for one call, and default to those of the call.
            file, library = settings.pop("cfi", self._file), settings.get("ob", UNKNOWN)
            self._callee = Function(settings["cfn"], file, settings.pop("cob", library))
        elif key == "positions":
            self._positions = len(value.split())
        elif key == "events":
            events = value.split()
            self._column = events.index("Ir") if "Ir" in events else 0
            self.event = events[self._column]
        elif key in ("totals", "summary"):
            stated = int(next(iter(value.split()[self._column :]), "0"))
            self.sums[key] = self.sums.get(key, 0) + stated


def parse(text: Iterable[str], source: str) -> Costs:
    costs = Costs()
    for number, line in enumerate(map(str.strip, text), 1):
        try:
            if line[:1].isdigit() or line.startswith(("+", "-", "*")):
                costs.add_cost(line)
            elif setting := _SETTING.fullmatch(line):
                costs.apply(setting[1], setting[3])
            elif line and not line.startswith("#") and costs.event:
                raise ValueError("this is neither a cost nor a setting")
        except (ValueError, KeyError, IndexError) as error:
            raise InputError(
                f"{code(source)} is a damaged callgrind file: line {number}: {code(error)}."
            ) from error
    return costs
