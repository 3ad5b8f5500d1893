"""Inspecting the chosen cases, and adding every other case that runs a changed line."""

from collections.abc import Callable, Sequence

from ..base.case_id import split_size
from ..instruments.inspector import Inspector
from ..targets.side import CaseInfo
from . import coverage
from .changed_code import ChangedCode

# Tracing a compiled case means compiling it, which takes seconds. Only these folders warrant it.
_COMPILERS = {
    "compile": ("torch/_dynamo/", "torch/_inductor/", "torch/_functorch/"),
    "thunder": ("thunder/",),
}
# Any other library leaves torchao's cases as they are.
_BEHIND_TORCHAO = ("torch/", "torchao/")


def inspect_and_extend(
    inspector: Inspector,
    code: ChangedCode | None,
    chosen: Sequence[str],
    others: Sequence[CaseInfo],
) -> list[str]:
    """Return those of the ``others`` that run a changed line, or that work only on the base."""
    files = list(code.python) if code else []
    candidates = [case.id for case in others if any(map(_can_run(case), files))]
    inspector.trace([*chosen, *candidates])
    # How a cost grows shows only if every size of its sweep is measured.
    running = {split_size(case)[0] for case in running_changes(inspector, code, candidates)}
    added = [
        case
        for case in candidates
        if inspector.is_broken_by_head(case)
        or (split_size(case)[0] in running and not inspector.is_broken_on_base(case))
    ]
    inspector.measure([*chosen, *added])
    return added


def running_changes(inspector: Inspector, code: ChangedCode | None, ids: Sequence[str]) -> set[str]:
    traces = {case: inspector.lines_run(case) for case in ids}
    changes = coverage.changes(code, traces) if code else ()
    return {case for change in changes for case in change.cases}


def _can_run(case: CaseInfo) -> Callable[[str], bool]:
    folders = _COMPILERS.get(case.executor, _BEHIND_TORCHAO if case.process == "torchao" else "")
    return lambda file: file.startswith(folders)
