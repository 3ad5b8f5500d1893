"""The cases of the tests and benchmarks that the user names, by their files or by their ids."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...base.text import count
from ...measured.programs.model import Program, Spot, Stop
from ...render.progress import Watch
from ...targets.program_cases import BENCHMARK, TEST, asv_id, id_of
from ...workers.worker import WorkerError
from .matching import Match, Matcher

# A named test gives at most this many of its statements, unless a filter spells out their ids.
_FROM_A_TEST = 3


@dataclass(frozen=True)
class Listing:
    matcher: Matcher
    watch: Watch
    wants: Callable[[str], bool]
    """Whether the user's filters allow a case."""
    may_want: Callable[[Program, str], bool]
    """Whether they could allow a case of this entry, which is otherwise not run."""
    limit_s: float
    every_statement: bool

    def of(self, program: Program, named: Callable[[str], bool]) -> Iterator[Match]:
        try:
            entries, broken = self.matcher.runners["head"].entries(program), None
        except WorkerError as error:
            if error.raised and error.raised.missing_module == "pytest":
                raise
            self.matcher.pass_over(program.file, error)
            entries, broken = self._on_base(program), error
        entries = [each for each in entries if named(each) and self._may_want(program, each)]
        for done, entry in enumerate(entries):
            self.watch(done / len(entries), f"{done} of {count(len(entries), 'test')} tried")
            test = Spot(program, entry, "", 0)
            try:
                if broken:
                    raise broken
                stops = self._stops("head", test)
            except WorkerError as error:
                self.matcher.pass_over(test.origin, error)
                yield from self._broken(test, error)
                continue
            if not (matches := list(self._working(test, stops))) and not self.every_statement:
                self.matcher.pass_over(test.origin, "it has no statement that can be timed")
            yield from matches

    def _may_want(self, program: Program, entry: str) -> bool:
        return self.wants(asv_id(entry)) if program.kind == "asv" else self.may_want(program, entry)

    def _stops(self, side: str, test: Spot) -> list[Stop]:
        lines = (line for goal in self.matcher.goals[side] for line in goal.lines)
        return self.matcher.runners[side].stops(test, lines, self.limit_s)

    def _working(self, test: Spot, stops: Sequence[Stop]) -> Iterator[Match]:
        if benchmarks := [stop for stop in stops if stop.kind == "benchmark"]:
            yield from self._matches(test, benchmarks, BENCHMARK)
        elif self.every_statement:
            every = [replace(stop, keys=(key,)) for stop in stops for key in stop.keys]
            yield from self._matches(test, every, TEST)
        else:
            # Early statements are mostly setup. torch's own operators enter no Python code.
            best = [s for s in stops if s.lines] or [s for s in stops if s.enters_package] or stops
            firsts = {stop.keys[0][0]: stop for stop in reversed(best)}
            yield from self._matches(test, [*firsts.values()][:_FROM_A_TEST][::-1], TEST)

    def _matches(self, test: Spot, stops: Iterable[Stop], operand: str) -> Iterator[Match]:
        for stop in stops:
            for statement, occurrence in stop.keys:
                spot = replace(test, statement=statement, occurrence=occurrence)
                if not self.wants(id_of(spot, operand)):
                    continue
                try:
                    tried = self.matcher.first_trial("head", spot, operand, self.limit_s)
                except WorkerError as error:
                    self.matcher.pass_over(test.origin, error)
                    continue
                if not stop.lines or set(stop.lines).intersection(tried.trial.lines):
                    yield from filter(
                        None, [self.matcher.match("head", tried, operand, self.limit_s)]
                    )
                    break

    def _on_base(self, program: Program) -> list[str]:
        try:
            runner = self.matcher.runners["base"]
            return runner.entries(self.matcher.files.own_copy("base", program))
        except (KeyError, WorkerError):
            return []

    def _broken(self, test: Spot, cause: WorkerError) -> Iterator[Match]:
        """A benchmark that works only on the base is a case that fails. A test is passed over."""
        if "base" not in self.matcher.runners or (cause.raised and cause.raised.is_skip):
            return
        own = replace(test, program=self.matcher.files.own_copy("base", test.program))
        try:
            for stop in (s for s in self._stops("base", own) if s.kind == "benchmark"):
                spot = replace(own, statement=stop.keys[0][0], occurrence=stop.keys[0][1])
                if self.wants(case := id_of(spot, BENCHMARK)):
                    tried = self.matcher.first_trial("base", spot, BENCHMARK, self.limit_s)
                    yield Match(case, {"base": tried}, {"head": str(cause)})
        except WorkerError:
            return
