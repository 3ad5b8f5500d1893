"""Adding the cases of the user's tests and benchmarks to prepared sides."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

from ...base.case_id import BENCHMARK_PREFIX, CaseId
from ...base.errors import InputError
from ...base.notices import Notice
from ...base.text import code, count, some
from ...changes.changed_code import ChangedCode
from ...changes.goals import goals
from ...changes.selection import Choice, matches
from ...instruments.inspector import Conditions
from ...instruments.program_runner import ProgramRunner
from ...measured.programs.model import Program, SiteTrial
from ...measured.replies import StatementTrial
from ...render.progress import Watch, watching
from ...targets.preparer import Preparer
from ...targets.program_cases import BENCHMARK, ProgramCase, hashes_in, short_hash
from ...targets.resolve import Target
from ...targets.side import CaseInfo, Side, sized_alike
from ...targets.trial_import import stored
from ...workers.worker import WorkerError
from .files import Files
from .listing import Listing
from .matching import Match, Matcher
from .search import Search


def with_programs(
    preparer: Preparer,
    targets: Sequence[Target],
    sides: Sequence[Side],
    changed: ChangedCode | None,
    choice: Choice,
    conditions: Conditions,
) -> tuple[list[Side], list[Notice]]:
    """``targets`` and ``sides`` are a base and a head, or a head alone."""
    names = ("base", "head")[-len(sides) :]
    finder = _Finder(preparer, Files(preparer, dict(zip(names, targets, strict=True))), choice)
    finder.plan(sides, changed)
    if not finder.has_work:
        return list(sides), []
    with contextlib.ExitStack() as stack:
        runners = {
            name: stack.enter_context(
                ProgramRunner(side, preparer.idle_worker(side), conditions.variables)
            )
            for name, side in zip(names, sides, strict=True)
        }
        matcher = Matcher(finder.files, runners, {name: goals(changed, name) for name in names})
        watch = stack.enter_context(watching(finder.announcement))
        found = list({m.id: m for m in finder.run(matcher, watch, conditions.timeout_s)}.values())
    found.sort(key=lambda match: match.spot.program.file)
    passed_over = matcher.reasons(but=found)
    if not found and (choice.sources or finder.is_needed) and passed_over:
        first, more = passed_over[0], len(passed_over) - 1
        others = f" So were {more} more." if more else ""
        raise InputError(
            f"There is nothing to time. {code(first.origin)} was passed over: "
            f"{code(first.reason)}.{others}"
        )
    if choice.sources and not (found or choice.patterns):
        raise InputError(f"No test or benchmark was found in {some(list(choice.sources))}.")
    files = {entry: str(file) for file, entries in choice.benchmarks for entry in entries}
    spots = {match.id: match.spot for match in found}.items()
    cases = tuple(ProgramCase(i, s.origin, s.statement, files.get(s.entry)) for i, s in spots)
    preparer.spots.update(spots)
    extended = []
    for name, side in zip(names, sides, strict=True):
        provenance = replace(side.provenance, program_cases=cases, passed_over=passed_over)
        side = replace(side, provenance=provenance, scratch=preparer.scratch)
        extended.append(_with_cases(side, name, found))
    sized = sized_alike(extended[0], extended[-1])
    return list(sized[-len(sides) :]), finder.notices


def check_sources(preparer: Preparer, head: Target, choice: Choice) -> None:
    """Refuse a bad `--from` before any side is prepared."""
    for source in choice.sources:
        Files(preparer, {"head": head}).named(source)


class _Finder:
    def __init__(self, preparer: Preparer, files: Files, choice: Choice) -> None:
        self.files, self.notices = files, list[Notice]()
        self._preparer, self._choice = preparer, choice
        self._named = [each for source in choice.sources for each in files.named(source)]
        self._searches = False
        self.is_needed = False
        """Whether a filter matches no other case."""
        self.spelled: list[tuple[str, str]] = []
        """The hashes of the file and the test of each id that a filter spells out."""

    def plan(self, sides: Sequence[Side], changed: ChangedCode | None) -> None:
        """A filter that matches a case of another source starts no search."""
        choice, known = self._choice, {i: c for side in sides for i, c in side.cases.items()}
        open_ended = [p for p in choice.patterns if not choice.finds(p, known, BENCHMARK_PREFIX)]
        self.is_needed = bool(open_ended)
        self.spelled = [each for pattern in choice.patterns for each in hashes_in(pattern)]
        may_search = choice.tests and choice.device != "cuda" and not choice.sources
        may_search &= not choice.only_benchmarks
        if choice.patterns:
            may_search &= not all(map(hashes_in, open_ended))
        has_goals = any(
            goals(changed, side) and self.files.tests(side)
            for side in ("base", "head")[-len(sides) :]
        )
        self._searches = may_search and has_goals and not sides[-1].provenance.statements

    @property
    def has_work(self) -> bool:
        choice = self._choice
        return bool(self._searches or self._named or self.spelled or choice.benchmarks)

    @property
    def announcement(self) -> str:
        if self._searches:
            return "Running the repository's tests, to find statements that run the change"
        return "Trying the tests and benchmarks"

    def run(self, matcher: Matcher, watch: Watch, timeout_s: float) -> Iterator[Match]:
        try:
            yield from self._listed(matcher, watch, timeout_s)
            if self._searches:
                yield from (search := Search(matcher, watch, self._wants)).run()
                self.notices += [_cut_short(search)] * search.is_cut_short
                self.notices += [_slow_on_head(search)] * bool(search.slow_on_head)
        except WorkerError as error:
            python = shlex.quote(str(self._preparer.resolver.installed().python))
            message = "The repository's tests were not used, because pytest is not installed."
            remedy = f"Install it with {code(f'{python} -m pip install pytest')}."
            if not self._searches:
                raise InputError(f"These cases need pytest, which is missing. {remedy}") from error
            self.notices.append(Notice("no-pytest", message, remedy))

    def _listed(self, matcher: Matcher, watch: Watch, timeout_s: float) -> Iterator[Match]:
        choice, known = self._choice, list(filter(self._wants, self._preparer.spots))
        if self.spelled and len(known) == len(self.spelled):
            yield from filter(None, (self._again(matcher, case, timeout_s) for case in known))
            return
        is_exact = bool(choice.patterns) and all(map(hashes_in, choice.patterns))
        listing = Listing(matcher, watch, self._wants, self._may_want, timeout_s, is_exact)
        for each in self._named:
            yield from listing.of(each.program, each.wants)
        files = [] if choice.sources or not choice.tests else self.files.tests("head")
        for file in (f for f in files if short_hash(f) in dict(self.spelled)):
            exact = replace(listing, may_want=self._is_spelled, every_statement=True)
            yield from exact.of(self.files.program("head", file), bool)
        for path, entries in choice.benchmarks:
            every = replace(listing, wants=bool)
            yield from every.of(self.files.outside(path, "asv"), entries.__contains__)

    def _again(self, matcher: Matcher, case: str, timeout_s: float) -> Match | None:
        """Run a case that an earlier comparison found, although these sides may lack its test."""
        spot, operand = self._preparer.spots[case], CaseId.parse(case).operand
        try:
            tried = matcher.on_side("head", spot, operand, timeout_s)
        except WorkerError as error:
            matcher.pass_over(spot.origin, error)
            with contextlib.suppress(WorkerError):
                if operand == BENCHMARK and "base" in matcher.runners:
                    working = matcher.on_side("base", spot, operand, timeout_s)
                    return Match(case, {"base": working}, {"head": str(error)})
            return None
        return matcher.match("head", tried, operand, timeout_s)

    def _wants(self, case: str) -> bool:
        names, patterns = (case, BENCHMARK_PREFIX + case), self._choice.patterns
        return not patterns or any(any(map(partial(matches, p), names)) for p in patterns)

    def _is_spelled(self, program: Program, entry: str) -> bool:
        return (short_hash(program.file), short_hash(entry)) in self.spelled

    def _may_want(self, program: Program, entry: str) -> bool:
        is_exact = self._choice.patterns and all(map(hashes_in, self._choice.patterns))
        return not is_exact or self._is_spelled(program, entry)


def _slow_on_head(search: Search) -> Notice:
    message = (
        f"{some(search.slow_on_head)} ran out of time on the head, and could not be timed, but "
        "takes under a second on the base."
    )
    return Notice("slow-test", message, "Time it with `--from` and a longer `--timeout`.")


def _cut_short(search: Search) -> Notice:
    message = (
        f"The search of the tests ran out of time after "
        f"{count(search.tests_run, 'test')}, and had not reached every changed function."
    )
    return Notice("search-cut-short", message, "Name a test that does with `--from`.", "note")


def _with_cases(side: Side, name: str, found: Sequence[Match]) -> Side:
    own, trials, spots = {}, dict(side.statements), {}
    for match in found:
        spot, trial = match.sides.get(name) or (match.spot, SiteTrial(0, 0))
        renewal_ns = max(tried.trial.renewal_ns for tried in match.sides.values())
        own[match.id] = CaseInfo(
            match.id,
            spot.statement,
            CaseId.parse(match.id).changed(operand="tensor"),
            match.errors.get(name),
            process=f"own {match.id}",
            is_in_program=True,
            call_ns=trial.call_ns or None,
            renewal_ns=renewal_ns,
            program=match.spot.program.file,
            faint=match.faint,
        )
        trials[match.id] = StatementTrial(trial.call_ns, False, None, ())
        spots[match.id] = asdict(spot), renewal_ns
    settings = {**side.launcher.own_cases, "spots_file": stored(spots)}
    launcher = replace(side.launcher, own_cases=settings)
    return replace(side, launcher=launcher, cases={**own, **side.cases}, statements=trials)
