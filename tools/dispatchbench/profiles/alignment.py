"""Matching frames that can be recognized as the same only by comparing all the recordings.

A frame is renamed only when the match is unambiguous, and a notice reports the renaming.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ..base.notices import Notice
from ..base.text import code, count, function_and_place, shared_start, some
from .matching import is_absolute
from .model import Profile, Reading
from .variants import match_variants

_LINE = re.compile(r":-?\d+$")
# `stackcollapse-perf --pid` appends `-PID` to the root. Fewer digits could well be part of a name.
_PID = re.compile(r"(\S.*)-\d{3,7}")
_MOST_FOLDERS = 64
_INCLUSIVE = "[inclusive]"
_USE_EXACT = "Pass `--exact` to keep them separate."

Renames = dict[str, str]


def aligned(profiles: Sequence[Profile]) -> tuple[list[Profile], list[Notice]]:
    runs, notices = _without_pids(profiles)
    for step in (_match_locations, match_variants, _match_spellings):
        renames, notice = step([run.frames for run in runs])
        if any(renames):
            runs = [_renamed(run, names) for run, names in zip(runs, renames, strict=True)]
        notices += [notice] if notice else []
    return runs, notices


def aligned_readings(readings: Sequence[Reading]) -> tuple[list[Reading], list[Notice]]:
    """Rename the frames of each reading's ``inclusive`` together with those of its profile."""

    def joined(reading: Reading) -> Profile:
        if reading.inclusive is None:
            return reading.profile
        marked = (((_INCLUSIVE, *stack), w) for stack, w in reading.inclusive.stacks.items())
        return Profile({**reading.profile.stacks, **dict(marked)})

    def parted(reading: Reading, both: Profile) -> Reading:
        if reading.inclusive is None:
            return replace(reading, profile=both)
        own, marked = ({s[-1:]: w for s, w in both.stacks.items() if len(s) == n} for n in (1, 2))
        return replace(reading, profile=Profile(own), inclusive=Profile(marked))

    profiles, notices = aligned(list(map(joined, readings)))
    return list(map(parted, readings, profiles)), notices


def _renamed(profile: Profile, names: Renames) -> Profile:
    return profile.renamed(lambda frame: names.get(frame, frame)) if names else profile


def _without_pids(profiles: Sequence[Profile]) -> tuple[list[Profile], list[Notice]]:
    """Drop the process id from root frames that all the recordings share apart from that id."""
    roots = [{stack[0] for stack in profile.stacks} for profile in profiles]
    everywhere = set.intersection(*roots)
    stems = [{r: pid[1] for r in run - everywhere if (pid := _PID.fullmatch(r))} for run in roots]
    shared = set.intersection(*(set(run.values()) for run in stems))
    names = {root: stem for run in stems for root, stem in run.items() if stem in shared}
    if not names:
        return list(profiles), []
    message = f"Ignored the number in {some(sorted(names))}, which looks like a process id."
    notice = Notice("matched-processes", message, _USE_EXACT, "note")
    return [_renamed(profile, names) for profile in profiles], [notice]


@lru_cache(maxsize=100_000)
def _parts(frame: str) -> tuple[str, str, str]:
    """Split a frame into its function, its file, and its `:line` suffix, if it has one."""
    function, location = function_and_place(frame)
    file = _LINE.sub("", location)
    return function, file, location[len(file) :]


def _match_locations(runs: list[set[str]]) -> tuple[list[Renames], Notice | None]:
    """Rename files whose folder differs between recordings to the path suffix that they share."""
    parts = {frame: _parts(frame) for frame in set().union(*runs)}
    names: Renames = {}
    known: set[str] = set()
    # Sorting makes the result independent of the order of the sides.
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
    return [renames] * len(runs), Notice("matched-locations", message, _USE_EXACT, "note")


def _moved_files(known: set[str], added: set[str]) -> Renames:
    """Pair files by path suffix, longest first. A suffix must identify one file on each side."""
    shared, taken = known & added, known | added
    shared_folders = {file[:at] for file in shared for at in _slashes(file)}
    ending: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((known - shared, added - shared)):
        for file in files:
            # A relative path starts at its package, so it must match in full.
            for end in [file[at + 1 :] for at in _slashes(file)] if is_absolute(file) else [file]:
                ending[end][side].append(file)

    moved: Renames = {}
    for end in sorted(ending, key=len, reverse=True):
        left, right = ([file for file in side if file not in moved] for side in ending[end])
        if not end or len(left) != 1 or len(right) != 1:
            continue
        a, b = left[0], right[0]
        if "/" not in end and is_absolute(a) and is_absolute(b):
            # If both recordings contain the parent folder, these are two different modules in it.
            tree = "/".join(shared_start(a.split("/"), b.split("/")))
            if end == "__init__.py" or (tree and tree in shared_folders):
                continue
        moved[a] = moved[b] = end if end in (a, b) or end not in taken else min(a, b)
    return moved


def _slashes(path: str) -> list[int]:
    """Return the indexes of the last few slashes, which are enough to tell any files apart."""
    return [slash.start() for slash in re.finditer("/", path)][-_MOST_FOLDERS:]


def _match_spellings(runs: list[set[str]]) -> tuple[list[Renames], Notice | None]:
    """Match the `method` that older py-spy writes with the `Class.method` of newer versions."""
    parts = [{f: p for f in run if (p := _parts(f))[1].endswith(".py")} for run in runs]
    is_new = [any("." in function for function, _, _ in run.values()) for run in parts]
    if all(is_new) or not any(is_new):
        return [], None
    bare = {p[:2] for run, new in zip(parts, is_new, strict=True) if not new for p in run.values()}
    meanings: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run, new in zip(parts, is_new, strict=True):
        for function, file, _ in run.values() if new else ():
            meanings[function.rpartition(".")[2], file].add(function)
    # Older py-spy merges a file's same-named methods, so the other recordings must merge them too.
    # A bare name that newer py-spy also wrote may be a plain function, and is left alone.
    classless = {key for key in bare if meanings[key] and key[0] not in meanings[key]}
    if not classless:
        return [], None

    def respelled(function: str, file: str, line: str) -> str:
        if (key := (function.rpartition(".")[2], file)) in classless:
            function = min(meanings[key]) if len(meanings[key]) == 1 else key[0]
        return f"{function} ({file}{line})"

    renames = [{frame: respelled(*split) for frame, split in run.items()} for run in parts]
    message = (
        "One recording has no class names, as with older py-spy. Matched "
        f"{count(len(classless), 'function')} by name and file, adding up methods that share both."
    )
    remedy = "Record both sides with the same version of py-spy, or pass `--exact`."
    return renames, Notice("matched-spellings", message, remedy)
