"""Judging stored rounds that were not measured in process pairs, such as those of `asv run`."""

from collections.abc import Mapping
from statistics import median

from ..base.notices import Notice
from ..base.text import by_side, count
from ..comparison.model import CaseChange
from ..store.asv.notes import CaseNote
from ..store.asv.shared_runs import from_one_run
from .statistics import Interval, shift_interval
from .verdict import ALPHA, judge

# If the sides were not interleaved, one may have had a quiet machine and the other a busy one.
# Normalized times have then differed by 18%, or 22% with the sides swapped.
APART_ALLOWANCE = 0.25


def compare_rounds(
    base: Mapping[str, CaseNote], head: Mapping[str, CaseNote], ids: list[str], raw: bool
) -> tuple[list[CaseChange], list[Notice]]:
    """Judge each case from its rounds. With ``raw``, compare times that are not normalized."""
    untimed = {case_id: _untimed(case_id, base.get(case_id), head.get(case_id)) for case_id in ids}
    timed = {i: from_one_run(base[i], head[i]) for i in ids if untimed[i] is None}
    changes = [
        untimed[case_id] or _change(case_id, *timed[case_id], ALPHA / len(timed), raw)
        for case_id in ids
    ]

    notices = []
    if apart := [i for i, (before, after) in timed.items() if before.runs != after.runs]:
        widened = f"each interval allows for a drift of {APART_ALLOWANCE:.0%} in either direction"
        effect = "they get no verdict" if raw else widened
        message = f"For {count(len(apart), 'case')}, the sides were not measured in one run, so "
        notices.append(Notice("measured-apart", f"{message}{effect}.", "Use `asv continuous`."))
    if few := [c for c in changes if c.id in timed and c.low is None and c.id not in apart]:
        message = (
            f"There are too few rounds to give {count(len(few), 'case')} a confidence interval."
        )
        remedy = "Let `asv continuous` finish, without `--quick` or a low `-a rounds`."
        notices.append(Notice("too-few-rounds", message, remedy))
    return changes, notices


def _untimed(case_id: str, base: CaseNote | None, head: CaseNote | None) -> CaseChange | None:
    sides = {"base": base, "head": head}
    if failures := {name: side.failed for name, side in sides.items() if side and side.failed}:
        return CaseChange(case_id, "failed", reason=by_side(failures))
    if skips := {name: side.skipped for name, side in sides.items() if side and side.skipped}:
        only_on_head = list(skips) == ["head"] and base is not None
        return CaseChange(case_id, "failed" if only_on_head else "skipped", reason=by_side(skips))
    if base is None or head is None:
        return CaseChange(case_id, "skipped", reason=f"not run on {'head' if base else 'base'}")
    if base.version != head.version:
        reason = "the sides were measured by different versions of the case"
        return CaseChange(case_id, "skipped", reason=reason)
    return None


def _change(case_id: str, base: CaseNote, head: CaseNote, alpha: float, raw: bool) -> CaseChange:
    # Use one scale for both sides, in case the machine was recalibrated between them.
    reference_ns = base.rounds[-1].reference_ns
    before, after = (
        [note.raw_ns if raw else note.ratio * reference_ns for note in side.rounds]
        for side in (base, head)
    )
    base_ns, head_ns = median(before), median(after)
    delta_ns = head_ns - base_ns
    apart = base.runs != head.runs
    interval = None if raw and apart else shift_interval(before, after, alpha)
    if interval:
        # asv shows the medians, and their difference can lie just outside the interval.
        low, high = min(interval.low, delta_ns), max(interval.high, delta_ns)
        if apart:
            low = (base_ns + low) / (1 + APART_ALLOWANCE) - base_ns
            high = (base_ns + high) * (1 + APART_ALLOWANCE) - base_ns
        interval = Interval(low, high)
    return CaseChange(
        id=case_id,
        verdict=judge(base_ns, delta_ns, interval),
        base=base_ns,
        head=head_ns,
        delta=delta_ns,
        low=interval.low if interval else None,
        high=interval.high if interval else None,
        base_rounds=len(before),
        head_rounds=len(after),
    )
