"""Adding profiles to a comparison: the frames behind each slower case, and their files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .comparison import frames
from .comparison.model import CaseChange, Comparison
from .errors import InputError
from .measure.regressions import Recordings, record_both
from .notices import Notice
from .profiles import folded
from .profiles.matching import stable_name
from .profiles.tree import call_tree
from .render.flamegraph import flamegraph
from .storage import write_text
from .targets.resolve import Resolver, Target
from .targets.side import prepare


def with_profiles(
    comparison: Comparison,
    resolver: Resolver,
    targets: tuple[Target, Target],
    out: Path,
    progress: Callable[[str], None],
) -> Comparison:
    slower = [case.id for case in comparison.having("slower")]
    try:
        base, head = (prepare(resolver, target) for target in targets)
        for now, then in ((base, comparison.base), (head, comparison.head)):
            if (now.provenance.build_id, now.provenance.python_build) != (
                then.build_id,
                then.python_build,
            ):
                raise InputError("The installed binaries are no longer the ones that were timed.")
    except InputError as error:
        message = f"There are timings but no profiles. {error}"
        recordings = Recordings(
            notices=[Notice("no-profiles", message, "Run `asv continuous` again.")]
        )
    else:
        recordings = record_both(base.launcher, head.launcher, slower, progress)

    cases = tuple(
        _explained(case, comparison, recordings, out) if recordings.complete(case.id) else case
        for case in comparison.cases
    )
    *set_up, report = comparison.commands
    return replace(
        comparison,
        cases=cases,
        commands=(*set_up, f"{report} --profile"),
        notices=(*comparison.notices, *recordings.notices),
    )


def _explained(
    case: CaseChange, comparison: Comparison, recordings: Recordings, out: Path
) -> CaseChange:
    assert case.base_ns is not None
    assert case.head_ns is not None
    folder = out / case.id.replace("/", "-")
    recorded = {"base": recordings.base[case.id], "head": recordings.head[case.id]}
    for side, profiles in recorded.items():
        for number, profile in enumerate(profiles, 1):
            write_text(folder / f"{side}-{number}.folded", folded.dumps(profile))

    base, head = ([profile.renamed(stable_name) for profile in side] for side in recorded.values())
    tree = call_tree(frames.pooled(base, case.base_ns), frames.pooled(head, case.head_ns))
    svg = flamegraph(tree, "ns per call", case.id, comparison.base.name, comparison.head.name)
    write_text(folder / "flamegraph.svg", svg)
    return replace(case, frames=frames.explain(base, head, case.base_ns, case.head_ns))
