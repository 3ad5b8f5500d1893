"""The cases of a library without a cases file: each of its types, with the calls it supports."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..cases.case import Case, package_under_test
from ..replies import Search
from ..type_search.rows import cases_of
from ..type_search.support import discover
from ..type_search.wanted import Wanted
from .source import Offer, Settings

# A library with more cases than this gets a default set of one call for each of its first types.
# The diff adds every other case that runs a changed line.
_MOST_DEFAULT_CASES, _MOST_DEFAULT_TYPES = 90, 24
# The first of these that a type supports stands for it.
_TYPICAL_CALLS = ("linear", "add", "detach")


def offer(settings: Settings) -> Offer | None:
    is_library = package_under_test() != "torch" and settings.get("packages")
    if not is_library or settings["cases_file"] or settings.get("statements"):
        return None
    remedy = "Describe the types with `--cases FILE.py`, or give a `--stmt`."
    return Offer(
        partial(_cases, settings.get("types_file")),
        replaces_defaults=not settings["built_in"],
        search=Search("types_file", "tensor-like types", remedy),
        find=partial(discover, settings["packages"], Wanted(**settings.get("wanted_types", {}))),
    )


def _cases(file: str | None) -> Sequence[Case]:
    by_type = [list(cases_of(row)) for row in (json.loads(Path(file).read_bytes()) if file else ())]
    every = [case for cases in by_type for case in cases]
    if sum(case.device == "cpu" for case in every) <= _MOST_DEFAULT_CASES:
        return every
    chosen = set()
    for cases in by_type[:_MOST_DEFAULT_TYPES]:
        calls = [case.call.name for case in cases]
        typical = next((call for call in _TYPICAL_CALLS if call in calls), calls[0])
        chosen.add((typical, cases[0].operand.name))
    return [replace(c, default=(c.call.name, c.operand.name) in chosen) for c in every]
