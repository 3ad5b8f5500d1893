"""Finding the definitions that differ between two versions of a C or C++ file.

Only brackets are followed, so this needs neither the file's headers nor its macros.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

_SUFFIXES = ("c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "cu", "cuh", "hip", "mm")
IS_C_LIKE = re.compile(rf"\.({'|'.join(_SUFFIXES)})$")
C_PATTERNS = [f"*.{suffix}" for suffix in _SUFFIXES]
UNNAMED = "<top level>"

_STRING = r"""R"(\w*)\((?s:.*?)\)\1"|"(?:\\(?s:.)|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])+'"""
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)\*/")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)[ \t]*(\w*)(?:\\\n|[^\n])*", re.MULTILINE)
_OTHERWISE = r"^[ \t]*#[ \t]*el(?:se|if)\b(?s:.*?)^[ \t]*#[ \t]*endif"
_WORD = re.compile(r"[A-Za-z_]\w*")
_TEMPLATE_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>")
_ATTRIBUTE = re.compile(
    r"\[\[.*?\]\]|\b(?:public|private|protected)\s*:(?!:)"
    r"|\b(?:__\w+__|__declspec|alignas|decltype)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)
_SCOPE = re.compile(
    r"\b(?:namespace[\s\w:]*|extern\s*|(?<!enum )(?:class|struct|union)\s+"
    r"(?:[A-Z\d_]+\s+)*?([\w:]+)(?:\s+final)?\s*(?::(?!:)[^(=]*)?)$"
)
_CALLED = re.compile(r"((?:\w+::)*(?:operator\s*(?:\(\)|[^\w\s(]+|\w+)|~?[A-Za-z_]\w*))\s*\(")
_ENUMERATOR = re.compile(r"[{,]\s*(\w+)")
# What follows a brace that closes an initializer or an argument, and not a function's body.
_GOES_ON = re.compile(r"\s*[,{;)]")


@dataclass(frozen=True)
class Definition:
    """A function, a variable, a type, a macro, or the declaration of one."""

    name: str
    """It has its class, but not its namespace."""
    lines: range
    words: frozenset[str]
    is_function: bool = False
    has_body: bool = False

    @property
    def word(self) -> str:
        """What other code calls it by."""
        return self.name.rpartition("::")[2]


@dataclass(frozen=True)
class Source:
    content: bytes

    @cached_property
    def lines(self) -> dict[int, str]:
        """The lines that hold code, by number, without their comments."""
        code = _STRING_OR_COMMENT.sub(lambda m: _blank(m) if m[0][0] == "/" else m[0], self._text)
        lines = enumerate((" ".join(line.split()) for line in code.split("\n")), 1)
        return {number: line for number, line in lines if line}

    @cached_property
    def definitions(self) -> list[Definition] | None:
        """None if its braces do not match."""
        code = _STRING_OR_COMMENT.sub(_blank, self._text)
        found = [
            self._spanning(each[2] if each[1] == "define" else UNNAMED, each[0], *each.span())
            for each in _DIRECTIVE.finditer(code)
            if each[1] == "define" or (each[1] == "pragma" and each[2] != "once")
        ]
        # Two branches of an `#if` may each open a brace, which is closed only once.
        for hidden in (_DIRECTIVE, re.compile(f"{_OTHERWISE}|{_DIRECTIVE.pattern}", re.M)):
            if (plain := hidden.sub(_blank, code)).count("{") == plain.count("}"):
                break
        else:
            return None
        found += self._in_scopes(plain)
        # A condition inside a function belongs to that function.
        spans = [each.lines for each in found]
        conditions = (
            self._spanning(UNNAMED, each[0], *each.span())
            for each in hidden.finditer(code)
            if each[1] in ("if", "ifdef", "ifndef", "elif", None)
        )
        return found + [c for c in conditions if all(c.lines[0] not in span for span in spans)]

    @cached_property
    def _text(self) -> str:
        return self.content.decode("latin-1")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(each.end() for each in re.finditer("\n", self._text))]

    def _in_scopes(self, code: str) -> Iterator[Definition]:
        """Enter namespaces and classes, and pass over every other pair of braces."""
        scopes, start, depth, header = list[str](), 0, 0, None
        for bracket in re.finditer(r"[{}();]", code):
            sign, end = bracket[0], bracket.end()
            if not depth and sign in "{;" and header is None:
                header = _simplified(code[start : bracket.start()])
                if sign == "{" and (scope := _SCOPE.search(header)):
                    scopes.append(scope[1] or "")
                    if scope[1]:
                        yield self._spanning(scope[1], code[start:end], start, end)
                    start, header = end, None
                    continue
            if not depth and sign == "}":
                del scopes[-1:]
                start, header = end, None
                continue
            depth = max(depth + (sign in "{(") - (sign in ")}"), 0)
            if not depth and (sign == ";" or (sign == "}" and not _GOES_ON.match(code, end))):
                if header and not header.startswith("using namespace"):
                    (own, is_function), text = _name_in(header), code[start:end]
                    for each in _ENUMERATOR.findall(text) if header == "enum" else [own]:
                        name = "::".join(filter(None, [*scopes[-1:], each]))
                        yield self._spanning(name, text, start, end, is_function, "{" in text)
                start, header = end, None

    def _spanning(self, name: str, text: str, start: int, end: int, *kind: bool) -> Definition:
        start += len(text) - len(text.lstrip())
        first, last = (bisect_right(self._line_starts, at) for at in (start, end - 1))
        return Definition(name, range(first, last + 1), frozenset(_WORD.findall(text)), *kind)


