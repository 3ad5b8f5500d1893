"""The pipeline's step that chooses the cases: the user's, and those that the diff adds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..base.case_id import BENCHMARK_PREFIX, split_size
from ..changes.added_cases import added_cases, candidates
from ..changes.changed_code import ChangedCode
from ..changes.coverage import Traces, cases_that_run, changes
from ..changes.selection import Choice
from ..instruments.inspector import Inspector, Traced
from ..measured.replies import Path
from ..render.progress import progress
from ..targets.side import CaseInfo, Side
from ..verdicts.model import Metric
from ..verdicts.untimed import skipped, untimed
from .library_cases import MOST_ALIKE, library_cases, needed, seems_to_differ, without_faint

# If more of the optional cases, or of the default ones, run the change, a varied sample is timed.
_MOST_ADDED, _MOST_RUNNING = 12, 72


@dataclass(frozen=True)
class Chosen:
    cases: dict[str, Metric | None]
    """Every case of the report, in order, with its verdict if it cannot be measured."""
    added: list[str]
    traces: Traces
    by_user: bool
    """Whether the user named the cases or gave their own, in place of the default set."""
    paths: Mapping[str, tuple[Sequence[Path], Sequence[Path]]]
    badly_traced: set[str]
    """The cases whose trace ended early, and so may have missed some of the change."""

    @property
    def measurable(self) -> list[str]:
        return [case for case, verdict in self.cases.items() if verdict is None]


def choose(
    inspector: Inspector,
    code: ChangedCode | None,
    choice: Choice,
    unfit: Callable[[CaseInfo], str | None],
) -> Chosen:
    base, head = inspector.sides.values()
    infos = all_cases(base, head)
    verdicts = {case: untimed(base, head, case, unfit) for case in infos}
    given = choice.among(infos, BENCHMARK_PREFIX)
    progress("Checking which changed lines the cases run, and their memory and results")
    has_statements = bool(base.provenance.statements)
    optional = [] if has_statements else choice.may_add(infos)
    optional = [case for case in optional if not infos[case].lacks_route]
    by_user = choice.is_narrowed or has_statements
    is_bare_library = head.provenance.package != "torch" and not head.provenance.cases_file
    if code and is_bare_library and not (by_user or choice.everything):
        ids, traced = library_cases(inspector, code, [*given, *optional], infos, verdicts)
        added = [case for case in optional if case in ids]
    else:
        working = [case for case in given if not verdicts[case]]
        traced, others = _traced(
            inspector, code, working, [infos[c] for c in optional if not verdicts[c]]
        )
        traced = {case: without_faint(code, infos[case], own) for case, own in traced.items()}
        broken = {case: traced[case].broken for case in others}
        added = added_cases(code, {case: traced[case].lines for case in others}, broken)
        if code and len(added) > _MOST_ADDED:
            added = _sample(code, added, traced)
        added += [case for case in optional if (own := verdicts[case]) and own.verdict == "failed"]
        ids = {*given, *added}
        running = cases_that_run(code, {case: traced[case].lines for case in working})
        if code and len(running) > _MOST_RUNNING and not (by_user or choice.everything):
            alike = running - {*_sample(code, [c for c in working if c in running], traced)}
            verdicts |= dict.fromkeys(
                alike, skipped("other cases stand for it, as they run the same changed lines")
            )
    return Chosen(
        {case: verdict for case, verdict in verdicts.items() if case in ids},
        added,
        {c: traced[c].lines for c in infos if c in ids and c in traced and not verdicts[c]},
        by_user,
        {case: own.paths for case, own in traced.items()},
        {case for case, own in traced.items() if own.broken},
    )


def _traced(
    inspector: Inspector, code: ChangedCode | None, given: list[str], optional: list[CaseInfo]
) -> tuple[dict[str, Traced], list[str]]:
    """Return the traces, and the optional cases that have one.

    Importing torchao takes seconds, so its cases wait for a changed line that no other runs.
    """
    files, every = code.traced_files if code else (), candidates(code, optional)
    is_own = any(file.startswith("torchao/") for file in files)
    later = {case.id for case in optional if case.process == "torchao" and not is_own}
    traced = inspector.trace([*given, *(case for case in every if case not in later)], files)
    lines = {case: own.lines for case, own in traced.items()}
    if code and not all(change.is_fully_run for change in changes(code, lines)):
        traced |= inspector.trace([case for case in every if case in later], files)
    return traced, [case for case in every if case in traced]


def _sample(code: ChangedCode, cases: list[str], traced: Mapping[str, Traced]) -> list[str]:
    """No other case shows how a cost grows, but a sweep's many instructions are slow to count."""
    sweeps = [case for case in cases if split_size(case)[0] != case]
    in_python = cases_that_run(code.in_python(), {case: traced[case].lines for case in sweeps})
    kept_sweeps = {
        split_size(case)[0] for case in in_python or sweeps * (not code.compiled.functions)
    }
    differing = [case for case in cases if seems_to_differ(traced[case])][:MOST_ALIKE]
    kept = {
        *(case for case in sweeps if split_size(case)[0] in kept_sweeps),
        *differing,
        *needed(code, [case for case in cases if case not in sweeps], traced, set()),
    }
    return [case for case in cases if case in kept]


def all_cases(base: Side, head: Side) -> dict[str, CaseInfo]:
    """Merge the sides' cases. If the head has lost its own, the base says which are the default."""
    has_own, kept = (
        any(case.needs_cases_file and not case.is_in_program for case in side.cases.values())
        for side in (base, head)
    )
    lost = head.cases_error or not kept
    return {**head.cases, **base.cases} if lost and has_own else {**base.cases, **head.cases}
