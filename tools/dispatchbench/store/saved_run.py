"""The folder of a saved run: its report, its summary, its samples and its profiles."""

from dataclasses import replace
from pathlib import Path

from ..base.errors import InputError
from ..base.json_files import dump_json
from ..base.notices import Notice
from ..base.storage import write_text
from ..comparison.model import Comparison
from ..profiles.causes import without_loop
from ..profiles.flamegraph import flamegraph
from ..profiles.readers import folded
from ..profiles.tree import call_tree
from ..render.formats.markdown import to_markdown
from ..report.private_paths import side_names
from ..report.summary import summary
from ..verdicts.model import CaseChange, Profiles
from . import recording
from .comparison_json import to_json


def save(out: Path, comparison: Comparison) -> Comparison:
    """Return the comparison as it was saved, which says so if its profiles could not be."""
    _save_report(out, comparison)
    save_samples(out, comparison)
    notices = []
    for case in comparison.cases:
        try:
            if case.unsaved_profiles:
                _save_profiles(out, comparison, case, case.unsaved_profiles)
        except InputError as error:
            remedy = "Choose another `--out` to keep the profiles."
            notices.append(Notice("profiles-not-saved", str(error), remedy))
    saved = replace(
        comparison,
        cases=tuple(replace(case, unsaved_profiles=None) for case in comparison.cases),
        notices=tuple(dict.fromkeys([*comparison.notices, *notices])),
        samples={},
    )
    if notices:
        _save_report(out, saved)
    return saved


def save_samples(out: Path, comparison: Comparison) -> None:
    if comparison.samples:
        write_text(out / "samples.json", dump_json(dict(comparison.samples), indent=None))


def _save_report(out: Path, comparison: Comparison) -> None:
    write_text(out / "report.json", dump_json(to_json(comparison)))
    write_text(out / "summary.md", to_markdown(summary(comparison)))


def _save_profiles(out: Path, comparison: Comparison, case: CaseChange, profiles: Profiles) -> None:
    # GitHub refuses to upload a path that has a colon.
    folder = out / case.id.replace("/", "-").replace(":", "-")
    for index, side in enumerate(("base", "head")):
        if profiles.turns is None:
            exact = folded.dumps(getattr(profiles, side))
            recording.save_unit(folder / f"{side}.folded", exact, profiles.unit)
            continue
        # Each turn is saved with the case's time, so that `diff` gives the summary's ns.
        ns, moved = getattr(case.cost, side), dict(profiles.moved) if side == "base" else {}
        provenance = getattr(comparison, side)
        timing = recording.Timing(case.id, ns, ns, recording.COMPARISON, provenance, moved)
        for number, turn in enumerate(profiles.turns[index], 1):
            recording.save(folder / f"{side}-{number}.folded", folded.dumps(turn), timing)
    old, new = side_names(comparison)
    title = f"{comparison.head.label(case.id)}: {new} compared with {old}"
    tree = call_tree(without_loop(profiles.base), without_loop(profiles.head))
    picture = flamegraph(tree, f"{profiles.unit} per call", title, (old, new))
    write_text(folder / "flamegraph.svg", picture)
