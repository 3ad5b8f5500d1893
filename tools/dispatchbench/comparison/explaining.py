"""The pipeline's last step: finding the functions and lines behind each finding."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import some
from ..changes.selection import Choice
from ..explain import counts, profiling
from ..explain.case_selection import has_native_cause, unexplained
from ..instruments.imports import Imports
from ..instruments.inspector import Conditions
from ..targets.preparer import Preparer
from ..targets.provenance import same_binaries
from ..targets.resolve import Resolver, Target
from ..targets.side import sized_alike
from ..verdicts.model import CaseChange, Reason
from ..verdicts.revision import as_timed
from ..workers.launcher import DEFAULT_TIMEOUT_S
from .model import Comparison
from .options import Options
from .programs.cases import with_programs

_MOST_PROFILED = 4

Save = Callable[[Comparison], Comparison]
"""Stores a comparison, and returns it as stored. It is called again with each explanation."""


def by_counts(comparison: Comparison) -> Comparison:
    """Explain the findings whose instructions were counted. This measures nothing more."""
    two_builds, cases = not same_binaries(comparison.base, comparison.head), []
    for case in comparison.cases:
        moved = as_timed(case).cost.is_finding
        if moved and comparison.counting:
            case = counts.explain_count(case, two_builds)
        cases.append(counts.explain_time(case) if moved else case)
    return replace(comparison, cases=tuple(cases))


def by_sampling(
    comparison: Comparison,
    imports: Imports,
    options: Options,
    save: Save,
    required: Sequence[str] = (),
) -> Comparison:
    """Profile the largest changes in time that counts have not explained, and ``required``."""
    findings, pairing = comparison.having("slower", "faster"), comparison.pairing
    cases = findings if options.native else [*unexplained(findings), *_stand_ins(comparison)]
    if not options.native:
        cases = [c for c in cases if c.id in required or not _is_explained_alike(c, comparison)]
    if not cases or comparison.unit != "ns":
        return comparison
    started, native = time.monotonic(), options.native or _needs_native(comparison)
    # The notices of an earlier profiling do not describe this one.
    kept = [each for each in comparison.notices if each.code not in profiling.NOTICE_CODES]
    forks = not pairing or (pairing.forks > 0 and all(n.code != "failed-in-fork" for n in kept))
    most = 1 if native or options.quick else _MOST_PROFILED
    latest = replace(comparison, notices=tuple(kept))

    def keep(done: CaseChange) -> None:
        nonlocal latest
        cases = tuple(replace(done, cost=c.cost) if c.id == done.id else c for c in latest.cases)
        latest = save(replace(latest, cases=cases))

    profiled = profiling.profile(cases, imports, most, native, forks, keep, required)
    explained = replace(
        latest,
        shared_frames=profiled.shared_frames,
        notices=tuple(dict.fromkeys([*latest.notices, *profiled.notices])),
        pairing=pairing and replace(pairing, profiling_seconds=time.monotonic() - started),
    )
    return save(explained)


def _is_explained_alike(case: CaseChange, comparison: Comparison) -> bool:
    """Check whether it runs only native edits, whose cost the counts of another case explain."""
    own = [change for change in comparison.changes or () if case.id in change.cases]
    explained = {c.id for c in comparison.having(case.verdict) if has_native_cause(c)}
    return bool(own) and all(
        not change.file.endswith(".py") and explained.intersection(change.cases) for change in own
    )


def _stand_ins(comparison: Comparison) -> Iterator[CaseChange]:
    """A change may be a finding although none of its cases is. One of them then shows its lines."""
    for effect in (each for each in comparison.effects if each.verdict in ("slower", "faster")):
        own = [case for case in comparison.cases if case.id in effect.calls]
        if all(case.verdict != effect.verdict for case in own):
            is_slower = effect.verdict == "slower"
            case = min(own, key=lambda each: ((each.cost.delta or 0) > 0) != is_slower)
            yield replace(
                case, cost=replace(case.cost, verdict=effect.verdict, reason=Reason.POOLED)
            )


def _needs_native(comparison: Comparison) -> bool:
    """Check whether two builds have a change that no count explains, even as Python code."""
    if sys.platform != "linux" or same_binaries(comparison.base, comparison.head):
        return False
    changed = comparison.having("slower", "faster")
    uncounted = any(case.explanation is None for case in changed)
    return uncounted and not any(map(has_native_cause, changed))


def of_stored(
    comparison: Comparison, resolver: Resolver, targets: tuple[Target, Target], save: Save
) -> Comparison:
    """Profile stored results: every slower case, and each distinct cause among the faster ones."""
    *set_up, report = comparison.commands
    comparison = replace(comparison, commands=(*set_up, f"{report} --profile"))
    cases = unexplained(comparison.cases)
    try:
        if comparison.head.cases_file and not resolver.cases_file:
            resolver.use_cases_file(Path(comparison.head.cases_file))
        resolver.statements = comparison.head.statements
        preparer, choice = Preparer(resolver), Choice().exactly(case.id for case in cases)
        own = (each for each in comparison.head.program_cases if each.file)
        files = [
            (Path(f), [c.origin.partition("::")[2]]) for c in own if Path(f := str(c.file)).exists()
        ]
        choice = replace(choice, benchmarks=files)
        sides = sized_alike(*preparer.sides(*targets))
        base, head = with_programs(preparer, targets, sides, None, choice, Conditions())[0]
        for now, then in ((base.provenance, comparison.base), (head.provenance, comparison.head)):
            if (now.build_id, now.python_build) != (then.build_id, then.python_build):
                raise InputError("The installed binaries have changed since the cases were timed.")
        if unknown := [case.id for case in cases if case.id not in head.cases]:
            raise InputError(f"Cannot find {some(unknown)} among the cases. Is `--cases` missing?")
    except InputError as error:
        message = f"There are timings but no profiles. {error}"
        notice = Notice("no-profiles", message, "Run `asv continuous` again.")
        return replace(comparison, notices=(*comparison.notices, notice))
    slower = [case.id for case in cases if case.verdict == "slower"]
    with Imports(base, head, Conditions(DEFAULT_TIMEOUT_S)) as imports:
        return by_sampling(comparison, imports, Options(), save, slower)
