"""The ids and the record of the cases that come from the user's tests and benchmarks."""

import hashlib
import re
from dataclasses import dataclass

from ..base.case_id import CaseId
from ..measured.programs.model import Spot

TEST, BENCHMARK = "test", "benchmark"
"""The operand in the id of a test's statement, and in that of what a benchmark times."""
_MOST_NAME_CHARACTERS, _MOST_LABEL_CHARACTERS = 40, 70
# An id ends in a short hash of its file, one of its test, and a longer one of all it is. The first
# two lead back to the test without any diff.
_HASH_DIGITS = 3
_HASHES = re.compile(rf"_([0-9a-f]{{{_HASH_DIGITS}}})([0-9a-f]{{{_HASH_DIGITS}}})[0-9a-f]{{6}}\b")


@dataclass(frozen=True)
class ProgramCase:
    id: str
    origin: str
    """The file, and the name in it, as in `tests/test_qty.py::test_add`."""
    statement: str
    file: str | None = None
    """The whole path of its file, if that is in asv's benchmark folder."""

    @property
    def label(self) -> str:
        first, more, _ = self.statement.partition("\n")
        shown = first[:_MOST_LABEL_CHARACTERS]
        name = self.origin.partition("::")[2] or self.origin.rpartition("/")[2]
        return f"{shown}{' ...' * bool(more or shown != first)}  # {name}"


@dataclass(frozen=True)
class PassedOver:
    origin: str
    reason: str


def short_hash(name: str) -> str:
    return _hash(name)[:_HASH_DIGITS]


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def id_of(spot: Spot, operand: str) -> str:
    if spot.program.kind == "asv":
        return asv_id(spot.entry)
    name = spot.entry.partition("[")[0].rpartition("::")[2]
    name = name or spot.program.file.rpartition("/")[2].removesuffix(".py")
    whole = _hash(spot.origin, spot.statement, spot.occurrence)[: 2 * _HASH_DIGITS]
    return _id(name, short_hash(spot.program.file) + short_hash(spot.entry) + whole, operand)


def asv_id(entry: str) -> str:
    """An asv benchmark's name is all that identifies it, in asv's results too."""
    digest = _hash(entry)[: 4 * _HASH_DIGITS]
    return _id(entry.partition("(")[0].rpartition(".")[2], digest, BENCHMARK)


def _id(name: str, digest: str, operand: str) -> str:
    words = "_".join(re.findall("[A-Za-z0-9]+", name))[:_MOST_NAME_CHARACTERS].strip("_")
    return str(CaseId(f"{words}_{digest}", operand, "cpu"))


def hashes_in(pattern: str) -> list[tuple[str, str]]:
    """Return the hashes of the file and the test of each id that a filter spells out."""
    return _HASHES.findall(pattern)
