"""The sampled profiles of speedscope's JSON, as ``py-spy record -f speedscope`` writes."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from ...base.errors import InputError
from ...base.text import code
from .. import limits
from ..model import MOST_WEIGHT, NO_FRAMES, Profile, Reading, Stack, no_samples

LINE_BY_LINE = False
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*\{\s*")')


def confidence(start: str) -> float:
    """Claim any JSON, because the keys that identify speedscope's format may come last."""
    return 0.5 if _JSON.match(start) else 0


def read(text: TextIO, source: str, rename: Callable[[str], str]) -> Reading:
    return parse(text.read(), source, rename)


def parse(text: str, source: str, rename: Callable[[str], str]) -> Reading:
    """Parse a speedscope file, adding up its threads as py-spy's raw output does."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{code(source)} is damaged JSON: {code(error)}.") from error
    if not isinstance(document, dict) or not {"profiles", "shared"} <= document.keys():
        raise InputError(
            f"{code(source)} is JSON, but not speedscope's. Record with `py-spy record -f raw` "
            "or `-f speedscope`."
        )
    try:
        # py-spy weights every sample by the sampling interval, so its samples are counted instead.
        counted = str(document.get("exporter")).startswith("py-spy")
        profile = Profile.of(_samples(document, source, rename, counted))
        samples = sum(len(each["samples"]) for each in document["profiles"])
        units = {"samples" if counted else str(each["unit"]) for each in document["profiles"]}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"missing key or frame {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{code(source)} is a damaged speedscope file: {code(cause)}.") from error
    if not profile.stacks:
        raise no_samples(source)
    if len(units) > 1:
        raise InputError(f"{code(source)} mixes profiles in different units. Export only one.")
    return Reading(source, profile, samples, units.pop().replace("none", "samples"))


def _samples(
    document: dict[str, Any], source: str, rename: Callable[[str], str], counted: bool
) -> Iterator[tuple[Stack, float]]:
    # This is a dict because a list would accept a negative index.
    names = {i: sys.intern(rename(_name(f))) for i, f in enumerate(document["shared"]["frames"])}
    for profile in document["profiles"]:
        if profile["type"] != "sampled":
            raise InputError(
                f"{code(source)} holds a profile of type {code(profile['type'])}. Only "
                "speedscope's `sampled` type is supported."
            )
        if len(profile["samples"]) != len(profile["weights"]):
            raise ValueError("samples and weights differ in number")
        weighted = zip(profile["samples"], profile["weights"], strict=True)
        for number, (indexes, weight) in enumerate(weighted, 1):
            if weight != 0 and not 1 / MOST_WEIGHT < weight < MOST_WEIGHT:
                raise ValueError(f"sample {number} has a negative or impossible weight, {weight}")
            if len(indexes) > limits.DEPTH:
                raise limits.too_deep(source, f"sample {number}")
            if weight:
                stack = tuple(map(names.__getitem__, indexes)) or (NO_FRAMES,)
                yield stack, 1 if counted else weight


def _name(frame: dict[str, Any]) -> str:
    name, file, line = frame["name"], frame.get("file"), frame.get("line")
    if not file:
        return str(name) or "[unnamed]"
    return f"{name} ({file}:{line})" if line else f"{name} ({file})"
