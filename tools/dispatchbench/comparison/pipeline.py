"""The one way to compare two targets. `asv continuous`, `compare`, `bisect` and the API adapt it.

    resolve -> find the changes -> choose cases -> measure -> judge -> save -> explain

Measuring and judging alternate, because a case gets samples until it has a verdict.
"""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..base.notices import Notice
from ..changes import coverage
from ..changes.call_counts import call_counts
from ..changes.changed_code import changed_code
from ..changes.selection import Choice
from ..instruments.imports import Imports
from ..instruments.inspector import Inspector
from ..render.progress import watching
from ..targets import gpu
from ..targets.preparer import Preparer
from ..targets.provenance import pair_notices
from ..targets.resolve import Target
from ..verdicts.import_rule import with_import
from ..verdicts.model import CaseChange
from ..verdicts.revision import without_false_gain, without_false_saving
from ..verdicts.untimed import passed_over
from . import explaining
from .case_choice import Chosen, choose
from .explaining import Save
from .job import Job
from .metrics import cold_calls, registry
from .metrics.cost import Cost
from .metrics.inspection import Inspection, inspect
from .metrics.long_runs import needing_long_slices
from .model import Comparison
from .options import Options
from .programs.cases import check_sources, with_programs


def compare(
    preparer: Preparer,
    targets: tuple[Target, Target],
    choice: Choice,
    cost: Cost,
    save: Save = lambda comparison: comparison,
    spent_s: float = 0.0,
    upcoming: Sequence[Target] = (),
) -> Comparison:
    """After Ctrl-C, return a ``partial`` comparison. ``spent_s`` counts toward the time limit.

    The preparer keeps the processes of the ``upcoming`` targets, and the caller then closes it.
    """
    resolver = preparer.resolver
    resolver.check_comparable(*targets)
    check_sources(preparer, targets[1], choice)
    resolver.build_missing(*targets)
    started = time.monotonic() - spent_s
    with contextlib.ExitStack() as stack:
        stack.callback(preparer.close, upcoming)
        base, head = preparer.pair(*targets, upcoming)
        code = changed_code(resolver, *targets)
        prepared = time.monotonic()
        (base, head), about_the_tests = with_programs(
            preparer, targets, (base, head), code and code.in_python(), choice, cost.conditions
        )
        search_s = time.monotonic() - prepared
        code = code and code.after_reading(base.files_read() | head.files_read())
        compiled = code.compiled if code else None
        with Inspector(base, head, cost.conditions, preparer.idle_worker, compiled) as inspector:
            chosen = choose(inspector, code, choice, cost.why_unfit)
            cases, shared = chosen.measurable, inspector.shared_imports(chosen.measurable)
            code = code and code.after_reading(base.files_read() | head.files_read())
            reach = coverage.reach(code, cases, chosen.traces)
            infos = [head.cases[case] for case in cases]
            cost.check_time(infos, len(reach.affected), time.monotonic() - started - search_s)
            inspected = inspect(inspector, reach.affected, registry.inspected())
            code = code and code.after_reading(base.files_read() | head.files_read())
            changes = coverage.changes(code, chosen.traces) if code else None
            may_hide = cost.uses_short_blocks and (code is None or code.functions or code.others)
            uneven = needing_long_slices(inspector, cases, changes) if may_hide else set()
        trial = preparer.for_timing(base, head, upcoming)
        imports = stack.enter_context(Imports(base, head, cost.conditions, shared, trial))
        tests = (case.id for case in head.provenance.program_cases)
        job = Job(
            base,
            head,
            cases,
            choice.flags,
            code,
            choice.source_flags,
            running=coverage.cases_that_run(code, chosen.traces),
            added=chosen.added if chosen.by_user else [*chosen.added, *tests],
            uneven=uneven,
            untouched=coverage.reach(code, cases, chosen.traces).untouched
            - uneven
            - chosen.badly_traced,
            calls=call_counts(code, changes or (), chosen.paths)
            if code and not code.others
            else {},
            edits=coverage.functions_by_case(changes or ()),
            imports=imports,
            changes_import=any(change.at_import for change in changes or ()),
            started=started,
            inspection_s=time.monotonic() - prepared,
            search_s=search_s,
        )
        with watching(cost.announcement) as watch:
            measured = cost.measure(job, watch)
        resolver.check_not_rebuilt(measured.base, measured.head)
        about_the_input = (*targets[0].notices, *about_the_tests)
        comparison = _completed(measured, job, chosen, inspected, about_the_input)
        return _saved_and_explained(comparison, imports, cost.options, save)


def _completed(
    measured: Comparison,
    job: Job,
    chosen: Chosen,
    inspected: Mapping[str, Inspection],
    about_the_input: tuple[Notice, ...],
) -> Comparison:
    """Add the other metrics, the cases that could not be measured, coverage and warnings."""
    cases = {case: CaseChange(case, cost) for case, cost in chosen.cases.items() if cost}
    working = {
        c.id: inspected[c.id] for c in measured.cases if c.id in inspected and c.verdict != "failed"
    }
    for case in measured.cases:
        metrics = working[case.id].metrics if case.id in working else {}
        case = replace(case, cost=passed_over(case.id, case.cost))
        case = replace(case, metrics={**case.metrics, **metrics})
        case = replace(case, expression=job.head.cases[case.id].expression)
        cases[case.id] = without_false_gain(with_import(case, measured.import_time))
    traces = {case: lines for case, lines in chosen.traces.items() if cases[case].is_measured}

    changes = coverage.changes(job.code, traces, bool(measured.import_time)) if job.code else None

    pair = measured.base, measured.head
    own = list(measured.notices)
    tried = [case.id for case in cases.values() if case.verdict != "skipped"]
    notices = (
        *about_the_input,
        *own[: measured.partial],  # That the run was interrupted comes first.
        *pair_notices(*pair, by_asv=False, case_ids=tried),
        *gpu.no_pair_notices(pair, cases),
        *{**job.base.drift_notices(chosen.cases), **job.head.drift_notices(chosen.cases)}.values(),
        *own[measured.partial :],
        *cold_calls.notices(working),
    )
    return replace(
        measured,
        cases=tuple(cases[case] for case in chosen.cases),
        notices=notices,
        changes=changes,
        effects=tuple(without_false_saving(each, cases) for each in measured.effects),
        changed_files=coverage.changed_files(job.code, traces),
        added_cases=tuple(chosen.added),
        cases_were_chosen=chosen.by_user,
    )


def _saved_and_explained(
    comparison: Comparison, imports: Imports, options: Options, save: Save
) -> Comparison:
    """Save before profiling, because that is slow and the run may be killed during it."""

    def keep(newer: Comparison) -> Comparison:
        nonlocal comparison
        return (comparison := save(newer))

    try:
        keep(explaining.by_counts(comparison) if options.profile else comparison)
        if not options.profile or comparison.partial:
            return comparison
        return explaining.by_sampling(comparison, imports, options, keep)
    except KeyboardInterrupt:
        return save(comparison.interrupted())
