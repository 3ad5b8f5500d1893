"""A case's id, `CALL[=SIZE]/OPERAND/DEVICE[/EXECUTOR]`, and its name as an asv benchmark."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

BENCHMARK_PREFIX = "normalised.track_"
ID_PATTERN = re.compile(r"[^/]+/[^/]+/[^/]+(/[^/]+)?")
_SIZED = re.compile(r"(?P<call>[^/=]+)=(?P<size>\d+)(?P<rest>/.*)")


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


def split_size(case: str) -> tuple[str, int | None]:
    """Return the id that all the sizes of a sweep share, and the size. Other ids stay whole."""
    found = _SIZED.fullmatch(case)
    return (found["call"] + found["rest"], int(found["size"])) if found else (case, None)


def benchmark_of(case: str) -> str:
    return BENCHMARK_PREFIX + split_size(case)[0]


def cases_of(benchmark: str, params: Sequence[Sequence[str]] | None) -> list[str]:
    """Return a benchmark's cases in the order of its results. A user's own benchmark has none."""
    if not (case := case_of(benchmark)):
        return []
    return [case.replace("/", f"={size}/", 1) for size in params[0]] if params else [case]


def case_of(benchmark: str) -> str | None:
    """Return the id of a benchmark's case or sweep, or None for one of the user's own."""
    case = benchmark.removeprefix(BENCHMARK_PREFIX)
    return None if case == benchmark else case


def american(name: str) -> str:
    """Respell the two British words in stored ids, so that users may type either spelling."""
    return name.replace("quantised", "quantized").replace("normalised", "normalized")


def on_cuda(case_ids: Iterable[str]) -> list[str]:
    return [case_id for case_id in case_ids if case_id.split("/")[2:3] == ["cuda"]]
