"""Comparing stored rounds that were not measured in process pairs, such as those of `asv run`."""

from collections.abc import Mapping

from ...base.notices import Notice
from ...base.text import count
from ...verdicts.model import CaseChange, Metric
from ...verdicts.unpaired import APART_ALLOWANCE, judge_rounds
from ...verdicts.untimed import failed, skipped, unavailable
from ...verdicts.verdict import ALPHA
from .notes import CaseNote
from .shared_runs import from_one_run


def compare_rounds(
    base: Mapping[str, CaseNote], head: Mapping[str, CaseNote], ids: list[str], raw: bool
) -> tuple[list[CaseChange], list[Notice]]:
    """Judge each case from its rounds. With ``raw``, compare times that are not normalized."""
    untimed = {case_id: _untimed(base.get(case_id), head.get(case_id)) for case_id in ids}
    timed = {i: from_one_run(base[i], head[i]) for i in ids if untimed[i] is None}
    changes = [
        CaseChange(i, untimed[i] or _change(*timed[i], ALPHA / len(timed), raw)) for i in ids
    ]

    notices = []
    if apart := [i for i, (before, after) in timed.items() if before.runs != after.runs]:
        widened = f"each interval allows for a drift of {APART_ALLOWANCE:.0%} in either direction"
        effect = "they get no verdict" if raw else widened
        message = f"For {count(len(apart), 'case')}, the sides were not measured in one run, so "
        notices.append(Notice("measured-apart", f"{message}{effect}.", "Use `asv continuous`."))
    if few := [c for c in changes if c.id in timed and c.cost.low is None and c.id not in apart]:
        message = (
            f"There are too few rounds to give {count(len(few), 'case')} a confidence interval."
        )
        remedy = "Let `asv continuous` finish, without `--quick` or a low `-a rounds`."
        notices.append(Notice("too-few-rounds", message, remedy))
    return changes, notices


def _untimed(base: CaseNote | None, head: CaseNote | None) -> Metric | None:
    sides = {"base": base, "head": head}
    if failures := {name: side.failed for name, side in sides.items() if side and side.failed}:
        return failed(failures)
    if skips := {name: side.skipped for name, side in sides.items() if side and side.skipped}:
        return unavailable(skips, base_has_it=base is not None)
    if base is None or head is None:
        return skipped(f"not run on {'head' if base else 'base'}")
    if base.version != head.version:
        return skipped("the sides were measured by different versions of the case")
    return None


def _change(base: CaseNote, head: CaseNote, alpha: float, raw: bool) -> Metric:
    # Use one scale for both sides, in case the machine was recalibrated between them.
    reference_ns = base.rounds[-1].reference_ns
    before, after = (
        [note.raw_ns if raw else note.ratio * reference_ns for note in side.rounds]
        for side in (base, head)
    )
    return judge_rounds(before, after, alpha, base.runs != head.runs, raw)
