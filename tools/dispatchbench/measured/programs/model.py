"""What both kinds of process know of a program. This does not import torch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

IS_TEST = re.compile(r"(^|/)tests?/|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
"""Matches the path of a test, or of a file that belongs to tests."""

Kind = Literal["pytest", "asv", "script"]
Renewal = Literal["none", "setup", "copy"]
"""How each call gets inputs of its own: from the code that leads to it, or as deep copies."""
Line = tuple[str, int]
"""A file and the number of a line in it."""
Key = tuple[str, int]
"""A statement, and how often its entry has come to it before."""


@dataclass(frozen=True)
class Program:
    """A file of tests or benchmarks, or a script."""

    kind: Kind
    folder: str
    """The top of its scratch copy, where it runs."""
    file: str


@dataclass(frozen=True)
class Spot:
    """Where a case's statement is."""

    program: Program
    entry: str
    """The name of a test or a benchmark in its file, with its parameters. A script has none."""
    statement: str
    occurrence: int
    renewal: Renewal = "none"

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Spot:
        return cls(**{**fields, "program": Program(**fields["program"])})

    @property
    def origin(self) -> str:
        return "::".join(filter(None, [self.program.file, self.entry]))


@dataclass(frozen=True)
class Stop:
    """A place that an entry came to, and where it could be paused."""

    keys: tuple[Key, ...]
    """The code that could be timed there, the narrowest first."""
    kind: Literal["statement", "loop", "benchmark"]
    enters_package: bool = False
    lines: Sequence[Line] = ()
    """The wanted lines that it ran."""


@dataclass(frozen=True)
class SiteTrial:
    """What repeating a statement showed."""

    call_ns: float
    renewal_ns: float
    """The time to make one call's inputs."""
    lines: Sequence[Line] = ()
    """The lines of the changed files that a repeated call runs."""
    lines_lost: int = 0
    """The number of those files' lines that only the first call ran."""
    shares: dict[str, float] = field(default_factory=dict)
    """For each change that it runs, the share of its time that is spent in that function."""
    arrival_s: float = 0.0
    """How long its entry takes to come to it."""
    changes_inputs: bool = False
    inputs: Sequence[tuple[str, str]] = ()
    """The path and the form of each part of its inputs, without the values of arrays."""
    elements: int = 0
    """The size of the largest array among its inputs and its result."""
    digest: str = ""
    """A hash of its inputs and its result, with their values."""


def asv_entry(benchmark: str, values: Sequence[str]) -> str:
    """Name an asv benchmark with one combination of its parameters, as asv prints them."""
    return f"{benchmark}({', '.join(values)})" if values else benchmark
