"""The output of valgrind's callgrind and cachegrind, which has callers but no stacks."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code
from ..model import Reading, without_stacks

LINE_BY_LINE = True
_SIGNATURE = re.compile(r"\A# callgrind format|^events: \w.*\n(?:.*\n)*?f[ln]=", re.MULTILINE)
_SETTING = re.compile(r"(\w+)([=:]) *(.*)")
_NUMBERED = re.compile(r"\((\d+)\)(?: (.*))?")
# callgrind adds `'2` to a recursive call, and `'caller` with --separate-callers. Rust has `&'a`.
_CONTEXT = re.compile(r"(?<![&<, ])'")
_TABLES = {"fl": "fl", "fi": "fl", "fe": "fl", "cfi": "fl", "cfl": "fl", "jfi": "fl"}
_TABLES |= {"fn": "fn", "cfn": "fn", "jfn": "fn", "ob": "ob", "cob": "ob"}
_UNKNOWN = "???"
_MOST_DIGITS = 30


def confidence(start: str) -> float:
    return 1 if _SIGNATURE.search(start) else 0


@dataclass
class _Costs:
    """The state of the parser. A function is known by its name, its file and its library."""

    own: Counter[tuple[str, ...]] = field(default_factory=Counter)
    in_callees: Counter[tuple[str, ...]] = field(default_factory=Counter)
    current: dict[str, str] = field(default_factory=dict)
    names: dict[tuple[str, str], str] = field(default_factory=dict)
    function: tuple[str, ...] = ()
    positions: int = 1
    event: str = ""
    column: int = 0
    totals: int | None = None
    is_call: bool = False

    def add_cost(self, line: str) -> None:
        word = next(iter(line.split()[self.positions + self.column :]), "0")
        if not (self.function and word.isdecimal() and len(word) <= _MOST_DIGITS):
            raise ValueError("this is not the cost of a function")
        if not self.is_call:
            self.own[self.function] += int(word)
        elif not self._is_recursion():
            self.in_callees[self.function] += int(word)
        self.is_call = False
        self.current.pop("cfi", None)

    def _is_recursion(self) -> bool:
        return (
            self.current.get("cfn") == self.function[0]
            and self.current.get("cfi", self.function[1]) == self.function[1]
        )

    def apply(self, key: str, value: str) -> None:
        if (table := _TABLES.get(key)) and (numbered := _NUMBERED.fullmatch(value)):
            if numbered[2] is not None:
                self.names[table, numbered[1]] = numbered[2]
            value = self.names[table, numbered[1]]
        self.current["cfi" if key == "cfl" else key] = value
        if key == "fn":
            self.function = (
                value,
                self.current.get("fl", _UNKNOWN),
                self.current.get("ob", _UNKNOWN),
            )
        elif key == "calls":
            self.is_call = True
        elif key == "positions":
            self.positions = len(value.split())
        elif key == "events":
            events = value.split()
            self.column = events.index("Ir") if "Ir" in events else 0
            self.event = events[self.column]
        elif key == "totals":
            self.totals = (self.totals or 0) + int(
                [*value.split(), *"0" * self.column][self.column]
            )


def read(text: Iterable[str], source: str, rename: Callable[[str], str]) -> Reading:
    costs = _Costs()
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
    if costs.totals not in (None, costs.own.total()):
        raise InputError(
            f"{code(source)} is a damaged callgrind file: it does not add up to its total."
        )

    rows = []
    for function in dict.fromkeys([*costs.own, *costs.in_callees]):
        name, *context = (_expanded(part, costs) for part in _CONTEXT.split(function[0]))
        place = function[1] if function[1] != _UNKNOWN else function[2].rpartition("/")[2]
        frame = sys.intern(rename(name + f" ({place})" * (place != _UNKNOWN)))
        # The outermost call of a recursive function includes the inner ones.
        is_inner = any(part.isdigit() or part == name for part in context)
        inclusive = 0 if is_inner else costs.own[function] + costs.in_callees[function]
        rows.append((frame, costs.own[function], inclusive))
    reading = without_stacks(
        source, rows, "instructions" if costs.event == "Ir" else costs.event or "events"
    )
    if costs.totals is None and "creator" in costs.current:
        message = f"{code(source)} has no `totals:` line, so it may be cut short."
        notice = Notice("no-totals", message, "Check that the program ran to its end.")
        return replace(reading, notices=(notice, *reading.notices))
    return reading


def _expanded(part: str, costs: _Costs) -> str:
    """With --compress-mangled, each part of a name is itself a number."""
    numbered = _NUMBERED.fullmatch(part)
    return costs.names.get(("fn", numbered[1]), part) if numbered else part
