"""Running a bisection: comparing the ends, measuring the commits between, confirming the answer."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from ..base.errors import CaseError, InputError
from ..base.notices import Notice
from ..base.text import code, count, some
from ..changes.selection import Choice
from ..comparison import pipeline
from ..comparison.job import Job
from ..comparison.metrics.cost import Cost
from ..comparison.metrics.timing import Time
from ..comparison.model import Comparison
from ..comparison.programs.cases import with_programs
from ..render.progress import progress
from ..targets.installation import build_id
from ..targets.preparer import Preparer
from ..targets.program_cases import hashes_in
from ..targets.resolve import Resolver, Target
from ..targets.side import Side, sized_alike
from ..verdicts.estimates import Estimate, estimate_of
from ..verdicts.model import Metric, Reason
from ..verdicts.revision import as_timed
from ..verdicts.time_rule import final_interval
from ..verdicts.untimed import untimed
from . import journal
from .journal import Journal
from .model import Bisection, Step
from .search import Level, Search

# A commit gets pairs until its interval is clear of the halfway level. Few usually suffice, and a
# wrong turn costs only the answer, because the final comparison would not confirm it.
_FEWEST_PAIRS, _MOST_PAIRS = 2, 16
# If the answer explains less of the whole change than this, other commits moved the case too.
_MOST_OF_THE_CHANGE = 2 / 3
# A range beside the answer is searched too if it holds this share of the change, and at least 5%.
_WORTH_A_SEARCH, _LEAST_FACTOR, _MOST_OTHER_SEARCHES = 0.15, 1.05, 3
# The search for a failure, such as a hang, needs only two levels.
_WORKS, _FAILS = Level(0, 0, 0), Level(1, 1, 1)


class Bisector:
    def __init__(
        self,
        resolver: Resolver,
        ends: tuple[Target, Target],
        choice: Choice,
        cost: Cost,
    ) -> None:
        assert resolver.checkout is not None
        self._resolver, self._checkout, self._preparer = (
            resolver,
            resolver.checkout,
            Preparer(resolver),
        )
        self._choice, self._cost = choice, cost
        good, bad = ends
        between = (Target(c[:12], c, "commit") for c in self._line(good, bad)[:-1])
        self._commits = [good, *between, bad]
        cases = resolver.cases_file and resolver.cases_file.read_bytes()
        self._file = journal.file_for(
            *(self._checkout.root, good.id, bad.id, resolver.package, resolver.statements, cases),
            *(
                choice,
                cost.unit,
                resolver.builds.command,
                good.python,
                build_id(good.python, "torch"),
            ),
        )

    def _line(self, good: Target, bad: Target) -> list[str]:
        if good.id == bad.id:
            raise InputError(f"{code(good.name)} and {code(bad.name)} are the same commit.")
        if line := self._checkout.line_between(good.id, bad.id):
            return line
        is_reversed = self._checkout.line_between(bad.id, good.id)
        advice = "Give the older commit first" if is_reversed else "Start from their merge base"
        raise InputError(f"{code(good.name)} is not an ancestor of {code(bad.name)}. {advice}.")

    def run(self) -> Bisection:
        notices: list[Notice] = []
        if record := journal.load(self._file):
            progress(f"Going on from {count(len(record.levels), 'commit')} measured earlier")
            if hashes_in(record.case):
                # The commits in between may be older than the case's test.
                last = self._commits[0], self._commits[-1]
                self._with_case(last, self._preparer.sides(*last), record.case)
            if not self._resolver.builds.command:
                record.skipped.clear()  # Trying is cheap, and the user may have added a snapshot.
        else:
            ends = self._compare(0, -1, self._choice)
            moved = ends.having("slower", "faster")
            if not (moved := moved or [case for case in ends.cases if case.cost.is_broken_by_head]):
                return self._without_a_move(ends)
            # A change that is large and well bounded needs the fewest pairs at each step.
            best = max(moved, key=lambda case: _least_share(case.cost))
            label, by_totals = ends.head.label(best.id), best.cost.reason is Reason.UNEVEN
            record = Journal(best.id, label, _level(best.cost), by_totals, not best.is_measured)
            record.save(self._file)
            notices += [_chosen(record, len(moved))] * (len(moved) > 1)
        sought = "failure of" if record.breaks else f"{record.total.share:+.1%} change in"
        progress(f"Looking for the {sought} {code(record.label)}")

        search = Search(len(self._commits) - 1, record.total.share)
        try:
            check = self._searched(search, record)
            others = self._other_changes(search, record, check.cases[0].cost)
        except KeyboardInterrupt:
            remedy = "Run the same command again, and it will go on from here."
            notices.append(Notice("partial", "The search was interrupted.", remedy))
            return replace(self._result(record, search.surely, notices), interrupted=True)
        self._file.unlink(missing_ok=True)

        case = check.cases[0].cost
        confirmed = case.verdict == ("slower" if record.total.share > 0 else "faster")
        confirmed = case.is_broken_by_head if record.breaks else confirmed
        span = (search.before, search.after) if confirmed else search.surely
        if (
            not confirmed
            and case.verdict != "inconclusive"
            and span == (search.before, search.after)
        ):
            span = 0, len(self._commits) - 1  # The check contradicts the steps, so none is trusted.
        notices += self._doubts(record, case, confirmed, span, others)
        notices += (notice for notice in check.notices if notice.level == "warning")
        return replace(
            self._result(record, span, notices),
            comparison=check,
            confirmed=confirmed,
            others=others,
        )

    def _searched(self, search: Search, record: Journal) -> Comparison:
        search.run(lambda position, threshold: self._step(record, position, threshold))
        return self._compare(search.before, search.after, self._choice.exactly([record.case]))

    def _other_changes(self, first: Search, record: Journal, found: Metric) -> list[Step]:
        """Look for more commits where the answer leaves a large part of the change unexplained."""
        least = max(math.exp(_WORTH_A_SEARCH * abs(math.log1p(record.total.share))), _LEAST_FACTOR)
        pending = first.rest(least) if found.is_finding else []
        others = []
        for _ in range(_MOST_OTHER_SEARCHES):
            if pending:
                case = self._searched(search := pending.pop(0), record).cases[0].cost
                if case.is_finding and search.after == search.before + 1:
                    others.append(Step(self._commits[search.after].id, _level(case)))
                    pending += search.rest(least)
        return others

    def _compare(self, first: int, second: int, choice: Choice) -> Comparison:
        base, head = self._commits[first], self._commits[second]
        progress(f"Comparing {code(base.name)} with {code(head.name)}")
        comparison = pipeline.compare(self._preparer, (base, head), choice, self._cost)
        if comparison.partial:
            raise KeyboardInterrupt
        # The search is for a change in time, whatever else changed with it.
        return replace(comparison, cases=tuple(map(as_timed, comparison.cases)))

    def _step(self, record: Journal, position: int, threshold: float) -> Level | None:
        good, target = self._commits[0], self._commits[position]
        if target.id not in {*record.levels, *record.skipped}:
            baseline = self._preparer.side(good)
            try:
                self._resolver.check_comparable(good, target)
                if record.breaks:
                    with contextlib.closing(self._preparer):
                        sides = self._preparer.pair(good, target)
                else:
                    sides = sized_alike(baseline, self._preparer.side(target))
                sides = self._with_case((good, target), sides, record.case)
                level = record.levels[target.id] = self._measure(sides, record, threshold)
                progress(f"{code(target.name)}: {_step_of(record, target.id, level).state}")
            except (InputError, CaseError) as error:
                record.skipped[target.id] = str(error)
                progress(f"Skipping {code(target.name)}. {error}")
            record.save(self._file)
        return record.levels.get(target.id)

    def _with_case(
        self, targets: tuple[Target, Target], sides: Sequence[Side], case: str
    ) -> tuple[Side, Side]:
        """Add the case to the sides, if it comes from a test or a benchmark."""
        choice, conditions = self._choice.exactly([case]), self._cost.conditions
        base, head = with_programs(self._preparer, targets, sides, None, choice, conditions)[0]
        return base, head

    def _measure(self, sides: tuple[Side, Side], record: Journal, threshold: float) -> Level:
        def measured_by(cost: Cost) -> Metric:
            measured = untimed(*sides, record.case, cost.why_unfit)
            if measured is None:
                comparison = cost.measure(Job(*sides, [record.case]), lambda *_: None)
                if comparison.partial:
                    raise KeyboardInterrupt
                measured = comparison.cases[0].cost
            if measured.base is None and not (record.breaks and measured.is_broken_by_head):
                raise CaseError(f"The case cannot run: {code(measured.why)}.")
            return measured

        def level_of(measured: Metric) -> Level:
            return _WORKS if record.breaks and measured.base is not None else _level(measured)

        if not isinstance(self._cost, Time):
            return level_of(measured_by(self._cost))
        if record.breaks:
            return level_of(measured_by(Time(replace(self._cost.options, count=False, pairs=1))))
        pairs: list[Estimate] = []
        while True:
            more = max(_FEWEST_PAIRS, len(pairs))
            time = Time(replace(self._cost.options, count=False, seed=None, pairs=more))
            new = map(estimate_of, measured_by(time).samples)
            pairs += map(_by_totals, new) if record.by_totals else new
            interval, base_ns = final_interval(pairs), median(pair.base_ns for pair in pairs)
            share = median(pair.typical for pair in pairs)
            level = Level(share, interval.low / base_ns, interval.high / base_ns)
            if level.is_clear_of(threshold) or len(pairs) >= _MOST_PAIRS:
                return level

    def _without_a_move(self, ends: Comparison) -> Bisection:
        good, bad = code(self._commits[0].name), code(self._commits[-1].name)
        if not any(case.is_measured for case in ends.cases):
            error = CaseError if ends.having("failed") else InputError
            cause = next(filter(None, (case.cost.why for case in ends.cases)), None)
            raise error(f"No chosen case runs on both {good} and {bad}: {code(cause)}.")
        unsure = [ends.head.label(case.id) for case in ends.having("inconclusive")]
        message = f"No case is slower or faster at {bad} than at {good}."
        remedy = "Check the range, and the choice of case or statement."
        if unsure:
            message += f" A change in {some(unsure)} could not be ruled out."
            remedy = "Allow more time with `--max-time`, or use `--instrument instructions`."
        notices = [Notice("no-change", message, remedy), *ends.notices]
        candidates = [target.id for target in self._commits[1:]] * bool(unsure)
        return Bisection(candidates, self._subjects(candidates), notices, comparison=ends)

    def _doubts(
        self,
        record: Journal,
        case: Metric,
        confirmed: bool,
        span: tuple[int, int],
        others: Sequence[Step],
    ) -> Iterator[Notice]:
        if not confirmed:
            message = (
                f"The likeliest commit was compared with the one before it, and came out "
                f"`{case.verdict}`. The change may be spread over several commits, or be too small "
                "for this machine's noise."
            )
            yield Notice("not-confirmed", message, "Try `--instrument instructions`.")
        elif others:
            each = (f"{code(s.commit[:12])} ({s.level.share:+.1%})" for s in others if s.level)
            message = f"The case moved at other commits too: {', '.join(each)}."
            yield Notice(
                "several-changes", message, "Each was confirmed against the commit before it."
            )
        elif not record.breaks and _part_of(case, record.total) < _MOST_OF_THE_CHANGE:
            message = (
                f"This accounts for {case.share:+.1%}, of {record.total.share:+.1%} in the whole "
                "range, so other commits moved the case too."
            )
            yield Notice("several-changes", message, "Bisect the ranges before and after it.")
        inside = [target.id for target in self._commits[span[0] + 1 : span[1]]]
        if skipped := [commit for commit in inside if commit in record.skipped]:
            names = some([commit[:12] for commit in skipped])
            message = f"Some candidates could not be measured: {names}."
            remedy = "If they lack binaries, pass `--build COMMAND`. The table says why."
            yield Notice("skipped-commits", message, remedy)

    def _result(self, record: Journal, span: tuple[int, int], notices: list[Notice]) -> Bisection:
        ids = [target.id for target in self._commits]
        tried = (commit for commit in ids if commit in record.levels or commit in record.skipped)
        steps = [_step_of(record, commit, record.levels.get(commit)) for commit in tried]
        steps.append(_step_of(record, ids[-1], record.total))
        candidates = ids[span[0] + 1 : span[1] + 1]
        subjects = self._subjects([*candidates, *(step.commit for step in steps)])
        return Bisection(candidates, subjects, notices, record.case, record.label, steps)

    def _subjects(self, commits: Sequence[str]) -> dict[str, str]:
        return {commit: subject for commit, _, _, subject in self._checkout.log(commits)}


def _step_of(record: Journal, commit: str, level: Level | None) -> Step:
    if record.breaks and level:
        return Step(commit, None, fails=level == _FAILS)
    return Step(commit, level, record.skipped.get(commit))


def _part_of(case: Metric, total: Level) -> float:
    return math.log1p(case.share) / math.log1p(total.share)


def _level(case: Metric) -> Level:
    if case.base is None:
        return _FAILS
    low, high = (case.share if end is None else end / case.base for end in (case.low, case.high))
    return Level(case.share, low, high)


def _least_share(cost: Metric) -> float:
    return min(abs(cost.low or 0), abs(cost.high or 0)) / (cost.base or 1)


def _by_totals(pair: Estimate) -> Estimate:
    return replace(pair, typical=pair.mean, typical_variance=pair.mean_variance)


def _chosen(record: Journal, moved: int) -> Notice:
    message = f"{moved} cases moved. The search followed the clearest, {code(record.label)}."
    return Notice("several-cases", message, "Choose another with `-b`.", "note")
