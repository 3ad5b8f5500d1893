"""Matching the frames that only a look at all the recordings shows to be the same.

A name is changed only when nothing else could be meant, and a notice says that it was.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from ..notices import Notice
from ..text import code, count, shared_start
from .matching import function_and_place, is_absolute
from .model import Profile

_LINE = re.compile(r":-?\d+$")
# `stackcollapse-perf --pid` ends the root so. Fewer digits are as likely to be part of the name.
_PID = re.compile(r"\S.*?(-\d{4,7})")
# Comparing every two files of one name is quadratic. Real trees have a few hundred `__init__.py`.
_MOST_NAMESAKES = 1000

Renames = dict[str, str]


def aligned(profiles: Sequence[Profile]) -> tuple[list[Profile], list[Notice]]:
    runs = [_without_pids(profile) for profile in profiles]
    notices = []
    frames = [run.frames for run in runs]
    for step in (_one_location, _one_spelling):
        renames, notice = step(frames)
        if notice:
            runs = [_renamed(run, names) for run, names in zip(runs, renames, strict=True)]
            frames = [run.frames for run in runs]
            notices.append(notice)
    return runs, notices


def _renamed(profile: Profile, names: Renames) -> Profile:
    return profile.renamed(lambda frame: names.get(frame, frame)) if names else profile


def _without_pids(profile: Profile) -> Profile:
    roots = {stack[0] for stack in profile.stacks}
    names = {root: root[: pid.start(1)] for root in roots if (pid := _PID.fullmatch(root))}
    return _renamed(profile, names) if len(names) == len(roots) else profile


def _parts(frame: str) -> tuple[str, str, str]:
    """The function, its file, and any `:line`."""
    function, place = function_and_place(frame)
    file = _LINE.sub("", place)
    return function, file, place[len(file) :]


def _one_location(runs: list[set[str]]) -> tuple[list[Renames], Notice | None]:
    """Files that lie in another folder in each recording go by the end that they share."""
    parts = {frame: _parts(frame) for frame in set().union(*runs)}
    names: Renames = {}
    known: set[str] = set()
    # Sorted, so that the order of the sides does not matter.
    for listed in sorted(sorted({parts[frame][1] for frame in run}) for run in runs):
        files = {names.get(file, file) for file in listed}
        moved = _moved_files(known, files)
        names = {**{old: moved.get(new, new) for old, new in names.items()}, **moved}
        known = {moved.get(file, file) for file in known | files}
    if not (names := {old: new for old, new in names.items() if old != new}):
        return [], None
    renames = {
        frame: f"{function} ({names[file]}{line})"
        for frame, (function, file, line) in parts.items()
        if file in names
    }
    example = min(names)
    message = (
        f"Matched {count(len(set(names.values())), 'file')} across folders, such as "
        f"{code(example)} as {code(names[example])}."
    )
    remedy = "`--exact` keeps them apart."
    return [renames] * len(runs), Notice("matched-locations", message, remedy, "note")


def _moved_files(ours: set[str], theirs: set[str]) -> Renames:
    shared = ours & theirs
    namesakes: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((ours - shared, theirs - shared)):
        for file in sorted(files):
            namesakes[file.rpartition("/")[2]][side].append(file)

    moved: Renames = {}
    taken = ours | theirs
    for _, (left, right) in sorted(namesakes.items()):
        if max(len(left), len(right)) > _MOST_NAMESAKES:
            continue
        ends = {(a, b): end for a in left for b in right if (end := _common_end(a, b, shared))}
        lengths: dict[str, list[int]] = defaultdict(list)
        for pair, end in ends.items():
            for file in pair:
                lengths[file].append(len(end))
        clear_best = {f: max(each) for f, each in lengths.items() if each.count(max(each)) == 1}
        for (a, b), end in ends.items():
            if clear_best.get(a) == clear_best.get(b) == len(end):
                moved[a] = moved[b] = end if end in (a, b) or end not in taken else min(a, b)
                taken.add(end)
    return moved


def _common_end(a: str, b: str, shared: set[str]) -> str:
    """The folders and the name that two paths end in, if they can be one file in two places."""
    end = "/".join(shared_start(a.split("/")[::-1], b.split("/")[::-1])[::-1])
    # A relative path starts at its package, so all of it counts.
    if any(not is_absolute(path) and path != end for path in (a, b)):
        return ""
    if "/" not in end and is_absolute(a) and is_absolute(b):
        # These are two modules of one tree if that tree is in both recordings.
        tree = "/".join(shared_start(a.split("/"), b.split("/")))
        if end == "__init__.py" or (tree and any(f.startswith(f"{tree}/") for f in shared)):
            return ""
    return end


def _one_spelling(runs: list[set[str]]) -> tuple[list[Renames], Notice | None]:
    """Older py-spy writes `method` where newer writes `Class.method`."""
    parts = [{f: p for f in run if (p := _parts(f))[1].endswith(".py")} for run in runs]
    is_new = [any("." in function for function, _, _ in run.values()) for run in parts]
    if all(is_new) or not any(is_new):
        return [], None
    bare = {p[:2] for run, new in zip(parts, is_new, strict=True) if not new for p in run.values()}
    meanings: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run, new in zip(parts, is_new, strict=True):
        for function, file, _ in run.values() if new else ():
            meanings[function.rpartition(".")[2], file].add(function)
    # The old spelling has already merged a file's namesakes, so the new one must follow it there.
    # A bare name that the new spelling has too may be just what it says.
    lost = {key for key in bare if meanings[key] and key[0] not in meanings[key]}
    if not lost:
        return [], None

    def spelled(function: str, file: str) -> str:
        key = function.rpartition(".")[2], file
        if key not in lost:
            return function
        return min(meanings[key]) if len(meanings[key]) == 1 else key[0]

    renames = [
        {
            frame: f"{spelled(name, file)} ({file}{line})"
            for frame, (name, file, line) in run.items()
        }
        for run in parts
    ]
    message = (
        f"One recording names no classes, as older py-spy does, so {count(len(lost), 'function')} "
        "matched by bare name and file. Methods that share both are added up."
    )
    remedy = "Record both with one py-spy, or pass `--exact`."
    return renames, Notice("matched-spellings", message, remedy)
