"""Which cases outside the default set a diff adds to a comparison."""

from collections.abc import Callable, Collection, Mapping, Sequence

from ..base.case_id import split_size
from ..targets.side import CaseInfo
from .changed_code import ChangedCode
from .coverage import Traces, cases_that_run

# Tracing a compiled case means compiling it, which takes seconds. Only these folders warrant it.
_COMPILERS = {
    "compile": ("torch/_dynamo/", "torch/_inductor/", "torch/_functorch/", "torch/csrc/dynamo/"),
    "thunder": ("thunder/",),
}
# Any other library leaves torchao's cases as they are.
_BEHIND_TORCHAO = ("torch/", "torchao/")


def candidates(code: ChangedCode | None, others: Sequence[CaseInfo]) -> list[str]:
    """Return the cases that are worth tracing, because they could run a changed file."""
    files = set(code.traced_files) - code.unread if code else ()
    return [case.id for case in others if any(map(_can_run(case), files))]


def added_cases(
    code: ChangedCode | None, traces: Traces, broken: Mapping[str, Collection[str]]
) -> list[str]:
    """Return the traced cases that run a changed line, or that work only on the base.

    ``broken`` has the sides on which each case raised or died.
    """
    # How a cost grows shows only if every size of its sweep is measured.
    running = {split_size(case)[0] for case in cases_that_run(code, traces)}
    return [
        case
        for case in traces
        if "base" not in broken[case] and ("head" in broken[case] or split_size(case)[0] in running)
    ]


def _can_run(case: CaseInfo) -> Callable[[str], bool]:
    folders = _COMPILERS.get(case.executor, _BEHIND_TORCHAO if case.process == "torchao" else "")
    return lambda file: file.startswith(folders)
