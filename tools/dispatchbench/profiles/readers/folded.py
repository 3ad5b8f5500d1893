"""The folded format: lines of ``root;...;leaf COUNT``, as ``py-spy record -f raw`` writes."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code, count, printable
from .. import limits
from ..model import Profile, Reading, Stack, no_samples
from ..splitting import AUSTIN_START, PROCESS_END, PROCESS_START, Splitter

LINE_BY_LINE = True
# Limiting the digits keeps every count, and every sum, from overflowing or underflowing a float.
_NUMBER = r"[+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?"
_COUNT = re.compile(_NUMBER)
# `austin --full` gives time, idleness and memory.
_AUSTIN_METRICS = re.compile(r"([0-9]{1,30}),[01],-?[0-9]+")
_AUSTIN_SETTING = re.compile(r"# (mode|interval): (\w{1,20})")
_AUSTIN_INTERVAL_US = 100
# Austin writes one line per sample. If lines average more intervals than this, they were merged.
_AUSTIN_MERGED = 50
_STRAY = "; \t\n\f\v\0\x1a\xa0\ufeff"
_MOST_COMMAND_LINES = 1000
_MOST_LISTED = 10
_BATCH_CHARACTERS = 32 * limits.MIB


@dataclass
class _Lines:
    """A count of the lines that have some problem, with the first few line numbers."""

    total: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, number: int) -> None:
        self.total += 1
        if self.total <= _MOST_LISTED:
            self.first.append(number)

    def __str__(self) -> str:
        numbers = ", ".join(map(str, self.first)) + (", ..." if self.total > _MOST_LISTED else "")
        return f"(line {numbers})"


def confidence(start: str) -> float:
    """Folded stacks have no signature. This reader gets any text that no other reader claims."""
    return 0


def read(lines: Iterable[str], source: str, rename: Callable[[str], str]) -> Reading:
    """Parse folded stacks. An unreadable line is skipped, and reported by its number."""
    splitter, unread, commented = Splitter(rename), _Lines(), _Lines()
    # Unlike floats, fractions give the same sum in any order.
    weights: dict[Stack, int | Fraction] = defaultdict(int)
    austin: dict[str, str] = {}
    batch: list[str] = []
    records = batched = from_austin = two_numbers = 0
    split = splitter.split
    for number, record in _records(lines):
        text, _, last = record.rpartition(" ")
        # Nearly every line of py-spy's is of this kind, and needs none of the checks below.
        is_plain = text[-1:] == ")" and text[0] not in "#P" and len(text) < limits.DEPTH
        if is_plain and last.isascii() and last.isdigit() and last[0] != "0" and len(last) < 20:
            records += 1
            batch.append(record)
            if (batched := batched + len(record)) > _BATCH_CHARACTERS:
                _add_batch(batch, split, weights)
                batched = 0
            continue
        *front, last = record.rsplit(None, 1) or [""]
        text = "".join(front)
        is_austin = AUSTIN_START.match(text) is not None
        weight = _weight(last, is_austin)
        if record.startswith("#"):
            if setting := _AUSTIN_SETTING.fullmatch(record):
                austin[setting[1]] = setting[2]
            if weight is not None and (";" in text or text[1:2].strip("# ")):
                commented.add(number)
        elif weight is None:
            unread.add(number)
        elif weight < 0:
            raise InputError(
                f"{code(source)}, line {number}: the count {last} is negative. "
                "Pass the two profiles themselves, not their difference."
            )
        else:
            records += 1
            from_austin += is_austin
            two_numbers += _COUNT.fullmatch(text[-40:].rpartition(" ")[2]) is not None
            if len(text) >= limits.DEPTH and text.count(";") >= limits.DEPTH:
                raise limits.too_deep(source, f"line {number}")
            if weight:
                weights[split(text)] += weight
    _add_batch(batch, split, weights)

    # Any text file may have a few lines that happen to end in a number.
    if unread.total > (max(_MOST_LISTED, 4 * records) if records else 0):
        raise InputError(
            f"{code(source)} is not a folded profile: {count(unread.total, 'line')} of "
            f"{unread.total + records:,} {unread} lack the form `root;...;leaf COUNT`. "
            "Record one with `py-spy record -f raw`."
        )
    if not weights:
        raise no_samples(source)
    stacks: dict[Stack, Any] = dict(weights)
    integral = set(map(type, stacks.values())) == {int}
    if not integral:
        integral = all(weight.denominator == 1 for weight in stacks.values())
        stacks = {stack: int(w) if integral else float(w) for stack, w in stacks.items()}
    profile = Profile(stacks)
    notices = tuple(_notices(source, unread, commented, two_columns=two_numbers == records))
    if from_austin == records:
        return Reading(source, profile, *_austin_samples(austin, records, profile.total), notices)
    return Reading(source, profile, profile.total if integral else None, "samples", notices)


def dumps(profile: Profile) -> str:
    stacks = sorted(profile.stacks.items())
    return "".join(f"{';'.join(stack)} {weight}\n" for stack, weight in stacks)


def two_columns(base: Profile, head: Profile) -> str:
    """Write the diff format of flamegraph.pl and inferno, which allows no `;` within a name."""
    plain = cache(lambda frame: printable(frame).replace(";", ":"))

    def decimal(weight: float) -> str:
        return str(weight) if isinstance(weight, int) else f"{Decimal(f'{weight:.12g}'):f}"

    return "".join(
        f"{';'.join(map(plain, stack))} "
        f"{decimal(base.stacks.get(stack, 0))} {decimal(head.stacks.get(stack, 0))}\n"
        for stack in sorted(base.stacks.keys() | head.stacks.keys())
    )


def _add_batch(
    batch: list[str], split: Callable[[str], Stack], weights: dict[Stack, int | Fraction]
) -> None:
    """Empty the batch. Sorting its text is cheap, and saves most of the later sort of stacks."""
    batch.sort()
    for record in batch:
        text, _, last = record.rpartition(" ")
        weights[split(text)] += int(last)
    batch.clear()


def _weight(word: str, is_austin: bool) -> int | Fraction | None:
    if _COUNT.fullmatch(word):
        return int(word) if word.isdigit() else Fraction(word)
    metrics = _AUSTIN_METRICS.fullmatch(word) if is_austin else None
    return int(metrics[1]) if metrics else None


def _austin_samples(settings: dict[str, str], lines: int, total: float) -> tuple[float | None, str]:
    """Return the number of samples, and the unit of their weights."""
    if settings.get("mode") == "memory":
        return None, "bytes"
    interval = settings.get("interval", "")
    intervals = total / max(1, int(interval) if interval.isdecimal() else _AUSTIN_INTERVAL_US)
    return intervals if intervals > _AUSTIN_MERGED * lines else lines, "microseconds"


def _records(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each nonblank record and its first line number. A command line can span lines."""
    source = enumerate(lines, 1)
    ahead: deque[tuple[int, str]] = deque()
    while numbered := ahead.popleft() if ahead else next(source, None):
        number, record = numbered
        if record[:1] == "p" and PROCESS_START.match(record) and _in_command(record):
            taken = []
            while numbered := ahead.popleft() if ahead else next(source, None):
                taken.append(numbered)
                if len(taken) > _MOST_COMMAND_LINES or PROCESS_START.match(numbered[1]):
                    break
                if not _in_command(numbered[1]):
                    command = [record, *(line for _, line in taken)]
                    if _is_one_record(command):
                        record = "".join(command)
                        taken.clear()
                    break
            ahead.extendleft(reversed(taken))
        if record := record.strip(_STRAY):
            yield number, record


