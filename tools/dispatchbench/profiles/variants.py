"""Matching functions that one number or hash tells apart, although it differs between recordings.

Tracing profilers name a method without its class, so only the line of its `def` tells two methods
of one file apart. `torch.compile` numbers and hashes the code that it generates.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.notices import Notice
from ..base.text import code, count

_DEFINED_AT = re.compile(r" \[line (\d{1,9})\](?= \()")
_COUNTER = re.compile(
    r"(?:(?<=<eval_with_key>)\.|(?<=__compiled_fn)_|(?<=__resume_at)_\d+_|(?<=Compiled Region): \d+/"
    r"|(?<=CompiledFunction)(?=\d))(\d{1,9})"
)
# These vary too, but add nothing to what the counter tells apart.
_NOISE = re.compile(r"(?<=^__compiled_fn)_[0-9a-f_]{32,36}|(?<=<eval_with_key>) from .*? in \w+")
_HASH = re.compile(r"(?:[^\s(]*/)?\b(?:[a-z2-7]{2}/)?(?:c[a-z2-7]{51}(?=\.)|f[a-z2-7]{51}\b)")
_HINTS = ("[line ", "<eval_with_key>", "__compiled_fn", "__resume_at", "Compiled")
_HASH_LENGTH = 52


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
    families: dict[str, list[list[tuple[int | None, str]]]] = defaultdict(
        lambda: [[] for _ in runs]
    )
    variants = {frame: _variant(frame) for frame in set().union(*runs)}
    for number, run in enumerate(runs):
        for frame in run:
            if variant := variants[frame]:
                families[variant.family][number].append((variant.number, frame))

    renames, merged = [dict[str, str]() for _ in runs], []
    for family, members in families.items():
        if max(map(len, members)) == 1:
            matched = [{frame: family for _, frame in own} for own in members]
        elif all(number is not None for own in members for number, _ in own):
            matched = _in_order([sorted((number or 0, f) for number, f in own) for own in members])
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
    has_hint = any(map(frame.__contains__, _HINTS))
    if has_hint and (found := _DEFINED_AT.search(frame) or _COUNTER.search(frame)):
        family = _NOISE.sub("", frame[: found.start()] + frame[found.end() :])
        # Generated code's own number says more than the line of its `def`.
        return _variant(family) or _Variant(family, int(found[1]))
    if len(frame) > _HASH_LENGTH and _HASH.search(frame):
        return _Variant(_HASH.sub("<generated>", frame), None)
    return None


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
