"""The summary's main table, with a row for each cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..base.text import code, count, cut, function_and_place, some
from ..changes.native_diff import RECOMPILED
from ..comparison.model import Comparison
from ..explain.case_selection import has_native_cause, leading_frame
from ..render import numbers
from ..render.blocks import Table
from ..render.names import brief
from ..verdicts.model import CaseChange, Effect, Reason
from ..verdicts.verdict import FINDINGS_FIRST, Verdict

_PLAINEST_CALLS = ("add", "linear")
_LONGEST_CALL, _MOST_NAMES = 70, 2
# A name has no place to wrap, so a longer one would make GitHub scroll the table.
_LONGEST_WORD = 40


@dataclass(frozen=True)
class Cause:
    names: Sequence[str]
    """Empty if the cause is not known."""
    verdict: Verdict
    cases: Sequence[CaseChange]
    effect: Effect | None = None
    """None if only its cases have verdicts."""

    @property
    def is_finding(self) -> bool:
        return self.verdict in ("slower", "faster")

    @property
    def shares(self) -> list[float]:
        """What it adds to each case, as a share of that case's cost."""
        if (effect := self.effect) and not effect.spread_ns:
            return [effect.delta_ns * effect.calls[c.id] / (c.cost.base or 1) for c in self.cases]
        return [case.cost.share for case in self.cases]

    @property
    def example(self) -> CaseChange:
        """The plainest call. If the cases disagree, the one that changed most."""
        own = [case for case in self.cases if case.verdict == self.verdict] or self.cases
        shares = [abs(case.cost.share) for case in own]
        if self.is_finding and (
            self.effect.spread_ns if self.effect else max(shares) > 3 * shares[0]
        ):
            return max(own, key=lambda case: abs(case.cost.share))
        return min(own, key=lambda case: case.id.partition("/")[0] not in _PLAINEST_CALLS)


def causes(comparison: Comparison) -> list[Cause]:
    """Slowdowns come first, and the largest of each verdict first."""
    found = [
        Cause(
            _names(comparison, e.functions),
            e.verdict,
            [c for c in comparison.cases if c.id in e.calls],
            e,
        )
        for e in comparison.effects
    ]
    covered = {(case.id, each.verdict) for each in found for case in each.cases}
    rest = defaultdict(list)
    for case in comparison.having("slower", "faster"):
        if (case.id, case.verdict) not in covered:
            rest[_blamed(comparison, case), case.verdict].append(case)
    found += (Cause(names, verdict, cases) for (names, verdict), cases in rest.items())
    return sorted(found, key=lambda c: (FINDINGS_FIRST.index(c.verdict), -max(map(abs, c.shares))))