def _in_command(line: str) -> bool:
    """Return whether the line ends inside a process's quoted command line."""
    last_start = max((start.end() for start in PROCESS_START.finditer(line)), default=0)
    end = PROCESS_END.search(line, last_start)
    # A quote with nothing after it belongs to the command, since a record ends in its count.
    return end is None or not line[end.end() :].strip("; \t\n")


def _is_one_record(lines: list[str]) -> bool:
    """Decide whether the lines are one multiline command, or include complete stacks."""
    if '";' in lines[-1]:
        return True
    # A last line that ends in only a quote and a count is weak evidence of a multiline command.
    counted = [line for line in lines[:-1] if line.rstrip().rpartition(" ")[2].isdigit()]
    return not any('";' in line or line.rstrip("0123456789 \n").endswith(")") for line in counted)


def _notices(source: str, unread: _Lines, commented: _Lines, two_columns: bool) -> Iterator[Notice]:
    name = code(source)
    if unread.total:
        message = f"{name}: skipped {count(unread.total, 'line')} without a final count {unread}."
        yield Notice("unreadable-lines", message, "Check that the file is complete.")
    if commented.total:
        message = f"{name}: skipped {count(commented.total, 'commented-out stack')} {commented}."
        yield Notice("commented-stacks", message, "To include a stack, remove its `#`.")
    if two_columns:
        message = f"{name}: every line ends in two numbers, and only the last is read as a count."
        remedy = "If the file is a diff of two profiles, pass the two profiles instead."
        yield Notice("two-columns", message, remedy)
