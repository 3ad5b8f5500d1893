"""One case's measurements on one side."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Samples:
    """One value a round, or the reason why there are none."""

    version: str = ""
    ratios: tuple[float, ...] = ()
    """Times as multiples of the reference work's."""
    reference_ns: float = 0.0
    raw_ns: tuple[float, ...] = ()
    runs: frozenset[str] = frozenset()
    skipped: str | None = None
    failed: str | None = None
