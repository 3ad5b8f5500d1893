"""Profiling changed cases with py-spy, so that each distinct cause is explained once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.text import code, some
from ..instruments.imports import Imports
from ..instruments.pyspy.both_sides import Profiler, Recording
from ..instruments.pyspy.recorder import ProfilerError
from ..profiles.causes import Entries, by_owner, explanation
from ..profiles.matching import stable_name
from ..profiles.model import Profile
from ..profiles.native_names import common_names
from ..render.progress import progress
from ..targets.side import Side
from ..targets.statements import statement_of
from ..verdicts.model import CaseChange, Profiles, Reason
from ..workers.worker import WorkerError
from . import case_selection, frames
from .attribution import FEWEST_TURNS, attribute, function_changes
from .case_selection import SharedFrame
from .sources import Location, Sources, typed_code

NOTICE_CODES = ("no-profiler", "profile-failed", "not-profiled")
# This many turns show a change of 3% on a noisy machine.
_MOST_TURNS = 20
# A change of this size usually shows in short turns, so the first ones are.
_PLAIN_SHARE = 0.04
# No more cases are started after this long.
_PROFILING_S = 40


@dataclass(frozen=True)
class Profiled:
    shared_frames: tuple[SharedFrame, ...]
    notices: tuple[Notice, ...]


def profile(
    cases: Sequence[CaseChange],
    imports: Imports,
    most: int,
    native: bool,
    forks: bool,
    on_done: Callable[[CaseChange], None],
    required: Sequence[str] = (),
) -> Profiled:
    """Profile the ``most`` largest changes, and find the other cases that share their causes.

    ``on_done`` gets each case once it was traced, and sampled if py-spy could attach.
    """
    sides = imports.sides["base"], imports.sides["head"]
    with Profiler(imports, native, forks) as profiler:
        return _Profiling(sides, profiler, on_done).run(cases, most, required)


@dataclass
class _Profiling:
    sides: tuple[Side, Side]
    profiler: Profiler
    on_done: Callable[[CaseChange], None]
    _explained: dict[str, CaseChange] = field(default_factory=dict)
    _shared: list[SharedFrame] = field(default_factory=list)
    _calls: dict[str, dict[str, float]] = field(default_factory=dict)
    _notices: list[Notice] = field(default_factory=list)
    _can_sample: bool = True

    def run(self, cases: Sequence[CaseChange], most: int, required: Sequence[str]) -> Profiled:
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
            names = some([self.sides[1].provenance.label(case.id) for case in left])
            message = f"Only the largest changes are profiled, so there is no profile of {names}."
            self._notices.append(Notice("not-profiled", message, "Select them with `-b`.", "note"))
        return Profiled(tuple(self._shared), tuple(self._notices))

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
        label = code(self.sides[1].provenance.label(case.id))
        progress(f"Profiling {label}")
        succeeded = True
        try:
            recording = self._trace(case.id)
            sources = self._sources(case, recording)
            expression = self.sides[1].cases[case.id].expression
            case = replace(case, expression=expression, functions=function_changes(sources))
            self._explained[case.id] = case
            # A change that only a pool of cases shows is too small for samples.
            if self._can_sample and case.cost.reason is not Reason.POOLED:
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
            succeeded = False
        if case.id in self._explained:
            self.on_done(self._explained[case.id])
        return succeeded

    def _sources(self, case: CaseChange, recording: Recording) -> Sources:
        old, new = ({p: str(at) for p, at in side.launcher.pinned.items()} for side in self.sides)
        statement = statement_of(case.id, self.sides[1].provenance.statements)
        return Sources(recording.functions, (old, new), typed_code(statement))

    def _sampled(self, case: CaseChange, recording: Recording, sources: Sources) -> CaseChange:
        base_ns, head_ns = case.cost.base or 0.0, case.cost.head or 0.0
        while recording.turns < FEWEST_TURNS:
            self.profiler.take_turn(case.id, recording, abs(case.cost.share) >= _PLAIN_SHARE)
        if self.profiler.native:
            return self._with_native_causes(case, recording, base_ns, head_ns)
        deadline, settled = time.monotonic() + _PROFILING_S, None
        while True:
            found = attribute(recording, sources, base_ns, head_ns)
            # An answer must hold for two turns, unless the fewest turns already give one.
            first = found.frames[0].name if found.is_settled(head_ns - base_ns) else None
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
            pooled(found.profiles[0], base_ns, found.moved),
            pooled(found.profiles[1], head_ns, {}),
        )
        profiles = Profiles("ns", *both, found.profiles, found.moved)
        return replace(
            case, frames=found.frames, explanation=None, bytecodes=None, unsaved_profiles=profiles
        )

    def _with_native_causes(
        self, case: CaseChange, recording: Recording, base_ns: float, head_ns: float
    ) -> CaseChange:
        base, head = ([profile.renamed(stable_name) for profile in s] for s in recording.profiles)
        entries = Entries(recording.outer_call)
        rename = common_names(Profile.merged(base), Profile.merged(head)).__getitem__
        base, head = ([by_owner(p.renamed(rename), entries) for p in side] for side in (base, head))
        pooled = frames.pooled(base, base_ns), frames.pooled(head, head_ns)
        profiles = Profiles("ns", *pooled, (base, head))
        changes = frames.explain(base, head, base_ns, head_ns)
        native = explanation(pooled, (entries, entries), [f for f in changes if f.finding], "ns")
        return replace(
            case, frames=changes, explanation=native, bytecodes=None, unsaved_profiles=profiles
        )
