"""The engine, which measures two targets with an instrument and returns their comparison."""

import platform
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..base.notices import Notice
from ..base.text import by_side
from ..instruments.protocol import Instrument, Watch
from ..instruments.results import CaseChange
from ..targets.provenance import Provenance, build_command, pair_notices
from ..targets.resolve import Target
from ..targets.selection import Choice
from ..targets.side import CaseInfo, Preparer, Side
from .model import Comparison


def compare(
    base: Target,
    head: Target,
    cases: Choice,
    instrument: Instrument,
    preparer: Preparer,
    watch: Watch = lambda share_done, state: None,
) -> Comparison:
    """Measure the chosen cases on both targets. After Ctrl-C, return a ``partial`` comparison."""
    preparer.resolver.check_comparable(base, head)
    base_side, head_side = preparer.sides(base, head)
    ids = cases.among({**base_side.cases, **head_side.cases})
    comparison = compare_prepared(base_side, head_side, ids, instrument, watch)
    preparer.resolver.check_not_rebuilt(comparison.base, comparison.head)
    return replace(comparison, notices=(*base.notices, *comparison.notices))


def compare_prepared(
    base: Side, head: Side, ids: Sequence[str], instrument: Instrument, watch: Watch
) -> Comparison:
    skips = {case: skip_reason(base, head, case, instrument.why_unfit) for case in ids}
    measured = instrument.measure(base, head, [case for case in ids if not skips[case]], watch)
    pair = base.provenance, head.provenance
    command, rerun_flags = command_for(*pair), measured.settle_flags
    comparison = Comparison(
        *pair,
        machine=platform.node(),
        times=measured.times,
        confidence=measured.confidence,
        commands=(shlex.join([*command, *measured.flags]),),
        cases=tuple(
            measured.changes.get(case) or CaseChange(case, "skipped", reason=skips[case])
            for case in ids
        ),
        notices=(*pair_notices(*pair, by_asv=False, case_ids=measured.changes), *measured.notices),
        margin=measured.margin,
        pairing=measured.pairing,
        counting=measured.counting,
        unit=instrument.unit,
        method=measured.method,
        settle_command=shlex.join([*command, *rerun_flags]) if rerun_flags else None,
    )
    return interrupted(comparison) if measured.interrupted else comparison


def skip_reason(
    base: Side, head: Side, case: str, unfit: Callable[[CaseInfo], str | None] = lambda info: None
) -> str | None:
    """Return why the case must be skipped, if it must. ``unfit`` gives the instrument's reason."""
    sides = {"base": base.cases.get(case), "head": head.cases.get(case)}
    reasons = {
        name: unfit(info) or info.skip_reason if info else "no such case"
        for name, info in sides.items()
    }
    return by_side({name: reason for name, reason in reasons.items() if reason}) or None


def interrupted(comparison: Comparison) -> Comparison:
    if comparison.partial:
        return comparison
    message = "The run was interrupted, so these results are partial."
    notice = Notice("partial", message, "The verdicts that it reached are still valid.")
    return replace(comparison, partial=True, notices=(notice, *comparison.notices))


def command_for(base: Provenance, head: Provenance) -> list[str]:
    command = ["dispatchbench", "compare", base.lasting_name, head.lasting_name]
    if repo := base.repo or head.repo:
        command += ["--repo", repo]
    if head.package != "torch":
        command += ["--package", head.package]
    if built_by := build_command(base, head):
        command += ["--build", built_by]
    return [*command, "--cases", head.cases_file] if head.cases_file else command
