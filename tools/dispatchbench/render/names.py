"""Shortening long frame names, which are nearly always C++, while keeping them distinct."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from ..base.text import function_and_place, shared_start

_WIDTH = 100
_EXCERPT = 36
# The brackets in a name such as `operator<<` are matched first, since they do not nest.
_BRACKET = re.compile(r"(operator(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?)|->|[<(>)])")


def shortened(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a short form. Forms that collide get an excerpt of where they differ."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        groups[_short(name)].append(name)
    short = {}
    for form, group in groups.items():
        for number, name in enumerate(group):
            neighbors = group[max(number - 1, 0) : number] + group[number + 1 : number + 2]
            alone = not neighbors or name == form
            short[name] = form if alone else f"{form} [{_excerpt(name, neighbors)}]"
    uses, seen = Counter(short.values()), Counter[str]()
    for name, form in short.items():
        if uses[form] > 1 and form != name:
            seen[form] += 1
            short[name] = f"{form} [{seen[form]} of {uses[form]}]"
    return short


def brief(name: str) -> str:
    """Shorten a name for a narrow box: drop its location, arguments and outer C++ namespaces."""
    function = without_arguments(function_and_place(name)[0]).replace("{anon}::", "")
    return "::".join(function.split("::")[-2:])


def _short(name: str) -> str:
    if len(name) <= _WIDTH:
        return name
    function, place = function_and_place(name)
    place = f" ({_truncate(place, _WIDTH // 2)})" if place else ""
    return _truncate(without_arguments(function), _WIDTH - len(place)) + place


# A flamegraph asks twice for each name.
@lru_cache(maxsize=20_000)
def without_arguments(function: str) -> str:
    kept, depth = [], 0
    for piece in _BRACKET.split(function.replace("(anonymous namespace)", "{anon}")):
        if piece in ("<", "("):
            kept += [piece, "..."] * (depth == 0)
            depth += 1
        elif piece in (">", ")") and depth:
            depth -= 1
            kept += [piece] * (depth == 0)
        elif depth == 0:
            kept.append(piece)
    # A bracket that never closes did not start an argument list.
    return function if depth else "".join(kept)


def _truncate(text: str, width: int) -> str:
    """Omit the middle of a long text. Keep more of the end, which names the function or file."""
    front = width // 3
    return text if len(text) <= width else f"{text[:front]}...{text[front + 3 - width :]}"


def _excerpt(name: str, neighbors: list[str]) -> str:
    """Quote ``name`` from the first word in which it differs from its most similar neighbor."""
    differs_at = max(len(shared_start(name, other)) for other in neighbors)
    before = name[max(0, differs_at - _EXCERPT * 2 // 3) : differs_at]
    word = re.split(r"\W", before)[-1]
    return (word + name[differs_at:])[:_EXCERPT] or "ends here"
