"""The files that a run saves for a profiled case: its profiles, their timing, and the picture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import InputError
from ..base.notices import Notice
from ..base.storage import write_text
from ..base.units import Unit
from ..comparison.model import CaseChange, Comparison
from ..profiles.causes import without_loop
from ..profiles.flamegraph import flamegraph
from ..profiles.model import Profile
from ..profiles.readers import folded
from ..profiles.tree import call_tree
from ..report.private_paths import side_names
from . import recording


def save_turns(
    out: Path,
    comparison: Comparison,
    case: CaseChange,
    turns: tuple[Sequence[Profile], Sequence[Profile]],
    pooled: tuple[Profile, Profile],
    moved: Mapping[str, str],
) -> list[Notice]:
    """Save each turn's samples with the case's time, so that `diff` gives the summary's ns."""

    def save(folder: Path) -> None:
        sides = zip(("base", "head"), turns, (case.base, case.head), strict=True)
        for side, profiles, ns in sides:
            assert ns is not None
            provenance, own_moves = getattr(comparison, side), dict(moved) if side == "base" else {}
            timing = recording.Timing(case.id, ns, ns, recording.COMPARISON, provenance, own_moves)
            for number, profile in enumerate(profiles, 1):
                recording.save(folder / f"{side}-{number}.folded", folded.dumps(profile), timing)
        write_text(folder / "flamegraph.svg", _picture(comparison, case, *pooled, comparison.unit))

    return _saving(out, case, save)


def with_profiles_saved(
    comparison: Comparison,
    profiles: Mapping[str, tuple[Profile, Profile]],
    out: Path,
    unit: Unit | None = None,
) -> Comparison:
    """Write the profiles that an instrument took while measuring, with their flamegraphs."""
    notices, unit = list(comparison.notices), unit or comparison.unit
    for case in (case for case in comparison.cases if case.id in profiles):

        def save(folder: Path, case: CaseChange = case) -> None:
            base, head = profiles[case.id]
            for side, profile in (("base", base), ("head", head)):
                recording.save_unit(folder / f"{side}.folded", folded.dumps(profile), unit)
            write_text(folder / "flamegraph.svg", _picture(comparison, case, base, head, unit))

        notices += _saving(out, case, save)
    return replace(comparison, notices=tuple(dict.fromkeys(notices)))


def _saving(out: Path, case: CaseChange, save: Callable[[Path], None]) -> list[Notice]:
    try:
        # GitHub refuses to upload a path that has a colon.
        save(out / case.id.replace("/", "-").replace(":", "-"))
    except InputError as error:
        remedy = "Choose another `--out` to keep the profiles."
        return [Notice("profiles-not-saved", str(error), remedy)]
    return []


def _picture(
    comparison: Comparison, case: CaseChange, base: Profile, head: Profile, unit: Unit
) -> str:
    old, new = side_names(comparison)
    title = f"{comparison.label(case.id)}: {new} compared with {old}"
    tree = call_tree(without_loop(base), without_loop(head))
    return flamegraph(tree, f"{unit} per call", title, old, new)
