"""Profiling a comparison's changed cases, so that each distinct cause is explained once."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, some
from ..comparison.model import CaseChange, Comparison, SharedFrame
from ..instruments.pyspy.both_sides import Profiler, Recording
from ..instruments.pyspy.recorder import ProfilerError
from ..profiles.causes import Entries, by_owner, explanation
from ..profiles.matching import stable_name
from ..profiles.model import Profile
from ..profiles.native_names import common_names
from ..store.saved_profiles import save_turns
from ..targets.provenance import same_binaries
from ..targets.resolve import Resolver, Target
from ..targets.side import Preparer, Side, sized_alike
from ..targets.statements import statement_of
from ..workers.worker import WorkerError
from . import case_selection, frames
from .attribution import FEWEST_TURNS, attribute, function_changes
from .sources import Location, Sources

_MOST_PROFILED = 4
# This many turns show a change of 3% on a noisy machine.
_MOST_TURNS = 20
# No more cases are started after this long.
_PROFILING_S = 40


def unexplained(comparison: Comparison) -> list[CaseChange]:
    """Return the changed cases that instruction counts have not traced to native functions."""
    return [case for case in comparison.having("slower", "faster") if not _is_native(case)]


def needs_native(comparison: Comparison) -> bool:
    """Check whether two builds have a change that no count explains, even as Python code."""
    two_builds = not same_binaries(comparison.base, comparison.head)
    changed = comparison.having("slower", "faster")
    uncounted = any(case.explanation is None for case in changed)
    return (
        two_builds and uncounted and not any(map(_is_native, changed)) and sys.platform == "linux"
    )


def _is_native(case: CaseChange) -> bool:
    found = case.explanation.causes if case.explanation else ()
    return bool(found) and found[0].kind != "python"


def with_profiles(
    comparison: Comparison,
    resolver: Resolver,
    targets: tuple[Target, Target],
    out: Path,
    progress: Callable[[str], None],
) -> Comparison:
    """Profile stored results: every slower case, and each distinct cause among the faster ones."""
    *set_up, report = comparison.commands
    comparison = replace(comparison, commands=(*set_up, f"{report} --profile"))
    try:
        if comparison.head.cases_file and not resolver.cases_file:
            resolver.use_cases_file(Path(comparison.head.cases_file))
        resolver.statements = comparison.head.statements
        base, head = sized_alike(*Preparer(resolver).sides(*targets))
        for now, then in ((base.provenance, comparison.base), (head.provenance, comparison.head)):
            if (now.build_id, now.python_build) != (then.build_id, then.python_build):
                raise InputError("The installed binaries have changed since the cases were timed.")
        if unknown := [case.id for case in unexplained(comparison) if case.id not in head.cases]:
            raise InputError(f"Cannot find {some(unknown)} among the cases. Is `--cases` missing?")
    except InputError as error:
        message = f"There are timings but no profiles. {error}"
        notice = Notice("no-profiles", message, "Run `asv continuous` again.")
        return replace(comparison, notices=(*comparison.notices, notice))
    slower = [case.id for case in unexplained(comparison) if case.verdict == "slower"]
    return with_worst_profiled(comparison, (base, head), out, progress, False, False, slower)


def with_worst_profiled(
    comparison: Comparison,
    sides: tuple[Side, Side],
    out: Path | None,
    progress: Callable[[str], None],
    native: bool,
    quick: bool,
    required: Sequence[str] = (),
) -> Comparison:
    """Profile the largest changes, and find the other cases that share their causes."""
    cases = comparison.having("slower", "faster") if native else unexplained(comparison)
    native = native or needs_native(comparison)
    # The notices of an earlier profiling do not describe this one.
    kept = tuple(each for each in comparison.notices if each.code not in _Profiling.NOTICES)
    forks = comparison.pairing is None or (
        bool(comparison.pairing.forks) and all(each.code != "failed-in-fork" for each in kept)
    )
    with Profiler(*sides, native, forks) as profiler:
        run = _Profiling(replace(comparison, notices=kept), sides, profiler, out, progress)
        run.profile(cases, 1 if native or quick else _MOST_PROFILED, required)
    return run.result()


@dataclass
class _Profiling:
    NOTICES = ("no-profiler", "profile-failed", "not-profiled")

    comparison: Comparison
    sides: tuple[Side, Side]
    profiler: Profiler
    out: Path | None
    progress: Callable[[str], None]
    _explained: dict[str, CaseChange] = field(default_factory=dict)
    _shared: list[SharedFrame] = field(default_factory=list)
    _calls: dict[str, dict[str, float]] = field(default_factory=dict)
    _notices: list[Notice] = field(default_factory=list)
    _can_sample: bool = True

    def profile(self, cases: Sequence[CaseChange], most: int, required: Sequence[str]) -> None:
        left, taken, deadline = list(cases), list[CaseChange](), time.monotonic() + _PROFILING_S
        while left and len(taken) < most and time.monotonic() < deadline:
            taken.append(case := case_selection.next_to_profile(left, taken))
            left.remove(case)
            if self._explain(case):
                left = self._without_same_cause(self._explained[case.id], left)
        for case in (case for case in cases if case.id in required and case not in taken):
            self._explain(case)
            own = case_selection.leading_frame(self._explained.get(case.id, case))
            for shared in (
                s for s in self._shared if case.id in s.cases and own not in (None, s.name)
            ):
                shared.cases.remove(case.id)
        self._shared = [shared for shared in self._shared if len(shared.cases) > 1]
        if left := [case for case in left if case.id not in required and self._can_sample]:
            names = some([self.comparison.label(case.id) for case in left])
            message = f"Only the largest changes are profiled, so there is no profile of {names}."
            self._notices.append(Notice("not-profiled", message, "Select them with `-b`.", "note"))

    def result(self) -> Comparison:
        return replace(
            self.comparison,
            cases=tuple(self._explained.get(case.id, case) for case in self.comparison.cases),
            shared_frames=tuple(self._shared),
            notices=tuple(dict.fromkeys([*self.comparison.notices, *self._notices])),
        )

    def _without_same_cause(self, profiled: CaseChange, left: list[CaseChange]) -> list[CaseChange]:
        if (frame := case_selection.leading_frame(profiled)) not in self._calls[profiled.id]:
            return left
        # Tracing a group's cases together starts its processes only once.
        group = self.sides[1].process_groups(case.id for case in left if case.id not in self._calls)
        for case_id in group:
            try:
                self._trace(case_id)
            except WorkerError:
                self._calls[case_id] = {}
        same = [
            case.id for case in left if case_selection.shares_cause(profiled, case, self._calls)
        ]
        if frame and same:
            self._shared.append(SharedFrame(frame, [profiled.id], [profiled.id, *same]))
        return [case for case in left if case.id not in same]

    def _trace(self, case_id: str) -> Recording:
        recording = self.profiler.trace(case_id)
        runs = sorted((run for side in recording.functions for run in side), key=lambda r: r.calls)
        self._calls[case_id] = {stable_name(run.name): run.calls for run in runs}
        return recording

    def _explain(self, case: CaseChange) -> bool:
        label = code(self.comparison.label(case.id))
        self.progress(f"Profiling {label}")
        try:
            recording = self._trace(case.id)
            sources = self._sources(case, recording)
            expression = self.sides[1].cases[case.id].expression
            case = replace(case, expression=expression, functions=function_changes(sources))
            self._explained[case.id] = case
            if self._can_sample:
                self._explained[case.id] = self._sampled(case, recording, sources)
        except (WorkerError, InputError) as error:
            if isinstance(error, ProfilerError) and not self.profiler.has_sampled:
                self._can_sample = False
                message = f"There are timings and call counts, but no profiles. {error.cause}"
                self._notices.append(Notice("no-profiler", message, error.remedy))
            else:
                message = f"{label} could not be profiled: {code(error)}."
                remedy = "Select it alone with `-b`, and try again."
                self._notices.append(Notice("profile-failed", message, remedy))
            return False
        return True

    def _sources(self, case: CaseChange, recording: Recording) -> Sources:
        old, new = ({p: str(at) for p, at in side.launcher.pinned.items()} for side in self.sides)
        statement = statement_of(case.id, self.comparison.head.statements)
        typed = {"<setup>": statement.setup, "<dispatchbench>": statement.code} if statement else {}
        return Sources(recording.functions, (old, new), typed)

    def _sampled(self, case: CaseChange, recording: Recording, sources: Sources) -> CaseChange:
        assert case.base is not None
        assert case.head is not None
        while recording.turns < FEWEST_TURNS:
            self.profiler.take_turn(case.id, recording)
        if self.profiler.native:
            return self._with_native_causes(case, recording, case.base, case.head)
        deadline, settled = time.monotonic() + _PROFILING_S, None
        while True:
            found = attribute(recording, sources, case.base, case.head)
            # An answer must hold for two turns, unless the fewest turns already give one.
            first = found.frames[0].name if found.is_settled(case.head - case.base) else None
            holds = first and (first == settled or recording.turns == FEWEST_TURNS)
            if holds or recording.turns >= _MOST_TURNS or time.monotonic() > deadline:
                break
            settled = first
            self.profiler.take_turn(case.id, recording)

        def pooled(profiles: Sequence[Profile], ns: float, moved: dict[str, str]) -> Profile:
            def name(sampled: str) -> str:
                return stable_name(moved.get(str(Location.of(sampled)), sampled))

            return frames.pooled([profile.renamed(name) for profile in profiles], ns)

        both = (
            pooled(found.profiles[0], case.base, found.moved),
            pooled(found.profiles[1], case.head, {}),
        )
        self._save(case, found.profiles, both, found.moved)
        return replace(case, frames=found.frames, explanation=None, bytecodes=None)

    def _with_native_causes(
        self, case: CaseChange, recording: Recording, base_ns: float, head_ns: float
    ) -> CaseChange:
        base, head = ([profile.renamed(stable_name) for profile in s] for s in recording.profiles)
        entries = Entries(recording.outer_call)
        rename = common_names(Profile.merged(base), Profile.merged(head)).__getitem__
        base, head = ([by_owner(p.renamed(rename), entries) for p in side] for side in (base, head))
        pooled = frames.pooled(base, base_ns), frames.pooled(head, head_ns)
        self._save(case, (base, head), pooled, {})
        changes = frames.explain(base, head, base_ns, head_ns)
        native = explanation(pooled, (entries, entries), [f for f in changes if f.finding], "ns")
        return replace(case, frames=changes, explanation=native, bytecodes=None)

    def _save(
        self,
        case: CaseChange,
        turns: tuple[Sequence[Profile], Sequence[Profile]],
        pooled: tuple[Profile, Profile],
        moved: dict[str, str],
    ) -> None:
        if self.out:
            self._notices += save_turns(self.out, self.comparison, case, turns, pooled, moved)
