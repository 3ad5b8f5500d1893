"""Searching the repository's tests for statements that run the changed code."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from functools import partial

from ...base.text import count
from ...base.threads import in_background
from ...changes.goals import Goal, Likelihood, statements_run
from ...changes.varied_sample import Candidate, varied
from ...measured.programs.model import Program, Spot, Stop
from ...render.progress import Watch
from ...targets.program_cases import TEST, id_of
from ...workers.worker import WorkerError
from .matching import LEAST_SHARE, Match, Matcher

# The search is limited by time, so two runs can find different cases.
_SEARCH_S = 40
# Once every changed function has a case, the search goes on this long for better and other ones.
# That time starts after a few tests, so that a slow machine does not miss another shape.
_AFTERWARD_S, _FEWEST_TESTS = 3, 10
# The search moves to the next file after this long without a new case, and those few tests.
_FRUITLESS_S = 4
# Once some functions have cases, the search ends after this long without reaching anything new.
_PATIENCE_S = 12
# If this many files in a row cannot even be collected, the cause is in their configuration.
_MOST_UNOPENED = 8
# A test is passed over after the first time. After the second it is left, if it has run a change.
_TEST_S, _ENOUGH_S = 5, 1
# For each changed function, this many statements are tried, and this many are kept.
_TRIED, _KEPT = 10, 3
# One test gives only this many statements, and one statement of a helper only this many cases.
_FROM_A_TEST, _OF_A_STATEMENT = 4, 3


@dataclass
class Search:
    matcher: Matcher
    watch: Watch
    wants: Callable[[str], bool]
    """Whether the user's filters allow a case."""
    tests_run: int = 0
    is_cut_short: bool = False
    slow_on_head: list[str] = field(default_factory=list)
    """The tests that overran their limit on the head, and finish soon on the base."""
    _found: dict[str, tuple[Match, Candidate]] = field(default_factory=dict)
    _tries: Counter[str] = field(default_factory=Counter)
    _progressed: float = math.inf
    _deadline: float = field(default_factory=lambda: time.monotonic() + _SEARCH_S)

    def run(self) -> list[Match]:
        """Search the head, and then the base for code that the change has only removed."""
        goals, ends = self.matcher.goals, self._deadline
        self._search("head", goals["head"])
        self._deadline = max(ends, time.monotonic() + _AFTERWARD_S)
        self._progressed = max(self._progressed, time.monotonic() + _AFTERWARD_S - _PATIENCE_S)
        on_head = {goal.name for goal in goals["head"]}
        self._search("base", [g for g in self._missing(goals["base"]) if g.name not in on_head])
        kept = varied([candidate for _, candidate in self._found.values()], _KEPT)
        return [self._found[case][0] for case in kept]

    def _cases(self, goal: Goal) -> int:
        return sum(goal.name in candidate.shares for _, candidate in self._found.values())

    def _missing(self, goals: Sequence[Goal]) -> list[Goal]:
        return [goal for goal in goals if not self._cases(goal)]

    def _search(self, side: str, goals: Sequence[Goal]) -> None:
        if not (goals and (files := self.matcher.files.tests(side))):
            return
        likelihood = self.matcher.files.likelihood(side, goals)
        while files and not self._is_over(goals):
            missing = self._missing(goals)
            scores = {file: likelihood.of_file(file, missing or goals) for file in files}
            files.remove(file := max(files, key=scores.__getitem__))
            if not (missing or scores[file]):
                return
            if not self.tests_run and len(self.matcher.passed_over) >= _MOST_UNOPENED:
                return
            self._search_file(side, self.matcher.files.program(side, file), goals, likelihood)

    def _is_over(self, goals: Sequence[Goal]) -> bool:
        if not (missing := self._missing(goals)) and self.tests_run >= _FEWEST_TESTS:
            self._deadline = min(self._deadline, time.monotonic() + _AFTERWARD_S)
        is_late = time.monotonic() > min(self._deadline, self._progressed + _PATIENCE_S)
        self.is_cut_short |= is_late and bool(missing)
        state = f"{len(goals) - len(missing)} of {count(len(goals), 'changed function')} reached"
        self.watch(1 - len(missing) / len(goals), f"{state} after {count(self.tests_run, 'test')}")
        return is_late

    def _search_file(
        self, side: str, program: Program, goals: Sequence[Goal], likelihood: Likelihood
    ) -> None:
        runner, lines = self.matcher.runners[side], [n for goal in goals for n in goal.lines]
        try:
            entries = self._opened(side, program)
        except WorkerError as error:
            if error.raised and error.raised.missing_module == "pytest":
                raise
            self.matcher.pass_over(program.file, error)
            return
        progressed = time.monotonic()
        sought, tried = None, 0
        while entries and not self._is_over(goals):
            if sought != (sought := self._missing(goals) or goals):
                entries = likelihood.ordered(program.file, entries, sought)
            if time.monotonic() > progressed + _FRUITLESS_S and tried >= _FEWEST_TESTS:
                return
            self.tests_run, tried = self.tests_run + 1, tried + 1
            had, test = self._progress(), Spot(program, entries.pop(0), "", 0)
            try:
                stops = runner.stops(test, lines, _TEST_S, _ENOUGH_S)
            except WorkerError as error:
                self.matcher.pass_over(test.origin, error)
                if error.timed_out:  # Its other variants, and its file, are probably as slow.
                    tried = _FEWEST_TESTS
                    self.slow_on_head += [test.origin] * self._is_quick_on_base(side, test)
                    entries.sort(key=lambda e: e.split("[")[0] == test.entry.split("[")[0])
                continue
            self._try_stops(side, test, [stop for stop in stops if stop.lines], goals)
            if self._progress() != had:
                progressed = time.monotonic()
                self._progressed = progressed

    def _is_quick_on_base(self, side: str, test: Spot) -> bool:
        if side != "head" or not self.matcher.files.is_unchanged(test.program.file):
            return False
        lines = [line for goal in self.matcher.goals["base"] for line in goal.lines]
        own = replace(test, program=self.matcher.files.own_copy("base", test.program))
        with contextlib.suppress(WorkerError):
            self.matcher.runners["base"].stops(own, lines, _ENOUGH_S)
            return True
        return False

    def _progress(self) -> set[tuple[str, str, int]]:
        return {each for _, candidate in self._found.values() for each in candidate.statements}

    def _opened(self, side: str, program: Program) -> list[str]:
        """Collecting can take seconds, so the other side collects its copy meanwhile."""
        others = [
            in_background(partial(runner.entries, self.matcher.files.own_copy(other, program)))
            for other, runner in self.matcher.runners.items()
            if other != side
        ]
        try:
            entries = self.matcher.runners[side].entries(program)
        except WorkerError:
            futures.wait(others)
            raise
        futures.wait(others)
        return entries

    def _try_stops(self, side: str, test: Spot, stops: list[Stop], goals: Sequence[Goal]) -> None:
        def worth(stop: Stop) -> tuple[int, bool]:
            """Statements that no case runs yet come first, and then those of rare functions."""
            run, seen = statements_run(goals, stop.lines), self._progress()
            new = sum((side, *each) not in seen for each in run)
            few = any(self._cases(g) < _TRIED for g in goals if g.name in dict(run))
            is_fresh = self._tries[stop.keys[0][0]] < _OF_A_STATEMENT * (1 + bool(new))
            return (new, few) if is_fresh else (0, False)

        for _ in range(_FROM_A_TEST):
            stop = max(stops, key=worth, default=None)
            if stop is None or not any(worth(stop)) or self._is_over(goals):
                return
            stops = [each for each in stops if each.keys[0][0] != stop.keys[0][0]]
            self._tries[stop.keys[0][0]] += 1
            left = set(stop.lines)
            for key in stop.keys:
                if left:
                    left -= self._try_spot(side, Spot(test.program, test.entry, *key), left)

    def _try_spot(self, side: str, spot: Spot, lines: set[tuple[str, int]]) -> set[tuple[str, int]]:
        """Keep the statement if it runs any of these lines. Return those that it runs."""
        if not self.wants(id_of(spot, TEST)):
            return set()
        try:
            tried = self.matcher.first_trial(side, spot, TEST, _TEST_S)
        except WorkerError as error:
            self.matcher.pass_over(spot.origin, error)
            return set()
        run = lines.intersection(tried.trial.lines)
        if run and (match := self.matcher.match(side, tried, TEST, _TEST_S)):
            if (candidate := match.candidate(self.matcher.goals)).shares:
                self._found[match.id] = match, candidate
            else:
                why = f"its statement spends under {LEAST_SHARE:.0%} of its time in the change"
                self.matcher.pass_over(spot.origin, why)
        return run
