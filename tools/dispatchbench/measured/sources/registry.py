"""The sources of cases, and the cases that they give together."""

import importlib
import json
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from ..cases.case import Case, by_id
from .source import Offer, Settings

SOURCES = (
    "catalog",
    "cases_file",
    "found_types",
    "statements",
    "programs",
)
"""Each is a module of this folder. Cases are listed in this order."""
BUILT_IN = SOURCES[:1]
# asv's own environments can be handed nothing but variables.
_SETTINGS = "DISPATCHBENCH_OWN_CASES"


def use(settings: Settings) -> None:
    os.environ[_SETTINGS] = json.dumps(settings)
    _cases_of.cache_clear()


def _settings() -> Settings:
    given = json.loads(os.environ.get(_SETTINGS) or "{}")
    return {**given, "cases_file": os.environ.get("DISPATCHBENCH_CASES")}


def offers(sources: Iterable[str] = SOURCES) -> dict[str, Offer]:
    settings = _settings()
    made = {s: importlib.import_module(f".{s}", __package__).offer(settings) for s in sources}
    return {source: offer for source, offer in made.items() if offer}


def all_cases(sources: Iterable[str] = SOURCES) -> dict[str, Case]:
    cases: list[Case] = []
    for offer in offers(sources).values():
        if (new := list(offer.cases())) and offer.replaces_defaults:
            cases = [replace(case, default=False) for case in cases]
        cases += new
    call_ns = _settings().get("call_ns", {})
    return by_id(replace(c, call_ns=call_ns[c.id]) if c.id in call_ns else c for c in cases)


def find(case_id: str) -> Case:
    """Load as few sources as possible, because a cases file may patch torch."""
    for source in (*BUILT_IN, *reversed(SOURCES)):
        if case := _cases_of(source).get(case_id):
            return case
    raise KeyError(case_id)


@cache
def _cases_of(source: str) -> dict[str, Case]:
    return all_cases([source])
