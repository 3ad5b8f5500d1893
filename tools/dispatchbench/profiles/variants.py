"""Matching functions that one number or hash tells apart, although it differs between recordings.

Tracing profilers name a method without its class, so only the line of its `def` tells two methods
of one file apart. `torch.compile` numbers and hashes the code that it generates.
"""

import re
import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.notices import Notice
from ..base.text import code, count, function_and_place

_DEFINED_AT = re.compile(r" \[line (\d{1,9})\](?= \()")
_COUNTER = re.compile(
    r"(?:(?<=<eval_with_key>)\.|(?<=__compiled_fn)_|(?<=__resume_at)_\d+_|(?<=Compiled Region): "
    r"|_at_(?=\d+(?: |$)))(\d{1,9})"
)
# These vary too, but add nothing to what the counter tells apart.
_NOISE = re.compile(r"(?<=^__compiled_fn)_[0-9a-f_]{32,36}|(?<=<eval_with_key>) from .*? in \w+")
_HASH = re.compile(r"\b(?:c[a-z2-7]{51}(?=\.)|f[a-z2-7]{51}\b)")
_HINTS = ("[line ", "<eval_with_key>", "__compiled_fn", "_resume_", "Compiled Region")
_ANY_HINT = re.compile("|".join(map(re.escape, _HINTS)))


_Families = dict[str, list[list[tuple[int | None, str]]]]
"""For each name without its varying part, each run's frames of that name, with their numbers."""


class _Variant(NamedTuple):
    family: str
    """The name without the part that varies."""
    number: int | None
    """None for a hash, which has no order."""


def defined_at(rename: Callable[[str], str], function: str, file: str, line: int | str) -> str:
    """Name a function. If ``rename`` drops its `def`'s line, keep that for ``match_variants``."""
    name = rename(f"{function} ({file}:{line})")
    keeps_lines = name.endswith(f":{line})")
    return sys.intern(name if keeps_lines else rename(f"{function} [line {line}] ({file})"))


def match_variants(runs: Sequence[set[str]]) -> tuple[list[dict[str, str]], Notice | None]:
    families: _Families = defaultdict(lambda: [[] for _ in runs])
    variants = {frame: _variant(frame) for frame in set().union(*runs)}
    for number, run in enumerate(runs):
        for frame in run:
            if variant := variants[frame]:
                families[variant.family][number].append((variant.number, frame))

    renames, merged = [dict[str, str]() for _ in runs], []
    landmarks = _landmarks(families)
    for family, members in families.items():
        if max(map(len, members)) == 1:
            matched = [{frame: family for _, frame in own} for own in members]
        elif all(number is not None for own in members for number, _ in own):
            matched = _between_landmarks(members, landmarks.get(function_and_place(family)[1], []))
        else:
            shared = set.intersection(*({frame for _, frame in own} for own in members))
            matched = [
                {frame: family for _, frame in own if frame not in shared} for own in members
            ]
            merged += [family] * any(len(own) > 1 for own in matched)
        for names, own_names in zip(renames, matched, strict=True):
            names.update(own_names)
    if not merged:
        return renames, None
    message = (
        "Added up generated files that differ only in their hash, for "
        f"{count(len(merged), 'function')} such as {code(min(merged))}."
    )
    return renames, Notice(
        "matched-generated", message, "Pass `--exact` to keep them separate.", "note"
    )


def _variant(frame: str) -> _Variant | None:
    if _ANY_HINT.search(frame) and (found := _DEFINED_AT.search(frame) or _COUNTER.search(frame)):
        family = _NOISE.sub("", frame[: found.start()] + frame[found.end() :])
        # Generated code's own number says more than the line of its `def`.
        return _variant(family) or _Variant(family, int(found[1]))
    if (" (" not in frame or ".py" in frame) and (found := _HASH.search(frame)):
        # The folders of a generated file vary too.
        start = max(map(frame[: found.start()].rfind, " (")) + 1
        return _Variant(f"{frame[:start]}<generated>{frame[found.end() :]}", None)
    return None


def _landmarks(families: _Families) -> dict[str, list[list[tuple[int, str]]]]:
    """For each file and run, list the lines of the functions whose name is unique in every run."""
    files: dict[str, list[list[tuple[int, str]]]] = {}
    for family, members in families.items():
        if all(len(own) == 1 and _DEFINED_AT.search(own[0][1]) for own in members):
            runs = files.setdefault(function_and_place(family)[1], [[] for _ in members])
            for run, ((line, _),) in zip(runs, members, strict=True):
                run.append((line or 0, family))
    return {file: list(map(sorted, runs)) for file, runs in files.items()}


def _between_landmarks(
    members: list[list[tuple[int | None, str]]], landmarks: list[list[tuple[int, str]]]
) -> list[dict[str, str]]:
    """Match only functions that follow the same landmark, since one side may not call them all."""
    stretches: dict[str, list[list[tuple[int, str]]]] = defaultdict(lambda: [[] for _ in members])
    for run, own in enumerate(members):
        for number, frame in sorted((number or 0, frame) for number, frame in own):
            above = bisect(landmarks[run], (number, "")) if landmarks else 0
            stretches[landmarks[run][above - 1][1] if above else ""][run].append((number, frame))
    matched = [dict[str, str]() for _ in members]
    taken: set[str] = set()
    for stretch in stretches.values():
        found = _in_order(stretch)
        # After a shift, two different functions can have had the same line.
        names = {
            name: name.replace("] (", "'] (", name in taken)
            for run in found
            for name in run.values()
        }
        taken.update(names)
        for all_names, own_names in zip(matched, found, strict=True):
            all_names.update({frame: names[name] for frame, name in own_names.items()})
    return matched


def _in_order(runs: list[list[tuple[int, str]]]) -> list[dict[str, str]]:
    """Match each run's functions, in order, with those of the last run that has the most."""
    reference = max(reversed(runs), key=len)
    matched = []
    for own in runs:
        names, at, shift = {}, 0, 0
        for done, (number, frame) in enumerate(own):
            # Each later function needs a place too.
            places = range(at, len(reference) - (len(own) - done) + 1)
            at = min(places, key=lambda place: abs(reference[place][0] - number - shift))
            shift, names[frame] = reference[at][0] - number, reference[at][1]
            at += 1
        matched.append(names)
    return matched
