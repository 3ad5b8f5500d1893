"""The default cases of a library: its tests' statements, and guesses for what those miss."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..base.case_id import CaseId
from ..changes.added_cases import candidates
from ..changes.changed_code import ChangedCode
from ..changes.coverage import LinesRun
from ..changes.goals import goals, statements_run
from ..changes.varied_sample import Candidate, Covered, varied
from ..instruments.inspector import Inspector, Traced
from ..targets.side import CaseInfo
from ..verdicts.model import Metric
from ..verdicts.result_rule import results

# Of the calls on a guessed operand that run one changed function, this many are kept.
_FOR_EACH_CHANGE = 6
# One cause usually breaks every call, so a few show it.
MOST_ALIKE = 3
# If nothing else can be timed, this shows what the import does to torch's own dispatch.
_PLAIN_CASE = "add/tensor/"


def library_cases(
    inspector: Inspector,
    code: ChangedCode,
    ids: Sequence[str],
    infos: Mapping[str, CaseInfo],
    verdicts: Mapping[str, Metric | None],
) -> tuple[set[str], dict[str, Traced]]:
    """Choose among ``ids``. Return the chosen cases, and the traces that were taken."""
    own = [case for case in ids if infos[case].is_in_program]
    guessed = [case for case in ids if infos[case].needs_cases_file and case not in own]
    working = [case for case in guessed if not verdicts[case]]
    traced = inspector.trace([*(c for c in own if not verdicts[c]), *working], code.traced_files)
    traced |= {
        case: without_faint(code, infos[case], traced[case]) for case in own if case in traced
    }
    sound = [case for case in own if case in traced and not traced[case].broken]
    covered = {each for case in sound for each in _run(code, traced[case])}
    chosen = {
        *own,
        *needed(code, working, traced, covered),
        *_shortest(code, sound, working, traced),
    }

    covered.update(each for case in chosen & traced.keys() for each in _run(code, traced[case]))
    reached = {function for _, function, _ in covered}
    if any(goal.name not in reached for side in ("base", "head") for goal in goals(code, side)):
        # A library may patch torch, and the catalog has a few of torchao's and thunder's types.
        built_in = [infos[c] for c in ids if not (infos[c].needs_cases_file or verdicts[c])]
        built_in = [case for case in built_in if not covered or case.process != "eager"]
        traced |= inspector.trace(others := candidates(code, built_in), code.traced_files)
        chosen.update(needed(code, others, traced, covered))

    running = (case for case in working if _run(code, traced[case]))
    chosen.update([case for case in running if seems_to_differ(traced[case])][:MOST_ALIKE])
    untimed = {case: v for case in guessed if (v := verdicts[case]) and infos[case].default}
    chosen.update([c for c in guessed if (v := verdicts[c]) and v.verdict == "failed"][:MOST_ALIKE])
    if not sound:
        chosen.update(case for case, verdict in untimed.items() if verdict.reason)
    # No trace shows which calls an untraced native file, or a file that the import reads, affects.
    if code.others or all(map(verdicts.get, chosen)):
        usual = [case for case in working if infos[case].default]
        usual = usual or [case for case in ids if case.startswith(_PLAIN_CASE)][:1]
        is_changed = code.functions or code.others
        chosen.update(_spread(usual, _FOR_EACH_CHANGE if is_changed else 1))
        traced |= inspector.trace(
            [c for c in usual if not (c in traced or verdicts[c])], code.traced_files
        )
    return chosen, traced


def without_faint(code: ChangedCode | None, case: CaseInfo, traced: Traced) -> Traced:
    """A case does not count as running a function in which it spends next to none of its time."""

    def kept(side: str, run: LinesRun) -> LinesRun:
        own = goals(code, side)
        faint = {line for goal in own if goal.name in case.faint for line in goal.lines}
        faint -= {line for goal in own if goal.name not in case.faint for line in goal.lines}
        return {file: [n for n in lines if (file, n) not in faint] for file, lines in run.items()}

    base, head = traced.lines
    return replace(traced, lines=(kept("base", base), kept("head", head))) if case.faint else traced


def _run(code: ChangedCode, traced: Traced) -> frozenset[Covered]:
    return frozenset(
        (side, *each)
        for side, run in zip(("base", "head"), traced.lines, strict=True)
        for each in statements_run(goals(code, side), _lines(run))
    )


def _lines(run: Mapping[str, Iterable[int]]) -> frozenset[tuple[str, int]]:
    return frozenset((file, line) for file, lines in run.items() for line in lines)


def needed(
    code: ChangedCode, cases: Sequence[str], traced: Mapping[str, Traced], covered: set[Covered]
) -> list[str]:
    """Return the cases that add to what is ``covered``, and some that work only on the base."""
    running = []
    for case in (case for case in cases if not traced[case].broken):
        if statements := _run(code, own := traced[case]):
            shares = {function: 1.0 for _, function, _ in sorted(statements)}
            kind = CaseId.parse(case)[1:], _lines(own.lines[1])
            running.append(Candidate(case, statements, shares, kind, own.times_ns))
    broken = [case for case in cases if [*traced[case].broken] == ["head"]]
    return [*varied(running, _FOR_EACH_CHANGE, covered), *broken[:MOST_ALIKE]]


def _shortest(
    code: ChangedCode, tests: Sequence[str], guessed: Sequence[str], traced: Mapping[str, Traced]
) -> list[str]:
    """A few ns in a hook are lost in a test's long call, and show in a guessed short one."""
    running = defaultdict(list)
    for case in (case for case in (*tests, *guessed) if not traced[case].broken):
        for function in {function for _, function, _ in _run(code, traced[case])}:
            # A test's case is kept unless a guessed one is less than half as long.
            running[function].append((min(traced[case].times_ns) * (1 + (case in guessed)), case))
    return [min(cases)[1] for cases in running.values()][:_FOR_EACH_CHANGE]


def seems_to_differ(traced: Traced) -> bool:
    base, head = traced.results
    return bool(base and head and results([base], [head]).verdict != "unchanged")


def _spread(cases: Sequence[str], most: int) -> list[str]:
    """Neighboring cases are alike, so take them far apart, starting with the first."""
    return list(cases[:: math.ceil(len(cases) / most) or 1])
