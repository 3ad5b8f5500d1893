"""The engine, which measures two targets with an instrument and returns their comparison."""

import contextlib
import platform
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..base.notices import Notice
from ..base.text import by_side
from ..changes import added_cases, coverage
from ..changes.changed_code import ChangedCode, changed_code
from ..changes.selection import Choice
from ..instruments.inspector import Inspector
from ..render.progress import progress
from ..targets import gpu, statements
from ..targets.found_types import constructed_differently
from ..targets.provenance import Provenance, build_command, pair_notices
from ..targets.resolve import Target
from ..targets.side import CaseInfo, Preparer, Side
from ..verdicts.model import CaseChange
from .metrics.cost import Focus, Instrument, Watch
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
    with contextlib.closing(preparer):
        old, new = preparer.pair(base, head)
        infos = all_cases(old, new)
        ids, code = cases.among(infos), changed_code(preparer.resolver, base, head)
        left_out = {case: untimed(old, new, case, instrument.why_unfit) for case in infos}
        chosen = [case for case in ids if not left_out[case]]
        optional = [] if old.statements else cases.may_add(infos)
        optional = [case for case in optional if not infos[case].lacks_route]

        started, files = time.monotonic(), code.python if code else ()
        progress("Checking which changed lines the cases run, their first calls and their memory")
        with Inspector(old, new, files, instrument.conditions, preparer.take_worker) as inspector:
            others = [infos[case] for case in optional if not left_out[case]]
            added = added_cases.inspect_and_extend(inspector, code, chosen, others)
    added += [c.id for c in map(left_out.get, optional) if c and c.verdict == "failed"]
    ids = [case for case in infos if case in ids or case in added]
    running = added_cases.running_changes(inspector, code, ids)
    native_files = code.native.intersection(code.others) if code else ()
    instrument.focus = Focus(running, native_files, time.monotonic() - started, added)

    comparison = compare_prepared(old, new, ids, instrument, watch, code)
    preparer.resolver.check_not_rebuilt(comparison.base, comparison.head)
    results = tuple(map(inspector.with_results, comparison.cases))
    traces = {case.id: inspector.lines_run(case.id) for case in results if case.base is not None}
    return replace(
        comparison,
        cases=results,
        notices=(*base.notices, *comparison.notices, *inspector.notices(results)),
        changes=coverage.changes(code, traces) if code else None,
        added_cases=tuple(added),
    )


def all_cases(base: Side, head: Side) -> dict[str, CaseInfo]:
    """Merge the sides' cases. If the head has lost its own, the base says which are the default."""
    lost = head.cases_error or not any(case.needs_cases_file for case in head.cases.values())
    has_own = any(case.needs_cases_file for case in base.cases.values())
    return {**head.cases, **base.cases} if lost and has_own else {**base.cases, **head.cases}


def compare_prepared(
    base: Side,
    head: Side,
    ids: Sequence[str],
    instrument: Instrument,
    watch: Watch,
    code: ChangedCode | None = None,
) -> Comparison:
    left_out = {case: untimed(base, head, case, instrument.why_unfit) for case in ids}
    measured = instrument.measure(base, head, [case for case in ids if not left_out[case]], watch)
    pair = base.provenance, head.provenance
    command, rerun_flags = command_for(*pair), measured.settle_flags
    notices = pair_notices(*pair, by_asv=False, case_ids=measured.changes)
    notices += gpu.no_pair_notices(pair, ids)
    notices += {**base.drift_notices(ids), **head.drift_notices(ids)}.values()
    comparison = Comparison(
        *pair,
        machine=platform.node(),
        times=measured.times,
        confidence=measured.confidence,
        commands=(shlex.join([*command, *measured.flags]),),
        cases=tuple(left_out[case] or measured.changes[case] for case in ids),
        notices=(*notices, *measured.notices),
        margin=measured.margin,
        pairing=measured.pairing,
        counting=measured.counting,
        unit=instrument.unit,
        method=measured.method,
        settle_command=shlex.join([*command, *rerun_flags]) if rerun_flags else None,
        changed_files=coverage.changed_files(code, measured.native_lines) if code else (),
    )
    return interrupted(comparison) if measured.interrupted else comparison


def untimed(
    base: Side, head: Side, case: str, unfit: Callable[[CaseInfo], str | None] = lambda info: None
) -> CaseChange | None:
    """Return the result of a case that cannot be measured. ``unfit`` is the instrument's reason."""
    reasons = {}
    for name, side in (("base", base), ("head", head)):
        info = side.cases.get(case)
        if reason := (unfit(info) or info.skip_reason) if info else side.why_missing(case):
            reasons[name] = reason
    if list(reasons) == ["head"]:
        return CaseChange(case, "failed", reason=by_side(reasons))
    if not reasons:
        old, new = base.provenance, head.provenance
        cause = constructed_differently(case, old.types, new.types)
        cause = cause or gpu.why_no_pair((old, new), case)
        return CaseChange(case, "skipped", reason=cause) if cause else None
    if case not in head.cases:
        reasons["head"] = reasons["base"]
    return CaseChange(case, "skipped", reason=by_side(reasons))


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
    if head.package != "torch" and not head.package_was_found:
        command += ["--package", head.package]
    if built_by := build_command(base, head):
        command += ["--build", built_by]
    command += statements.flags(head.statements)
    return [*command, "--cases", head.cases_file] if head.cases_file else command
