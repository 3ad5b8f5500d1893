"""Matching the frames that only a look at all the recordings shows to be the same.

A name is changed only when nothing else could be meant, and a notice says that it was.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..base.notices import Notice
from ..base.text import code, count, function_and_place, shared_start, some
from .matching import is_absolute
from .model import Profile

_LINE = re.compile(r":-?\d+$")
# `stackcollapse-perf --pid` ends the root so. Fewer digits are as likely to be part of the name.
_PID = re.compile(r"(\S.*)-\d{3,7}")
_MOST_FOLDERS = 64

Renames = dict[str, str]


def aligned(profiles: Sequence[Profile]) -> tuple[list[Profile], list[Notice]]:
    runs, notices = _without_pids(profiles)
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


def _without_pids(profiles: Sequence[Profile]) -> tuple[list[Profile], list[Notice]]:
    """Roots that every recording has, but each under another number."""
    roots = [{stack[0] for stack in profile.stacks} for profile in profiles]
    everywhere = set.intersection(*roots)
    stems = [{r: pid[1] for r in run - everywhere if (pid := _PID.fullmatch(r))} for run in roots]
    shared = set.intersection(*(set(run.values()) for run in stems))
    names = {root: stem for run in stems for root, stem in run.items() if stem in shared}
    if not names:
        return list(profiles), []
    message = f"Took the number in {some(sorted(names))} for a process id."
    notice = Notice("matched-processes", message, "`--exact` keeps them apart.", "note")
    return [_renamed(profile, names) for profile in profiles], [notice]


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
    """The longest shared ends go first. An end that several files on a side have matches none."""
    shared, taken = ours & theirs, ours | theirs
    shared_folders = {file[:at] for file in shared for at in _slashes(file)}
    ending: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((ours - shared, theirs - shared)):
        for file in files:
            # A relative path starts at its package, so all of it counts.
            for end in [file[at + 1 :] for at in _slashes(file)] if is_absolute(file) else [file]:
                ending[end][side].append(file)

    moved: Renames = {}
    for end in sorted(ending, key=len, reverse=True):
        left, right = ([file for file in side if file not in moved] for side in ending[end])
        if not end or len(left) != 1 or len(right) != 1:
            continue
        a, b = left[0], right[0]
        if "/" not in end and is_absolute(a) and is_absolute(b):
            # These are two modules of one tree if that tree is in both recordings.
            tree = "/".join(shared_start(a.split("/"), b.split("/")))
            if end == "__init__.py" or (tree and tree in shared_folders):
                continue
        moved[a] = moved[b] = end if end in (a, b) or end not in taken else min(a, b)
    return moved


def _slashes(path: str) -> list[int]:
    """Where the last few are. No two trees need more to tell their files apart."""
    return [slash.start() for slash in re.finditer("/", path)][-_MOST_FOLDERS:]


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
