"""A whole `compare`: building, measuring, explaining and saving."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.text import code
from ..changes.selection import Choice
from ..explain.profiling import unexplained, with_worst_profiled
from ..render.progress import progress, watching
from ..report.summary import save_summary
from ..store.saved_profiles import with_profiles_saved
from ..targets.resolve import Resolver, Target
from ..targets.side import Preparer, Side
from . import pipeline
from .metrics.cost import Instrument, Options
from .model import Comparison


@dataclass
class FullRun:
    resolver: Resolver
    choice: Choice
    kind: type[Instrument]
    options: Options
    shield: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    """Surrounds the first saving, which an interrupt must not cut short."""
    comparison: Comparison | None = None
    """The result so far. It is there even if saving it has failed, as on a full disk."""

    def __post_init__(self) -> None:
        self.kind.from_options(self.options)  # Reject bad flags before a build, which takes hours.

    def run(self, base: Target, head: Target, out: Path | None) -> Comparison:
        self.resolver.build_missing(base, head)
        instrument, preparer = self.kind.from_options(self.options), Preparer(self.resolver)
        progress(f"Preparing {code(base.name)} and {code(head.name)}")
        with watching(instrument.announcement) as watch:
            self.comparison = pipeline.compare(base, head, self.choice, instrument, preparer, watch)
        try:
            if out:
                # Save first, because profiling is slow and the run may be killed during it.
                with self.shield():
                    save_summary(out, self.comparison)
                    instrument.save_samples(out / "samples.json")
                profiles, unit = instrument.profiles, instrument.profile_unit
                self.comparison = with_profiles_saved(self.comparison, profiles, out, unit)
            if self._needs_profiles(self.comparison):
                self.comparison = self._profiled(self.comparison, preparer.pair(base, head), out)
        except KeyboardInterrupt:
            self.comparison = pipeline.interrupted(self.comparison)
        if out:
            with self.shield():
                save_summary(out, self.comparison)
        return self.comparison

    def _needs_profiles(self, comparison: Comparison) -> bool:
        cases = (
            comparison.having("slower", "faster")
            if self.options.native
            else unexplained(comparison)
        )
        return bool(
            self.options.profile and comparison.pairing and not comparison.partial and cases
        )

    def _profiled(
        self, comparison: Comparison, sides: tuple[Side, Side], out: Path | None
    ) -> Comparison:
        started, options = time.monotonic(), self.options
        base, head = (
            replace(side, launcher=replace(side.launcher, timeout_s=options.timeout_s))
            for side in sides
        )
        profiled = with_worst_profiled(
            comparison, (base, head), out, progress, options.native, options.quick
        )
        assert profiled.pairing is not None
        pairing = replace(profiled.pairing, profiling_seconds=time.monotonic() - started)
        return replace(profiled, pairing=pairing)
