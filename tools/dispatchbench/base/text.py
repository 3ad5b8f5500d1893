"""Building messages, and quoting users' text (frame names, refs, paths) so it is safe to show."""

import io
import os
import re
import sys
from collections.abc import Mapping, Sequence

# In an ASCII locale, Python gives each byte of an accented argument or path as one of these.
_RAW_BYTES = re.compile("[\udc80-\udcff]+")


def printable(text: str) -> str:
    """Escape control characters, which would act on a terminal and break XML."""
    if text.isprintable():
        return text
    text = _RAW_BYTES.sub(lambda run: os.fsencode(run[0]).decode(errors="backslashreplace"), text)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> list[str]:
    """Split a command, keeping its line breaks and tabs, so that it still works when pasted."""
    return ["\t".join(map(printable, line.split("\t"))) for line in text.split("\n")]


def code(text: object) -> str:
    """Quote any text as a Markdown code span, which also reads well in a terminal."""
    body = printable(str(text))
    fence = "`" * (max(map(len, re.findall("`+", body)), default=0) + 1)
    padding = " " if len(fence) > 1 or not body else ""
    return f"{fence}{padding}{body}{padding}{fence}"


def some(names: list[str], most: int = 3) -> str:
    """List the first few names as code spans, and say how many more there are."""
    shown = ", ".join(map(code, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def cut(text: str, most: int) -> str:
    """Keep at most this many characters, and mark the place if any were left out."""
    return text if len(text) <= most else f"{text[:most]}..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_side(reasons: Mapping[str, str]) -> str:
    """Join the reasons of "base" and "head" into one, naming the sides unless they agree."""
    if len(reasons) == 2 and reasons["base"] == reasons["head"]:
        return reasons["base"]
    return "; ".join(f"on {side}: {reason}" for side, reason in sorted(reasons.items()))


def shared_start(a: Sequence[str], b: Sequence[str]) -> Sequence[str]:
    """Return the common prefix of two strings, or of two lists of words."""
    mismatches = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return a[: next(mismatches, len(b))]


def function_and_place(frame: str) -> tuple[str, str]:
    """Split `function (file:line)`. Both parts may hold brackets, and the second may be empty."""
    if frame.endswith(")"):
        depth, at = 0, len(frame)
        while (opening := frame.rfind("(", 0, at)) > 0:
            depth += frame.count(")", opening, at) - 1
            at = opening
            if depth <= 0:
                function, place = frame[: at - 1], frame[at + 1 : -1]
                return (function, place) if frame[at - 1] == " " else (frame, "")
    return frame, ""


def escape_unencodable_output() -> None:
    """Make stdout escape any character that its encoding lacks, instead of raising."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
