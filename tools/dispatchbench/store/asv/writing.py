"""Storing paired measurements in the form of `asv run`: one normalized sample per process."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from asv.runner import BenchmarkResult

from ...base.case_id import cases_of
from ...instruments.timing.trials import Trial
from ...verdicts.estimates import estimate_of
from ...verdicts.model import Metric
from .notes import CaseNote, RoundNote


def note_of(time: Metric, side: str, run_id: str) -> CaseNote | None:
    """Return one side's note, with a round for each pair. None keeps an earlier result."""
    if time.errors:
        if (why := time.errors.get(side)) is None:
            return None
        return CaseNote(failed=why) if time.verdict == "failed" else CaseNote(skipped=why)
    trials: Sequence[Trial] = time.samples
    rounds = []
    for trial in trials:
        assert trial.base_ratio is not None
        assert trial.reference_ns is not None
        ratio, raw_ns = trial.base_ratio, trial.raw_ns(side)
        if side == "head":
            # As in `asv run`, a stored time includes the loop's own cost.
            ratio = trial.head_ratio or ratio * (
                1 + estimate_of(trial).typical * trial.statement_share
            )
        rounds.append(RoundNote(run_id, raw_ns, ratio, trial.reference_ns))
    return CaseNote(rounds=tuple(rounds), reference=trials[0].reference) if trials else None


def add(
    results: Any, benchmark: Mapping[str, Any], case: str, note: CaseNote, append: bool
) -> None:
    """Store one case's result. The other sizes of a sweep keep theirs."""
    seconds = [each.ratio * each.reference_ns * 1e-9 for each in note.rounds]
    # asv stores null for a failure and NaN for a skip, and takes any other value from the samples.
    value = None if note.failed else seconds[0] if seconds else math.nan
    cases = cases_of(benchmark["name"], benchmark["params"])

    def column(own: object, others: object = None) -> list[object]:
        return [own if each == case else others for each in cases]

    columns = column(value, math.nan), column(seconds or None), column(1 if seconds else None)
    result = BenchmarkResult(*columns, int(bool(note.failed)), "", None)
    options = {"record_samples": True, "append_samples": append}
    results.add_result(benchmark, result, selected_idx=[cases.index(case)], **options)
