"""Shortening long frame names, which are nearly always C++, so that they stay distinct."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ..base.text import function_and_place, shared_start

_WIDTH = 100
_EXCERPT = 36
# An operator's own brackets open and close nothing.
_BRACKET = re.compile(r"(operator(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?)|->|[<(>)])")


def shortened(names: Iterable[str]) -> dict[str, str]:
    """A short form of each name. Those that would be the same show where they differ."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        groups[_short(name)].append(name)
    short = {}
    for form, group in groups.items():
        for number, name in enumerate(group):
            neighbours = group[max(number - 1, 0) : number] + group[number + 1 : number + 2]
            alone = not neighbours or name == form
            short[name] = form if alone else f"{form} [{_excerpt(name, neighbours)}]"
    uses, seen = Counter(short.values()), Counter[str]()
    for name, form in short.items():
        if uses[form] > 1 and form != name:
            seen[form] += 1
            short[name] = f"{form} [{seen[form]} of {uses[form]}]"
    return short


def brief(name: str) -> str:
    """For a narrow box: without its place, and with only the last of its C++ namespaces."""
    function = _without_arguments(function_and_place(name)[0]).replace("{anon}::", "")
    return "::".join(function.split("::")[-2:])


def _short(name: str) -> str:
    if len(name) <= _WIDTH:
        return name
    function, place = function_and_place(name)
    place = f" ({_cut(place, _WIDTH // 2)})" if place else ""
    return _cut(_without_arguments(function), _WIDTH - len(place)) + place


def _without_arguments(function: str) -> str:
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
    # Brackets that never close were no argument list.
    return function if depth else "".join(kept)


def _cut(text: str, width: int) -> str:
    """The end, which names the function or the file, gets most of the room."""
    front = width // 3
    return text if len(text) <= width else f"{text[:front]}...{text[front + 3 - width :]}"


def _excerpt(name: str, neighbours: list[str]) -> str:
    """From the start of the word in which it parts from the name most like it."""
    parts_at = max(len(shared_start(name, other)) for other in neighbours)
    before = name[max(0, parts_at - _EXCERPT * 2 // 3) : parts_at]
    word = re.split(r"\W", before)[-1]
    return (word + name[parts_at:])[:_EXCERPT] or "ends here"
