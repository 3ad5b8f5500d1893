"""Turning a statement that was found on one side into a case that both sides can run."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...base.text import by_side
from ...changes.goals import Goal, statements_run
from ...changes.varied_sample import Candidate
from ...instruments.program_runner import ProgramRunner
from ...measured.programs.model import Renewal, SiteTrial, Spot
from ...targets.program_cases import BENCHMARK, TEST, PassedOver, id_of
from ...workers.worker import WorkerError
from .files import Files

# A slower statement of a test would make a run take minutes.
_LONGEST_NS = 250_000_000
# A function with a smaller share of a call's time could take twice as long, and go unseen.
LEAST_SHARE = 0.02
# A slower call gets so few rounds in a repeat that it needs more pairs.
_QUICK_CALL_NS = 2_000_000
_SLOW_TRIAL_S = 30
_RENEWALS: tuple[Renewal, ...] = ("setup", "copy")


class TooSlow(WorkerError):
    pass


class Tried(NamedTuple):
    spot: Spot
    trial: SiteTrial

    @property
    def expense(self) -> float:
        """How much longer than an instant call it makes a pair take, as a rough factor."""
        trial = self.trial
        return (trial.call_ns + trial.renewal_ns) / _QUICK_CALL_NS + trial.arrival_s


@dataclass(frozen=True)
class Match:
    id: str
    sides: Mapping[str, Tried]
    """The side on which it was found comes first."""
    errors: Mapping[str, str] = field(default_factory=dict)
    """Why the head cannot run a benchmark that works on the base."""

    @property
    def spot(self) -> Spot:
        return next(iter(self.sides.values())).spot

    @property
    def faint(self) -> frozenset[str]:
        return frozenset(name for name, share in self._shares.items() if share < LEAST_SHARE)

    @property
    def _shares(self) -> dict[str, float]:
        """Each changed function's share of the time, on the side where that is larger."""
        sides = [tried.trial.shares for tried in self.sides.values()]
        names = sorted({name for shares in sides for name in shares})
        return {name: max(shares.get(name, 0) for shares in sides) for name in names}

    def candidate(self, goals: Mapping[str, Sequence[Goal]]) -> Candidate:
        trials = {side: tried.trial for side, tried in self.sides.items()}
        statements = frozenset(
            (side, *each)
            for side, trial in trials.items()
            for each in statements_run(goals[side], trial.lines)
        )
        shares = {name: share for name, share in self._shares.items() if share >= LEAST_SHARE}
        statements = frozenset(each for each in statements if each[1] in shares)
        first, (base, head) = next(iter(trials.values())), (trials["base"], trials["head"])
        kind = frozenset(first.lines), frozenset(form for _, form in first.inputs)
        expense = min(tried.expense for tried in self.sides.values())
        times_ns = base.call_ns, head.call_ns
        return Candidate(self.id, statements, shares, kind, times_ns, expense, first.elements)


@dataclass
class Matcher:
    files: Files
    runners: Mapping[str, ProgramRunner]
    goals: Mapping[str, Sequence[Goal]]
    passed_over: dict[str, str] = field(default_factory=dict)
    """By origin, the first reason why a test or one of its statements gave no case."""

    def pass_over(self, origin: str, reason: object) -> None:
        self.passed_over.setdefault(origin, str(reason))

    def reasons(self, but: Iterable[Match]) -> tuple[PassedOver, ...]:
        used = {match.spot.origin for match in but}
        return tuple(PassedOver(*each) for each in self.passed_over.items() if each[0] not in used)

    def first_trial(self, side: str, spot: Spot, operand: str, limit_s: float) -> Tried:
        """Try a statement. If it uses up its inputs, give each call new ones."""
        tried: list[Tried] = []
        try:
            tried.append(plain := self._try(side, spot, operand, limit_s))
            if not (plain.trial.changes_inputs or plain.trial.lines_lost):
                return plain
        except TooSlow:
            if not self._is_quick_elsewhere(side, spot, limit_s):
                raise
            return self._try(side, spot, BENCHMARK, _SLOW_TRIAL_S)
        except WorkerError as error:
            if error.timed_out or not error.raised:
                raise
            cause = error
        # A benchmark means what its own tool does with it, and that never copies.
        for renewal in _RENEWALS if operand == TEST else _RENEWALS[:1]:
            with contextlib.suppress(WorkerError):
                tried.append(self._try(side, replace(spot, renewal=renewal), operand, limit_s))
        if not tried:
            raise cause

        first = tried[0].trial

        def rank(each: Tried) -> tuple[int, bool, float]:
            """Running the first call's lines matters most, and then cheaply sparing the inputs."""
            regained = min(len(set(each.trial.lines) - set(first.lines)), first.lines_lost)
            spares = not each.trial.changes_inputs and each.trial.renewal_ns < _QUICK_CALL_NS
            return regained, spares, -each.trial.renewal_ns

        return max(tried, key=rank)

    def match(self, side: str, found: Tried, operand: str, limit_s: float) -> Match | None:
        """Return None if another side cannot run the statement."""
        sides = {side: found}
        for other in self.runners.keys() - {side}:
            try:
                sides[other] = self._on_other(other, found, operand, limit_s)
            except WorkerError as error:
                self.pass_over(found.spot.origin, by_side({other: str(error)}))
                return None
        return Match(id_of(found.spot, operand), sides)

    def _on_other(self, side: str, found: Tried, operand: str, limit_s: float) -> Tried:
        try:
            return self.on_side(side, found.spot, operand, limit_s, found.trial)
        except TooSlow:
            if found.trial.call_ns > _LONGEST_NS / 2:
                raise
            return self.on_side(side, found.spot, BENCHMARK, _SLOW_TRIAL_S, found.trial)

    def _is_quick_elsewhere(self, side: str, spot: Spot, limit_s: float) -> bool:
        """A statement that only one side makes slow is the very thing to measure."""
        with contextlib.suppress(WorkerError):
            others = (self.on_side(o, spot, TEST, limit_s) for o in self.runners.keys() - {side})
            return any(tried.trial.call_ns < _LONGEST_NS / 2 for tried in others)
        return False

    def on_side(
        self, side: str, spot: Spot, operand: str, limit_s: float, like: SiteTrial | None = None
    ) -> Tried:
        """Use the side's own copy, unless it fails or does other work than the trial ``like``."""
        own, tried = replace(spot, program=self.files.own_copy(side, spot.program)), None
        has_choice = own != spot and (self.files.tests_differ or operand != TEST or not like)
        try:
            tried = self._try(side, own, operand, limit_s)
            if not (has_choice and like and like.digest != tried.trial.digest):
                return tried
        except WorkerError:
            if not has_choice:
                raise
        try:
            return self._try(side, spot, operand, limit_s)
        except WorkerError as error:
            if not (tried and like):
                raise
            if _outline(like) != _outline(tried.trial):
                raise WorkerError("its own copy gives the statement other inputs") from error
            return tried

    def _try(self, side: str, spot: Spot, operand: str, limit_s: float) -> Tried:
        goals = {goal.name: goal.lines for goal in self.goals[side]}
        longest_ns = _LONGEST_NS if operand == TEST else None
        trial = self.runners[side].trial(spot, goals, longest_ns, limit_s)
        if longest_ns and trial.call_ns + trial.renewal_ns > longest_ns:
            raise TooSlow(f"a call of its statement takes over {longest_ns / 1e9:g} s")
        return Tried(spot, trial)


def _outline(trial: SiteTrial) -> list[tuple[str, str]]:
    """A type's attributes are its own business, which a change may rearrange."""
    return [(path, form) for path, form in trial.inputs if "." not in path]
