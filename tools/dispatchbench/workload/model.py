"""What a scan found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..base import notices
from ..base.notices import Notice


@dataclass(frozen=True)
class Site:
    """How often one source line called one handler for one operation."""

    hook: str
    handler: str
    is_mode: bool
    operation: str
    file: str
    line: int
    count: int


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    count: int


@dataclass(frozen=True)
class Estimate:
    saved_s: float
    low_s: float
    high_s: float
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None


@dataclass(frozen=True)
class DispatchShare:
    """The time that handlers add to the workload, over the same calls on plain tensors."""

    seconds: float
    share: float
    low: float
    high: float
    not_timed: Sequence[str]
    """The handlers that it leaves out, because their calls could not be replayed."""
    understated: Sequence[str]
    """The handlers for which a few small calls stood in for most of the real ones."""


@dataclass(frozen=True)
class Pattern:
    id: str
    source: str
    """``dispatchbench`` or ``torch``. torch's numbers cover only the profiled parts of the run."""
    title: str
    handler: str | None
    count: int
    lines: Sequence[Line]
    fix: str
    url: str | None
    estimate: Estimate | None


@dataclass(frozen=True)
class Scan:
    command: Sequence[str]
    """The script and its arguments, or empty for a ``with`` block."""
    torch_version: str | None
    traceback: str | None
    sites: Sequence[Site]
    patterns: Sequence[Pattern]
    benchmarked: bool
    unscanned_s: Sequence[float]
    notices: Sequence[Notice]
    workload_s: Sequence[float] = ()
    """The times of ``unscanned_s`` without their imports."""
    dispatch: DispatchShare | None = None
    target: str | None = None

    @property
    def entries(self) -> int:
        return sum(site.count for site in self.sites)

    def by(self, *fields: str) -> list[tuple[tuple[Any, ...], int]]:
        """Total the handler calls by these fields of ``Site``, with the highest count first."""
        counts = Counter[tuple[Any, ...]]()
        for site in self.sites:
            counts[tuple(getattr(site, field) for field in fields)] += site.count
        return counts.most_common()

    def to_json(self) -> dict[str, Any]:
        def table(*fields: str) -> list[dict[str, Any]]:
            names = (*fields, "count")
            return [dict(zip(names, (*key, n), strict=True)) for key, n in self.by(*fields)]

        return {
            **notices.to_json(self.notices),
            "command": list(self.command),
            "torch_version": self.torch_version,
            "status": "failed" if self.traceback else "ok",
            "traceback": self.traceback,
            "entries": self.entries,
            "by_handler": table("hook", "handler", "is_mode"),
            "by_operation": table("operation"),
            "by_line": table("file", "line"),
            "sites": table("hook", "handler", "is_mode", "operation", "file", "line"),
            "patterns": list(map(asdict, self.patterns)),
            "benchmarked": self.benchmarked,
            "unscanned_s": list(self.unscanned_s),
            "workload_s": list(self.workload_s),
            "dispatch": self.dispatch and asdict(self.dispatch),
            "target": self.target,
        }
