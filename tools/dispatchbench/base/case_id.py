"""A case's id, `CALL/OPERAND/DEVICE[/EXECUTOR]`, and its name as an asv benchmark."""

import re
from functools import cache
from typing import NamedTuple

BENCHMARK_PREFIX = "normalised.track_"
ID_PATTERN = re.compile(r"[^/]+/[^/]+/[^/]+(/[^/]+)?")


class CaseId(NamedTuple):
    call: str
    operand: str
    device: str
    executor: str = "eager"

    @staticmethod
    @cache
    def parse(text: str) -> "CaseId":
        if not ID_PATTERN.fullmatch(text):
            raise ValueError(f"{text} is not a case id of the form CALL/OPERAND/DEVICE")
        return CaseId(*text.split("/"))

    def __str__(self) -> str:
        return "/".join(self[:3] if self.executor == "eager" else self)

    def changed(self, **parts: str) -> str:
        """Return the id of the case that differs from this one in these parts."""
        return str(self._replace(**parts))


def case_of(benchmark: str) -> str | None:
    """Return the id of an asv benchmark's case, or None for one of the user's own benchmarks."""
    case = benchmark.removeprefix(BENCHMARK_PREFIX)
    return None if case == benchmark else case


def american(name: str) -> str:
    """Respell the two British words in stored ids, so that users may type either spelling."""
    return name.replace("quantised", "quantized").replace("normalised", "normalized")
