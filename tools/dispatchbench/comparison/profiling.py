"""Profiling a comparison's slower cases, and saving their profiles and flamegraphs."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.storage import write_text
from ..base.text import some
from ..base.units import Unit
from ..instruments.pyspy import frames
from ..instruments.pyspy.both_sides import Recordings, functions_entered, record_both
from ..instruments.pyspy.recorder import RATE_HZ
from ..instruments.pyspy.sampling_plan import SamplingPlan, samples_for
from ..profiles.causes import Entries, by_owner, explanation, outside_the_loop
from ..profiles.flamegraph import flamegraph
from ..profiles.matching import stable_name
from ..profiles.model import Profile
from ..profiles.native_names import common_names
from ..profiles.readers import folded
from ..profiles.tree import call_tree
from ..targets.provenance import same_binaries
from ..targets.resolve import Resolver, Target
from ..targets.side import Side, prepare
from . import causes
from .model import CaseChange, Comparison

_MAX_PROFILED = 3
# The work after recording takes up to 10 s, so that profiling as a whole fits in a minute.
_RECORDING_S = 50


def unexplained(comparison: Comparison) -> list[CaseChange]:
    """Return the slower cases that instruction counts have not traced to native functions."""
    return [case for case in comparison.having("slower") if not _is_native(case)]


def needs_native(comparison: Comparison) -> bool:
    """Check whether two builds have a slowdown that no count explains, even as Python code."""
    two_builds = not same_binaries(comparison.base, comparison.head)
    uncounted = any(case.explanation is None for case in comparison.having("slower"))
    explained = any(map(_is_native, comparison.having("slower")))
    return two_builds and uncounted and not explained and sys.platform == "linux"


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
    plan = SamplingPlan({case.id: RATE_HZ for case in unexplained(comparison)})
    try:
        if comparison.head.cases_file and not resolver.cases_file:
            resolver.use_cases_file(Path(comparison.head.cases_file))
        resolver.statements = comparison.head.statements
        base, head = (prepare(resolver, target) for target in targets)
        for now, then in ((base.provenance, comparison.base), (head.provenance, comparison.head)):
            if (now.build_id, now.python_build) != (then.build_id, then.python_build):
                raise InputError("The installed binaries have changed since the cases were timed.")
        if unknown := [case for case in plan.samples if case not in head.cases]:
            raise InputError(f"Cannot find {some(unknown)} among the cases. Is `--cases` missing?")
    except InputError as error:
        message = f"There are timings but no profiles. {error}"
        notice = Notice("no-profiles", message, "Run `asv continuous` again.")
        recordings = Recordings(notices=[notice])
    else:
        recordings = record_both(base, head, plan, progress, needs_native(comparison))

    *set_up, report = comparison.commands
    comparison = _with_recordings(comparison, recordings, out)
    return replace(comparison, commands=(*set_up, f"{report} --profile"))


def with_worst_profiled(
    comparison: Comparison,
    sides: tuple[Side, Side],
    out: Path | None,
    progress: Callable[[str], None],
    native: bool,
    quick: bool,
) -> Comparison:
    """Profile the worst few slower cases, and find the other cases that share their cause."""
    candidates = comparison.having("slower") if native else unexplained(comparison)
    native = native or needs_native(comparison)
    chosen = causes.worst(candidates, 1 if native or quick else _MAX_PROFILED)
    plan = SamplingPlan({case.id: samples_for(case.share) for case in chosen}, _RECORDING_S)
    recordings = record_both(*sides, plan, progress, native)
    comparison = _with_recordings(comparison, recordings, out)

    slower = [case for case in comparison.having("slower") if case.explanation is None]
    others = [case.id for case in slower if not causes.leading_frame(case)]
    entered = functions_entered(sides[1], others) if 0 < len(others) < len(slower) else {}
    shared = causes.shared_frames(slower, entered)
    covered = {case for frame in shared for case in frame.cases}
    notices = comparison.notices
    left_out = [case.id for case in slower if case.frames is None and case.id not in covered]
    if left_out and not recordings.notices:
        message = f"Only the worst cases are profiled, so there is no profile of {some(left_out)}."
        notices += (Notice("not-profiled", message, "Select them with `-b`.", "note"),)
    return replace(comparison, shared_frames=shared, notices=notices)


def with_profiles_saved(
    comparison: Comparison,
    profiles: Mapping[str, tuple[Profile, Profile]],
    out: Path,
    unit: Unit | None = None,
) -> Comparison:
    """Write the profiles that an instrument took while measuring, with their flamegraphs."""
    notices = list(comparison.notices)
    for case in comparison.cases:
        if case.id in profiles:
            base, head = profiles[case.id]
            files = {"base.folded": folded.dumps(base), "head.folded": folded.dumps(head)}
            notices += _save_files(
                out, case, {**files, **_flamegraph_file(comparison, case, base, head, unit)}
            )
    return replace(comparison, notices=tuple(dict.fromkeys(notices)))


def _save_files(out: Path, case: CaseChange, files: dict[str, str]) -> list[Notice]:
    try:
        for name, text in files.items():
            write_text(out / case.id.replace("/", "-") / name, text)
    except InputError as error:
        remedy = "Choose another `--out` to keep the profiles."
        return [Notice("profiles-not-saved", str(error), remedy)]
    return []


def _flamegraph_file(
    comparison: Comparison, case: CaseChange, base: Profile, head: Profile, unit: Unit | None = None
) -> dict[str, str]:
    unit, names = (
        f"{unit or comparison.unit} per call",
        (comparison.base.name, comparison.head.name),
    )
    title = comparison.label(case.id)
    return {"flamegraph.svg": flamegraph(call_tree(base, head), unit, title, *names)}


def _with_recordings(
    comparison: Comparison, recordings: Recordings, out: Path | None
) -> Comparison:
    cases, notices = [], [*comparison.notices, *recordings.notices]
    for case in comparison.cases:
        if recordings.complete(case.id):
            case, files = _explained(case, comparison, recordings)
            notices += _save_files(out, case, files) if out else []
        cases.append(case)
    return replace(comparison, cases=tuple(cases), notices=tuple(notices))


def _explained(
    case: CaseChange, comparison: Comparison, recordings: Recordings
) -> tuple[CaseChange, dict[str, str]]:
    """Return the case with its frames added, and the text of each file to save for it."""
    assert case.base is not None
    assert case.head is not None
    recorded = {"base": recordings.base[case.id], "head": recordings.head[case.id]}
    files = {
        f"{side}-{number}.folded": folded.dumps(profile)
        for side, profiles in recorded.items()
        for number, profile in enumerate(profiles, 1)
    }
    base, head = ([profile.renamed(stable_name) for profile in side] for side in recorded.values())
    entries = Entries(recordings.outer_calls[case.id])
    if recordings.native:
        rename = common_names(Profile.merged(base), Profile.merged(head)).__getitem__
        base, head = ([by_owner(p.renamed(rename), entries) for p in side] for side in (base, head))
    else:
        base, head = ([outside_the_loop(p, entries.outer) for p in side] for side in (base, head))
    pooled = frames.pooled(base, case.base), frames.pooled(head, case.head)
    files.update(_flamegraph_file(comparison, case, *pooled))
    changes = frames.explain(base, head, case.base, case.head)
    findings = [frame for frame in changes if frame.finding]
    native = explanation(pooled, (entries, entries), findings, "ns") if recordings.native else None
    return replace(case, frames=changes, explanation=native, bytecodes=None), files
