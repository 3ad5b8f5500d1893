"""How often each case calls each changed function, counting the calls that run a changed line."""

from collections.abc import Mapping, Sequence

from ..measured.replies import Path
from .changed_code import ChangedCode
from .coverage import Change
from .goals import Goal, goals

Function = tuple[str, str]
"""A changed function's file and name."""
Calls = Mapping[Function, Mapping[str, float]]
"""For each changed function, its calls in one call of each case that runs it."""


def call_counts(
    code: ChangedCode,
    changes: Sequence[Change],
    paths: Mapping[str, tuple[Sequence[Path], Sequence[Path]]],
) -> Calls:
    """If the sides call a function unequally often, the larger number counts."""
    sides = [{(g.file, g.function): g for g in goals(code, side)} for side in ("base", "head")]

    def calls(function: Function, case: str) -> float:
        both = zip(sides, paths[case], strict=True)
        counted = (_calls(own[function], taken) for own, taken in both if function in own)
        return round(max(counted, default=0), 2) or 1.0

    running = {(each.file, each.function): each.cases for each in changes if each.cases}
    return {name: {case: calls(name, case) for case in cases} for name, cases in running.items()}


def _calls(goal: Goal, paths: Sequence[Path]) -> float:
    """A comprehension has a frame of its own. A changed constant is used in other functions."""
    lines, name = goal.lines, goal.function.partition(" ")[0].rpartition(".")[2]
    taken = [path for path in paths if any((path.file, line) in lines for line in path.lines)]
    return sum(path.calls for path in [p for p in taken if p.function == name] or taken)