@dataclass(frozen=True)
class Edit:
    """How a file has changed, apart from its comments and its spacing."""

    base: Source
    head: Source

    @cached_property
    def moves(self) -> list[tuple[int, int]]:
        """Each unchanged line's numbers on the base and on the head."""
        old, new = self.base.lines, self.head.lines
        before, after = list(old), list(new)
        blocks = SequenceMatcher(None, [*old.values()], [*new.values()]).get_matching_blocks()
        return [(before[a + n], after[b + n]) for a, b, size in blocks for n in range(size)]

    @property
    def is_empty(self) -> bool:
        return [*self.base.lines.values()] == [*self.head.lines.values()]

    def changed(self) -> list[Definition] | None:
        """Return the changed definitions, the head's first, or None if they cannot be told.

        A line outside any definition, such as an `#include`, has no effect of its own.
        """
        if self.base.definitions is None or self.head.definitions is None:
            return None
        texts = [
            {each: (each.name, *filter(None, map(side.lines.get, each.lines))) for each in found}
            for side, found in (
                (self.head, self.head.definitions),
                (self.base, self.base.definitions),
            )
        ]
        same = {*texts[0].values()} & {*texts[1].values()}
        return [each for side in texts for each, text in side.items() if text not in same]


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0])


def _simplified(header: str) -> str:
    """Remove the attributes and the template arguments."""
    header, removed = _ATTRIBUTE.sub(" ", " ".join(header.split())), 1
    while removed:
        header, removed = _TEMPLATE_ARGUMENTS.subn("", header)
    return header.strip()


def _name_in(header: str) -> tuple[str, bool]:
    """Return the name that a definition starts with, and whether it is a function's."""
    declared = header if "operator" in header else re.split(r"[=\[]", header)[0]
    # A name in capitals is a macro, which may stand before a function or define one.
    if called := _CALLED.findall(declared):
        name = next((each for each in called if not each.isupper()), called[0])
        return "::".join(name.split("::")[-2:]), True
    names = re.findall(r"[A-Za-z_][\w:]*", declared.partition(" : ")[0])
    return (names[-1] if names and names[-1] not in ("enum", "struct") else UNNAMED), False
