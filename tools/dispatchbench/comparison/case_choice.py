"""The pipeline's step that chooses the cases: the user's, and those that the diff adds."""

from collections.abc import Callable
from dataclasses import dataclass

from ..base.case_id import BENCHMARK_PREFIX
from ..changes.added_cases import added_cases, candidates
from ..changes.changed_code import ChangedCode
from ..changes.coverage import Traces
from ..changes.selection import Choice
from ..instruments.inspector import Inspector
from ..render.progress import progress
from ..targets.side import CaseInfo, Side
from ..verdicts.model import Metric
from ..verdicts.untimed import untimed
from .library_cases import library_cases, without_faint


@dataclass(frozen=True)
class Chosen:
    cases: dict[str, Metric | None]
    """Every case of the report, in order, with its verdict if it cannot be measured."""
    added: list[str]
    traces: Traces
    by_user: bool
    """Whether the user named the cases or gave their own, in place of the default set."""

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
    has_statements, files = bool(base.provenance.statements), code.traced_files if code else ()
    optional = [] if has_statements else choice.may_add(infos)
    optional = [case for case in optional if not infos[case].lacks_route]
    by_user = choice.is_narrowed or has_statements
    is_bare_library = head.provenance.package != "torch" and not head.provenance.cases_file
    if code and is_bare_library and not (by_user or choice.everything):
        ids, traced = library_cases(inspector, code, [*given, *optional], infos, verdicts)
        added = [case for case in optional if case in ids]
    else:
        others = candidates(code, [infos[case] for case in optional if not verdicts[case]])
        traced = inspector.trace([*(c for c in given if not verdicts[c]), *others], files)
        traced = {case: without_faint(code, infos[case], own) for case, own in traced.items()}
        broken = {case: traced[case].broken for case in others}
        added = added_cases(code, {case: traced[case].lines for case in others}, broken)
        added += [case for case in optional if (own := verdicts[case]) and own.verdict == "failed"]
        ids = {*given, *added}
    return Chosen(
        {case: verdict for case, verdict in verdicts.items() if case in ids},
        added,
        {case: traced[case].lines for case in infos if case in ids and case in traced},
        by_user,
    )


def all_cases(base: Side, head: Side) -> dict[str, CaseInfo]:
    """Merge the sides' cases. If the head has lost its own, the base says which are the default."""
    has_own, kept = (
        any(case.needs_cases_file and not case.is_in_program for case in side.cases.values())
        for side in (base, head)
    )
    lost = head.cases_error or not kept
    return {**head.cases, **base.cases} if lost and has_own else {**base.cases, **head.cases}