def _names(comparison: Comparison, functions: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    """A name gets its file if it would not be clear without."""
    every = [change.function for change in comparison.changes or ()]
    return tuple(
        f"{name} of {file.rpartition('/')[2]}" if name[0] == "<" or every.count(name) > 1 else name
        for file, name in functions
    )


def _blamed(comparison: Comparison, case: CaseChange) -> tuple[str, ...]:
    """Return the changed functions that the case runs, or else what a profile has found."""
    changes = (c for c in comparison.changes or () if c.function != RECOMPILED)
    running = [(c.file, c.function) for c in changes if case.id in c.cases]
    if case.explanation and has_native_cause(case) and all(f.endswith(".py") for f, _ in running):
        return (brief(case.explanation.causes[0].name), *_names(comparison, running))
    shared = (each.name for each in comparison.shared_frames if case.id in each.cases)
    frame = leading_frame(case) or next(shared, None)
    files = tuple(each.file for each in comparison.whole_files if case.id in each.cases)
    function = function_and_place(frame or "")[0]
    # In Python's `<module>` or `f.<locals>.g`, the brackets hold no arguments to leave out.
    name = brief(function) if "::" in function else function
    return _names(comparison, running) or files or (name,) * bool(name)


def table(comparison: Comparison, shown: Sequence[Cause]) -> Table:
    rows = [
        (
            _where(each),
            _amount(each, comparison.unit),
            f"{_measured_in(comparison, each)}. For example, {_example(comparison, each)}.",
        )
        for each in shown
    ]
    return Table(("cause", "cost", "measured in"), "<<<", rows, has_sentences=True)


def _where(cause: Cause) -> str:
    if not cause.names:
        return "not known"
    return some(list(cause.names), _MOST_NAMES) + " (measured together)" * (len(cause.names) > 1)


def _amount(cause: Cause, unit: str) -> str:
    verdict = {"unchanged": "no change", "inconclusive": "no verdict"}.get(
        cause.verdict, f"**{cause.verdict}**"
    )
    if (effect := cause.effect) is None:
        deltas = [case.cost.delta or 0 for case in cause.cases]
        if len(deltas) > 1:
            return f"{verdict}: {_range(min(deltas), max(deltas))} {unit} per timed call"
        cost = cause.cases[0].cost
        interval = f" ({_range(cost.low, cost.high)})" * (cost.low != cost.high)
        return f"{verdict}: {numbers.signed(cost.delta)} {unit} per timed call{interval}"
    if effect.spread_ns:
        return f"{verdict}: {_range(*effect.spread_ns)} ns per call, as the timed calls disagree"
    interval = f" ({_range(effect.low_ns, effect.high_ns)})" * (effect.low_ns is not None)
    offset = ", offset by other changes" * (
        cause.is_finding and effect.overall != effect.verdict and not effect.spread_ns
    )
    return f"{verdict}: {numbers.signed(effect.delta_ns)} ns per call{interval}{offset}"


def _range(low: float | None, high: float | None) -> str:
    return f"{numbers.signed(low)} to {numbers.signed(high)}"


def _measured_in(comparison: Comparison, cause: Cause) -> str:
    head, cases = comparison.head, cause.cases
    tests = [case for case in cases if head.program_case(case.id)]
    typed = [case for case in cases if head.label(case.id) != case.id and case not in tests]
    # A saved report can have any text as an id.
    parsed = [case.id.split("/")[:2] for case in cases if case not in (*tests, *typed)]
    operands = [*dict.fromkeys(shortened(each[-1], _LONGEST_WORD) for each in parsed)]
    kinds = [
        *[f"{count(len(parsed), 'call')} on {some(operands, _MOST_NAMES)}"] * bool(parsed),
        *[f"{count(len(tests), 'statement')} from tests"] * bool(tests),
        *[count(len(typed), "given statement")] * bool(typed),
    ]
    ends = dict.fromkeys(numbers.percent(end, 1) for end in (min(cause.shares), max(cause.shares)))
    return " and ".join(kinds) + f", by {' to '.join(ends)}" * (cause.is_finding and len(cases) > 1)


def _example(comparison: Comparison, cause: Cause) -> str:
    case = cause.example
    cost = case.cost
    times = f"{numbers.whole(cost.base)} to {numbers.whole(cost.head)} {comparison.unit}"
    counted = ", in instructions only" * (cost.reason is Reason.BY_INSTRUCTIONS)
    return (
        f"{call_of(comparison, case)}: {times} ({numbers.percent(cost.delta, cost.base)}{counted})"
    )


def call_of(comparison: Comparison, case: CaseChange) -> str:
    """Name a case by its code, and by where it comes from."""
    own, label = comparison.head.program_case(case.id), comparison.head.label(case.id)
    if own:
        test = own.origin.partition("[")[0].rpartition("::")[2].rpartition("/")[2]
        return f"{code(shortened(own.statement))} in {code(shortened(test, _LONGEST_WORD))}"
    if label != case.id or not case.expression:
        return code(shortened(label))
    return f"{code(shortened(case.expression))} in {code(case.id)}"


def shortened(text: str, most: int = _LONGEST_CALL) -> str:
    return cut(" ".join(text.split()), most)


def left_out(rest: Sequence[Cause], shown: Sequence[Cause]) -> Iterator[str]:
    """Account for the causes that have no row."""
    if findings := sum(each.is_finding for each in rest):
        yield f"The collapsed section has {count(findings, 'smaller cause')}."
    others = [each for each in (*shown, *rest) if each in shown or each.verdict != "unchanged"]
    unchanged = (name for each in rest for name in each.names)
    if names := [name for name in unchanged if all(name not in each.names for each in others)]:
        own = [*dict.fromkeys(names)]
        what = some(own) if len(own) <= _MOST_NAMES else count(len(own), "other changed function")
        together = any(len(each.names) > 1 and {*each.names} & {*own} for each in rest)
        yield f"There is no measurable cost in {what}{', taken together' * together}."
